"""Opening a file, compressed or not."""

import bz2
import gzip
import lzma
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

OPENERS: dict[str, Callable[..., Any]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}
BYTE_ORDER_MARK = "\ufeff"


@contextmanager
def opened(path: PathLike, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    """The file as text. A wrong encoding or damage is refused when the reading meets it."""
    opener = OPENERS.get(Path(path).suffix.lower(), open)
    with opener(path, "rt", encoding=encoding, newline=newline) as file:
        try:
            yield file
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding} text ({error}). Save it as CSV UTF-8, or give its "
                "encoding, such as cp1252 or utf-16."
            ) from error
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise ValueError(f"{path} is damaged: {error}.") from error


@contextmanager
def refusing_unreadable(path: PathLike) -> Iterator[None]:
    """Within this, a library's failure to read a binary format names the file."""
    Path(path).stat()  # The libraries differ in how they report a missing file.
    try:
        yield
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as {suffix_of(path)}: {error}") from error


def lines_of(path: PathLike, encoding: str, newline: str | None = None) -> Iterator[str]:
    """The lines with their ends. An empty file has one empty line."""
    with opened(path, encoding, newline) as file:
        yield file.readline().lstrip(BYTE_ORDER_MARK)
        yield from file


def uncompressed_name(path: PathLike) -> Path:
    """Such as rows.csv for rows.csv.gz."""
    name = Path(path)
    if name.suffix.lower() in OPENERS:
        return name.with_suffix("")
    return name


def suffix_of(path: PathLike) -> str:
    """Such as ".csv" for rows.CSV.gz."""
    return uncompressed_name(path).suffix.lower()
