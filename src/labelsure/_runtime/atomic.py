"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_DRAFT = ".labelsure-{}.part"
_OPEN_FILES = "/proc/self/fd"
_DAY = 24 * 60 * 60


def require_writable(path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    parts = {"it": target} if Path(path).exists() else {}
    if not parts or target.is_file():
        parts["its folder"] = target.parent
    for what, part in parts.items():
        # The mode is read too, since the superuser has access to everything.
        if part.exists() and not (os.access(part, os.W_OK) and part.stat().st_mode & 0o222):
            raise PermissionError(f"Cannot write {path}: {what} is read-only.")


def _sweep(folder: Path) -> None:
    """Remove the drafts of killed runs. A younger one may still be in use."""
    for draft in folder.glob(_DRAFT.format("[0-9a-f]" * 32)):
        with suppress(OSError):  # It may be another user's, or gone already.
            if draft.stat().st_mtime < time.time() - _DAY:
                draft.unlink()


def _open_unnamed(folder: Path) -> int | None:
    """A file that ends with the process unless it gets a name. Most of Linux's disks offer one."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


@contextmanager
def replacing(path: str | os.PathLike[str], mode: str, **options: Any) -> Iterator[IO[Any]]:
    if Path(path).exists() and not Path(path).is_file():  # A pipe or device is not ours to replace.
        with open(path, mode, **options) as file:
            yield file
        return
    target = Path(path).resolve()
    _sweep(target.parent)
    draft, unnamed = target.with_name(_DRAFT.format(uuid.uuid4().hex)), _open_unnamed(target.parent)
    written = draft if unnamed is None else f"{_OPEN_FILES}/{unnamed}"
    try:
        with open(draft if unnamed is None else unnamed, mode, **options) as file:
            if target.exists():
                shutil.copymode(target, written)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed is not None:
                # A link cannot replace a file. Without a dir_fd, Python may not follow `written`.
                os.link(written, draft, src_dir_fd=unnamed)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """On Unix, runs that read and rewrite files in one folder take turns."""
    if os.name != "posix":
        yield
        return
    import fcntl

    folder = os.open(Path(path).resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
