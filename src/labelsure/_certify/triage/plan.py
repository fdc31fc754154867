"""What training rows settle, and what the rows that certify then show."""

from collections.abc import Sequence

import attrs
import numpy as np

from labelsure._certify.triage.path import BAND, LOWER, ROWS, UPPER, Outlook, Path
from labelsure._certify.triage.requirements import ACCURACY, PRECISION, RECALL, Requirement
from labelsure._certify.triage.scope import TagLimit
from labelsure._data.ancestry import Ancestry
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Cells, Floats


@stored("brief", "requirements", "review", "unit", "confidence", "n_strata")
@attrs.frozen
class Brief:
    """What the user requires. A budget alone has one requirement: an accuracy of 0."""

    requirements: tuple[Requirement, ...]
    review: float | None
    unit: str
    confidence: float
    n_strata: int = attrs.field(default=1, eq=False)

    @property
    def is_budget(self) -> bool:
        return self.requirements[0].target == 0

    def target(self, name: str) -> float | None:
        return {r.name: r.target for r in self.requirements if r.label is None}.get(name)

    @property
    def precision(self) -> float:
        """With none required, no wrong tag is earned."""
        return self.target(PRECISION) or 1.0

    @property
    def ways(self) -> list[tuple[str, tuple[Requirement, ...]]]:
        """Each path with the requirements that are tested along it."""
        names = {own.name for own in self.requirements}
        # Thresholds alone meet precision, or recall, so that no row needs a review.
        needs_review = names >= {PRECISION, RECALL} and self.review != 0
        if ACCURACY in names or (self.unit == "rows" and needs_review):
            return [(ROWS if self.unit == "rows" else BAND, self.requirements)]
        return [(UPPER if own.name == PRECISION else LOWER, (own,)) for own in self.requirements]

    @property
    def error_rate(self) -> float:
        """For each path in each stratum."""
        return (1 - self.confidence) / (len(self.ways) * self.n_strata)


@stored(
    "plan", "brief", "paths", "n_labels", "cuts", "n_training", "picked", "obstacle", "tag_limit",
    "largest_group",
)  # fmt: skip
@attrs.frozen(eq=False)
class Plan:
    """With `cuts`, a row gets the tags above them, and its doubt is the cost of their errors.

    `picked` names the scorer, and `obstacle` says why that cannot be exported. A row beyond
    the `tag_limit` goes to a person. The promise covers groups up to `largest_group`.
    """

    brief: Brief
    paths: tuple[Path, ...]
    n_labels: int
    cuts: Floats | None = None
    n_training: int = 0
    picked: str = ""
    obstacle: str | None = None
    tag_limit: TagLimit | None = None
    largest_group: int | None = None

    @property
    def width(self) -> int:
        """The most work that a row can be."""
        return 1 if self.paths[0].way == ROWS else self.n_labels

    def for_strata(self, n_strata: int) -> "Plan":
        return attrs.evolve(self, brief=attrs.evolve(self.brief, n_strata=n_strata))

    def covering(self, largest_group: int | None) -> "Plan":
        """For the groups that it knows, and those of up to so many rows."""
        if largest_group is None:
            return self
        return attrs.evolve(self, largest_group=max(largest_group, self.largest_group or 0))

    def beyond_tag_limit(self, scores: Cells) -> Bools | None:
        return self.tag_limit.exceeded(scores) if self.tag_limit else None

    def is_idle(self, ends: Sequence[int]) -> bool:
        """With no tag to apply, a lower threshold still saves work."""
        lacking = [path.way for path, end in zip(self.paths, ends, strict=True) if end < 0]
        may_do_without = lacking == [UPPER] and self.brief.target(RECALL) is not None
        return bool(lacking) and not (may_do_without and self.brief.unit == "tags")

    def limits(
        self, ends: Sequence[int], labels: Sequence[str], ancestry: Ancestry | None
    ) -> Floats:
        """Those of selection or of verdicts, for the step at which each path ends."""
        if self.paths[0].way == ROWS:
            return np.array([[-np.inf if ends[0] < 0 else self.paths[0].steps[ends[0]]]])
        if self.is_idle(ends):
            return np.full((2, len(labels)), np.inf)
        upper, lower, own = self._thresholds(ends)
        lowers = np.array([min(own.get(label, lower), lower) for label in labels])
        if ancestry:  # No parent is dropped where its child is not.
            lowers = -ancestry.lifted(-lowers[None])[0]
        return np.array([lowers if upper is None else np.full(len(labels), upper), 1 - lowers])

    def _thresholds(self, ends: Sequence[int]) -> tuple[float | None, float, dict[str, float]]:
        """The upper one, if precision sets any, the lower one, and those of single labels."""
        upper, lower, own = None, None, dict[str, float]()
        for path, end in zip(self.paths, ends, strict=True):
            step, label = float(path.steps[end]), path.requirements[0].label
            if path.way == BAND:
                upper, lower = 1 - step, step
            elif path.way == UPPER:
                upper = 1.0 if end < 0 else -step
            elif label is None:
                lower = step
            else:
                own[label] = min(step, own.get(label, 1))
        known = [value for value in (upper, lower) if value is not None]
        return upper, min(known, default=0.5), own

    def work(self, outlooks: Sequence[Outlook], ends: Sequence[int]) -> float:
        """The rows, or cells per row, that go to a person or, with no precision, are applied."""
        if self.is_idle(ends):
            return np.inf
        if self.paths[0].way in (ROWS, BAND):
            return float(outlooks[0].work[ends[0]])
        lower, shared, extra = self._thresholds(ends)[1], 0.0, 0.0
        for path, outlook, end in zip(self.paths, outlooks, ends, strict=True):
            if path.requirements[0].label is None:
                shared += outlook.work[end] * (end >= 0)
            else:
                at_lower = float(np.interp(lower, path.steps, outlook.work))
                extra += max(0, outlook.work[end] - at_lower)
        return max(shared, 0) + extra

    def foreseen(self, outlooks: Sequence[Outlook], scale: float) -> Floats:
        """For each draw, the work to expect with `scale` times the rows of these outlooks."""
        pairs = zip(self.paths, outlooks, strict=True)
        ends = np.array([path.ends(own, scale, self.brief.error_rate) for path, own in pairs])
        return np.array([self.work(outlooks, own) for own in ends.T.tolist()])


@stored(
    "certificate", "limits", "ends", "outlooks", "n_rows", "reviewed", "most_reviewed", "expected",
    "signed", "doubts",
)  # fmt: skip
@attrs.frozen(eq=False)
class Certificate:
    """One stratum's result. `reviewed` is a share of its rows or tags, and `most_reviewed` has
    room for the next group. `signed` is the error that a budget can promise.
    """

    limits: Floats
    ends: tuple[int, ...]
    outlooks: tuple[Outlook, ...] = ()
    n_rows: int = 0
    reviewed: float = 1.0
    most_reviewed: float = 1.0
    expected: Floats = attrs.Factory(lambda: np.zeros((2, 2)))  # Wrong, applied; lost, true.
    signed: float = 0.0
    doubts: Floats = attrs.Factory(lambda: np.zeros(0))  # Of a row of each group, as steps.

    def in_outline(self) -> "Certificate":
        outlooks = tuple(outlook.in_outline(self.n_rows) for outlook in self.outlooks)
        return attrs.evolve(self, outlooks=outlooks)

    def without_rows(self) -> "Certificate":
        safe = np.full_like(self.limits, -np.inf if len(self.limits) == 1 else np.inf)
        return Certificate(safe, (-1,) * len(self.ends))
