"""Finding columns by name, as people type them."""

from collections import defaultdict
from collections.abc import Sequence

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


def probability_names(names: Sequence[str], labels: Sequence[str], path: PathLike) -> list[str]:
    """The column for each label: its namesake, or that with a prefix or suffix such as "p_"."""
    header, first = Header(names), labels[0].casefold()
    affixes = [("", "")] + [
        name.casefold().partition(first)[::2] for name in names if first in name.casefold()
    ]
    matches = [
        [before + label + after for label in labels] for before, after in dict.fromkeys(affixes)
    ]
    matches = [wanted for wanted in matches if None not in map(header.find, wanted)]
    wanted = matches[0] if len(matches) == 1 else labels
    return [names[column] for column in find_columns(names, wanted, path)]


def shown(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (
        f" and {len(names) - 8} more" if len(names) > 8 else ""
    )
