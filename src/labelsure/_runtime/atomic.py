"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

_ANY_WRITE_BIT = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
# Everyone may open a lock file, so that the runs of different users take turns too.
_LOCK_MODE = 0o666
# The errors of systems that cannot sync a folder: Windows, and some mounts.
_CANNOT_SYNC = (errno.EACCES, errno.EINVAL)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Raise the error that writing to this path would, before any long work is done."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")

    exists = Path(path).exists()
    if exists and _is_read_only(target):
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    # A file is drafted in its folder. A pipe or device is written directly.
    needs_folder = not exists or target.is_file()
    if needs_folder and _is_read_only(target.parent):
        raise PermissionError(f"Cannot write {path}: its folder is read-only.")


def _is_read_only(path: Path) -> bool:
    if not path.exists():  # A link to a pipe resolves to a name that is no file's.
        return False
    if not os.access(path, os.W_OK):
        return True
    # The mode is read too, since the superuser has access to everything.
    return not path.stat().st_mode & _ANY_WRITE_BIT


def _keep_access(old: Path, new: Path) -> None:
    """Give the new file the owner, group and permissions of the old one, or else less access."""
    old_status = old.stat()
    if os.name == "posix":
        with suppress(OSError):  # Only a member may set a group.
            os.chown(new, -1, old_status.st_gid)
        with suppress(OSError):  # Only the superuser may set an owner.
            os.chown(new, old_status.st_uid, -1)

    shutil.copystat(old, new)  # Unlike the mode alone, this keeps Linux's access control lists.
    os.utime(new)  # The old file's times were copied too.

    if new.stat().st_gid != old_status.st_gid:
        # People move between "group" and "others", so each gets only what both had.
        owner_bits = old_status.st_mode & stat.S_IRWXU
        group_access = (old_status.st_mode & stat.S_IRWXG) >> 3
        others_access = old_status.st_mode & stat.S_IRWXO
        shared_access = group_access & others_access
        new.chmod(owner_bits | (shared_access << 3) | shared_access)


def _sync(folder: Path) -> None:
    """Write a folder to disk. Until then, a power cut can undo the replacement of a file in it."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


@contextmanager
def replacing(
    path: str | os.PathLike[str],
    mode: str,
    last_check: Callable[[], None] | None = None,
    **options: Any,
) -> Iterator[IO[Any]]:
    """Open a draft, which replaces the file at `path` if the block ends without an error.

    `mode` and `options` are those of `open`. `last_check` runs just before the old file is
    replaced, and raises to keep it.
    """
    given = Path(path)
    if given.exists() and not given.is_file():  # A pipe or device is not ours to replace.
        with open(path, mode, **options) as file:
            yield file
        return

    target = given.resolve()
    # In a private folder, the draft can have the usual mode while nobody else may open it.
    with tempfile.TemporaryDirectory(
        suffix=".part", prefix=".labelsure-", dir=target.parent
    ) as folder:
        draft = Path(folder, "draft")
        with open(draft, mode, **options) as file:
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
    """A lock under which runs that read and rewrite this file take turns."""
    target = Path(path).resolve()
    lock_path = target.with_name(f".{target.name}.lock")
    return FileLock(lock_path, mode=_LOCK_MODE)
