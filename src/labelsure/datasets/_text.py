"""Opening a file, compressed or not."""

import bz2
import gzip
import lzma
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

OPENERS: dict[str, Any] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}


@contextmanager
def opened(path: PathLike, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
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


def lines_of(path: PathLike, encoding: str, newline: str | None = None) -> Iterator[str]:
    with opened(path, encoding, newline) as file:
        yield file.readline().lstrip("\ufeff")
        yield from file


def uncompressed_name(path: PathLike) -> Path:
    name = Path(path)
    return name.with_suffix("") if name.suffix.lower() in OPENERS else name


def suffix_of(path: PathLike) -> str:
    return uncompressed_name(path).suffix.lower()
