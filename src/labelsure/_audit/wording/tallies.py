"""The plain counts that a reader asks for first: the work, and the errors that got through."""

from typing import NamedTuple

from labelsure._audit.counts import TagCounts


class Tally(NamedTuple):
    """Such as "Wrong tags", "12" and "of 400 tags applied without a person (3.0%)"."""

    name: str
    number: str
    among: str

    def __str__(self) -> str:
        return f"{self.name}: {self.number} {self.among}."


def tallies_of(tags: TagCounts, has_single_tags: bool) -> list[Tally]:
    """The counts in the order in which a report shows them.

    `has_single_tags` says that people review single tags, and not whole rows. A row that was sent
    to a person can then still have an error, in a tag that the person was not asked about.
    """
    n_reviewed = tags.n_rows - tags.n_alone
    tallies = [
        _tally("Skipped review", tags.n_alone, tags.n_rows, "rows"),
        _tally("Sent to a person", n_reviewed, tags.n_rows, "rows"),
    ]
    if has_single_tags:
        tallies.append(Tally("Tags to review", f"{tags.n_shown:,}", f"in {n_reviewed:,} rows"))
    tallies += [
        _tally("Wrong tags", tags.n_wrong, tags.n_applied, "tags applied without a person"),
        _tally("Missing tags", tags.n_missed, tags.n_true, "true tags"),
        _tally(
            "With a wrong or missing tag",
            tags.n_alone_flawed,
            tags.n_alone,
            "rows that skipped review",
        ),
    ]
    if has_single_tags:
        n_left_flawed = tags.n_flawed - tags.n_alone_flawed
        name = "With a wrong or missing tag after review"
        tallies.append(_tally(name, n_left_flawed, n_reviewed, "rows sent to a person"))
    return tallies


def _tally(name: str, part: int, whole: int, counted: str) -> Tally:
    among = f"of {whole:,} {counted}"
    if whole > 0:
        among += f" ({part / whole:.1%})"
    return Tally(name, f"{part:,}", among)
