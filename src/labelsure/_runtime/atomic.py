"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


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


@contextmanager
def _removed_at_the_end(draft: Path) -> Iterator[None]:
    """Also if a signal ends the process, which skips `finally`."""

    def end(number: int, _: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    fatal = [s for s in signal.Signals if is_main and s.name in ("SIGTERM", "SIGHUP")]
    fatal = [number for number in fatal if signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, end)
        yield
    finally:
        draft.unlink(missing_ok=True)
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def replacing(path: str | os.PathLike[str], mode: str, **options: Any) -> Iterator[IO[Any]]:
    if Path(path).exists() and not Path(path).is_file():  # A pipe or device is not ours to replace.
        with open(path, mode, **options) as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    with _removed_at_the_end(draft):
        with open(draft, mode, **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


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
