"""The plan: all that is fixed before the test, and the thresholds that its steps stand for."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from labelsure._certify.families import (
    Band,
    LowerThreshold,
    RowsByDoubt,
    TagFamily,
    UpperThreshold,
)
from labelsure._certify.path import Path, PathStatistics
from labelsure._certify.requirements import Recall, Requirements
from labelsure._certify.tag_limit import TagLimit
from labelsure._data.ancestry import Ancestry
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Floats

# For each path, the index of the step that was selected, or None if none passed.
SelectedSteps: TypeAlias = Sequence[int | None]

# No probability is above this, so as an upper threshold it applies no tag.
_NEVER_APPLIED = 1.0


class _Cuts(NamedTuple):
    """Thresholds on probabilities. With no `upper`, whatever is not dropped is applied."""

    upper: float | None
    lower: float
    lower_of_label: dict[str, float]


@stored(
    "plan", "requirements", "paths", "n_labels", "n_strata", "cuts", "tag_limit", "largest_group",
    "n_training", "picked", "obstacle",
)  # fmt: skip
@attrs.frozen(eq=False)
class Plan:
    """What the training rows settled."""

    requirements: Requirements
    paths: tuple[Path, ...]
    n_labels: int
    n_strata: int = 1
    # For rows by doubt: a row gets the tags above these, one per label. None: its likeliest tags.
    cuts: Floats | None = None
    tag_limit: TagLimit | None = None
    # The most rows in a group that the promise covers, or None without groups.
    largest_group: int | None = None
    n_training: int = 0
    # The name of the scorer, and why it cannot be exported, if it cannot.
    picked: str = ""
    obstacle: str | None = None

    @property
    def alpha(self) -> float:
        """The chance of a wrong pass that each path in each stratum may take."""
        return self.requirements.alpha_per_path(len(self.paths), self.n_strata)

    @property
    def ranks_rows(self) -> bool:
        """Whether it accepts whole rows by their doubt, and not cells by their probability."""
        return isinstance(self.paths[0].family, RowsByDoubt)

    @property
    def only_drops_tags(self) -> bool:
        """Whether it has only lower thresholds, and so applies all other tags with no review."""
        return all(isinstance(path.family, LowerThreshold) for path in self.paths)

    @property
    def most_work(self) -> int:
        """The work of a row that goes to a person whole: one row, or all its cells."""
        return 1 if self.ranks_rows else self.n_labels

    def for_sample(self, n_strata: int, largest_group: int | None) -> "Plan":
        """For so many strata, and for groups of up to that size as well as those that it knows."""
        plan = attrs.evolve(self, n_strata=n_strata)
        if largest_group is None:
            return plan
        return attrs.evolve(plan, largest_group=max(largest_group, self.largest_group or 0))

    def is_idle(self, selected: SelectedSteps) -> bool:
        """Whether everything goes to a person, because some path has no step that passed."""
        pairs = zip(self.paths, selected, strict=True)
        failed = [path.family for path, step in pairs if step is None]
        # A rule that applies no tag breaks no precision, and a lower threshold still saves work.
        only_precision_failed = failed == [UpperThreshold()]
        still_drops_tags = self.requirements.target(Recall) is not None
        if only_precision_failed and still_drops_tags and self.requirements.unit == "tags":
            return False
        return len(failed) > 0

    def thresholds(
        self, selected: SelectedSteps, labels: Sequence[str], ancestry: Ancestry | None
    ) -> Floats:
        """What the rule compares with, for these steps.

        For rows it is (1, 1): the largest doubt that is accepted. For tags it is (2, d), as for
        verdicts: the highest probability at which a label may be absent, and one minus the lowest
        at which it may be present. A label that may be both goes to a person.
        """
        if self.ranks_rows:
            step = selected[0]
            largest_doubt = -np.inf if step is None else self.paths[0].steps[step]
            return np.array([[largest_doubt]])
        if self.is_idle(selected):
            return np.full((2, len(labels)), np.inf)

        cuts = self._cuts(selected)
        # Dropping less only helps a recall, so each label takes the lowest threshold that it has.
        lowers = np.array([min(cuts.lower_of_label.get(label, 1), cuts.lower) for label in labels])
        if ancestry:
            # No parent is dropped where its child is not.
            lowers = -ancestry.lifted(-lowers[np.newaxis])[0]
        uppers = lowers if cuts.upper is None else np.full(len(labels), cuts.upper)
        return np.array([uppers, 1 - lowers])

    def _cuts(self, selected: SelectedSteps) -> _Cuts:
        upper, lower = None, None
        lower_of_label: dict[str, float] = {}
        for path, step in zip(self.paths, selected, strict=True):
            assert isinstance(path.family, TagFamily)
            if step is None:
                upper = _NEVER_APPLIED
                continue
            thresholds = path.family.thresholds(float(path.steps[step]))
            if thresholds.upper is not None:
                upper = thresholds.upper
            if thresholds.lower is None:
                continue
            if isinstance(path.family, LowerThreshold) and path.label is not None:
                lower_of_label[path.label] = min(
                    thresholds.lower, lower_of_label.get(path.label, 1)
                )
            else:
                lower = thresholds.lower

        # Thresholds that cross leave nothing for a person. The upper one then decides, since that
        # applies just the tags that were tested, and drops fewer.
        shared = [threshold for threshold in (upper, lower) if threshold is not None]
        return _Cuts(upper, min(shared, default=0.5), lower_of_label)

    def work(self, statistics: Sequence[PathStatistics], selected: SelectedSteps) -> float:
        """The rows, or cells per row, that go to a person or, with no precision, are applied."""
        if self.is_idle(selected):
            return np.inf
        if isinstance(self.paths[0].family, RowsByDoubt | Band):
            return float(statistics[0].work[selected[0]])

        shared_lower = self._cuts(selected).lower
        shared_work, work_of_single_labels = 0.0, 0.0
        for path, seen, step in zip(self.paths, statistics, selected, strict=True):
            if step is None:
                continue
            if path.label is None:
                shared_work += seen.work[step]
            else:
                # A label's own threshold adds only the cells below the shared one.
                at_shared_lower = float(np.interp(shared_lower, path.steps, seen.work))
                work_of_single_labels += max(0, seen.work[step] - at_shared_lower)
        return max(shared_work, 0) + work_of_single_labels

    def expected_work(self, statistics: Sequence[PathStatistics], scale: float) -> Floats:
        """For each draw, the work to expect after a test on `scale` times these rows."""
        steps_by_path = [
            path.expected_steps(seen, scale, self.alpha)
            for path, seen in zip(self.paths, statistics, strict=True)
        ]
        steps_by_draw = zip(*steps_by_path, strict=True)
        return np.array([self.work(statistics, selected) for selected in steps_by_draw])
