"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock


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


def _keep_access(old: Path, new: Path) -> None:
    """Give the new file the owner, group and permissions of the old one, or else less access."""
    was = old.stat()
    if os.name == "posix":
        for owner, group in (-1, was.st_gid), (was.st_uid, -1):
            with suppress(OSError):  # Only a member may set a group, and the superuser an owner.
                os.chown(new, owner, group)
    shutil.copystat(old, new)  # Unlike the mode alone, this keeps Linux's access control lists.
    os.utime(new)
    if new.stat().st_gid != was.st_gid:
        # People move between "group" and "others", so each gets only what both had.
        shared = was.st_mode & (was.st_mode >> 3) & 0o7
        new.chmod(was.st_mode & 0o700 | shared << 3 | shared)


def _sync(folder: Path) -> None:
    """Until its folder is on disk, a power cut can undo a file's replacement."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):  # Windows and some mounts cannot.
            raise


@contextmanager
def replacing(
    path: str | os.PathLike[str],
    mode: str,
    last_check: Callable[[], None] | None = None,
    **options: Any,
) -> Iterator[IO[Any]]:
    """`last_check` runs just before the old file is replaced, and raises to keep it."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or device is not ours to replace.
        with open(path, mode, **options) as file:
            yield file
        return
    target = Path(path).resolve()
    # In a private folder, the draft can have the usual mode while nobody else may open it.
    with tempfile.TemporaryDirectory(".part", ".labelsure-", target.parent) as folder:
        with open(draft := Path(folder, "draft"), mode, **options) as file:
            yield file
            file.flush()
            if target.exists():
                _keep_access(target, draft)
            os.fsync(file.fileno())
        if last_check is not None:
            last_check()
        os.replace(draft, target)
    _sync(target.parent)


def locked(path: str | os.PathLike[str]) -> AbstractContextManager[object]:
    """Runs that read and rewrite one file take turns, whichever users they belong to."""
    target = Path(path).resolve()
    return FileLock(target.with_name(f".{target.name}.lock"), mode=0o666)
