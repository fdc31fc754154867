"""Finding columns by name, as people type them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from labelsure._contracts.exceptions import LabelsureWarning, warn
from labelsure._inputs.pairing import affixed_columns
from labelsure.datasets._text import PathLike


class Header:
    """Looks a name up exactly or, failing that, ignoring letter case and outer spaces."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: column for column, name in enumerate(names)}
        self._loose = defaultdict(list)
        for column, name in enumerate(names):
            self._loose[name.strip().casefold()].append(column)

    def find(self, name: str) -> int | None:
        loose = self._loose.get(name.strip().casefold(), [])
        return self._exact.get(name, loose[0] if len(loose) == 1 else None)


def find_columns(names: Sequence[str], wanted: Sequence[str], path: PathLike) -> list[int]:
    found = list(map(Header(names).find, wanted))
    if missing := [name for name, column in zip(wanted, found, strict=True) if column is None]:
        raise ValueError(f"{path} has no column {shown(missing)}. Its columns are {shown(names)}.")
    if not wanted or len(set(found)) < len(found):
        raise ValueError(f"{path}: each column must be asked for once, got {list(wanted)[:8]}.")
    return [column for column in found if column is not None]


def probability_names(
    names: Sequence[str], labels: Sequence[str], path: PathLike, binary: Collection[str] = ()
) -> list[str]:
    """The column for each label: its namesake, or that with a prefix or suffix such as "p_".

    Columns in `binary` hold only 0 and 1, so they are the truth or a prediction if others match.
    """
    ways = affixed_columns(names, labels)
    graded = [way for way in ways if any(name not in binary for name in way)] or ways
    if not graded:
        return [names[column] for column in find_columns(names, labels, path)]
    if len(graded) > 1 and graded[0][0].casefold() != labels[0].casefold():
        raise ValueError(
            f"{path}: the probabilities of {labels[0]!r} could be in any of "
            f"{shown([way[0] for way in graded])}. Keep one, or name it just {labels[0]!r}."
        )
    if graded[0] != ways[0]:
        warn(f"{path}: the probabilities are read from {shown(graded[0])}.", LabelsureWarning)
    return graded[0]


def shown(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (
        f" and {len(names) - 8} more" if len(names) > 8 else ""
    )
