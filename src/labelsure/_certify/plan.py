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
from labelsure._certify.requirements import Precision, Recall, Requirement, Requirements
from labelsure._certify.row_scorers import TagCosts
from labelsure._certify.tag_limit import TagFloors, TagLimit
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
    upper_of_label: dict[str, float]
    lower_of_label: dict[str, float]


@stored(
    "plan", "requirements", "paths", "n_labels", "n_strata", "costs", "tag_limit", "tag_floors",
    "largest_group", "n_training", "n_taught", "picked", "obstacle",
)  # fmt: skip
@attrs.frozen(eq=False)
class Plan:
    """What the training rows settled."""

    requirements: Requirements
    paths: tuple[Path, ...]
    n_labels: int
    n_strata: int = 1
    # For rows by doubt: a row gets its cheapest tags by these costs or, with None, its likeliest.
    costs: TagCosts | None = None
    tag_limit: TagLimit | None = None
    tag_floors: TagFloors | None = None
    # The most rows in a group that the promise covers, or None without groups.
    largest_group: int | None = None
    n_training: int = 0
    n_taught: int = 0  # The rows of `train_on`, which `n_training` leaves out.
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
    def shows_cells(self) -> bool:
        """Whether it may leave anything to a person. Thresholds on one side alone do not."""
        families = {path.family for path in self.paths}
        return families not in ({LowerThreshold()}, {UpperThreshold()})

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

    def may_fail(self, path: Path) -> bool:
        """Whether the rule still saves work if no step of this path passes.

        A rule that applies no tag breaks no precision, and a lower threshold still drops tags.
        """
        still_drops_tags = self.requirements.target(Recall) is not None
        is_by_tags = self.requirements.review_unit == "tags"
        return isinstance(path.family, UpperThreshold) and still_drops_tags and is_by_tags

    def is_idle(self, selected: SelectedSteps) -> bool:
        """Whether everything goes to a person, because some path has no step that passed."""
        pairs = zip(self.paths, selected, strict=True)
        return any(step is None and not self.may_fail(path) for path, step in pairs)

    def unapplied(self, selected: SelectedSteps) -> list[Requirement]:
        """The precisions that these steps meet by applying none of their tags."""
        unapplied: list[Requirement] = []
        for path, step in zip(self.paths, selected, strict=True):
            for required, n_vacuous in zip(path.requirements, path.n_vacuous, strict=True):
                if isinstance(required, Precision) and (step is None or step < n_vacuous):
                    unapplied.append(required)
        return unapplied

    def thresholds(
        self, selected: SelectedSteps, labels: Sequence[str], ancestry: Ancestry | None
    ) -> Floats:
        """What the rule compares with, for these steps.

        For rows it is (1, 1): the largest doubt that is accepted. For tags it is (2, d), as for
        verdicts: the highest probability at which a label may be absent, and one minus the lowest
        at which it may be present. A label that may be both goes to a person.

        A label is applied above its upper threshold, and dropped up to its lower one:

        - Its upper is that of its own precision, or else of the overall one. With neither, it
          equals the lower, so that all the rest is applied. It is 1 if that path failed.
        - Its lower is the lowest among the overall recall's, its own recall's and its upper. With
          no overall recall it starts from the upper, or from 0.5 if there is none.
        """
        if self.ranks_rows:
            step = selected[0]
            largest_doubt = -np.inf if step is None else self.paths[0].steps[step]
            return np.array([[largest_doubt]])
        if self.is_idle(selected):
            return np.full((2, len(labels)), np.inf)

        cuts = self._cuts(selected)
        has_shared_lower = self.requirements.target(Recall) is not None
        lowers = np.full(len(labels), cuts.lower)
        for column, label in enumerate(labels):
            if label in cuts.upper_of_label:
                upper = cuts.upper_of_label[label]
                lowers[column] = min(upper, cuts.lower) if has_shared_lower else upper
            # Dropping less only helps a recall, so a label takes the lowest threshold that it has.
            lowers[column] = min(lowers[column], cuts.lower_of_label.get(label, 1))
        if ancestry:
            # No parent is dropped where its child is not. `lifted` gives each parent the highest
            # of its children's values, so with both signs turned it gives the lowest.
            lowers = -ancestry.lifted(-lowers[np.newaxis])[0]

        uppers = lowers.copy() if cuts.upper is None else np.full(len(labels), cuts.upper)
        for label, upper in cuts.upper_of_label.items():
            uppers[labels.index(label)] = upper
        return np.array([uppers, 1 - lowers])

    def _cuts(self, selected: SelectedSteps) -> _Cuts:
        # The key None stands for all labels.
        uppers: dict[str | None, float] = {}
        lowers: dict[str | None, float] = {}
        for path, step in zip(self.paths, selected, strict=True):
            assert isinstance(path.family, TagFamily)
            label = None if isinstance(path.family, Band) else path.label
            if step is None:
                # The plan is not idle, so this is the path of a precision.
                uppers[label] = _NEVER_APPLIED
                continue
            upper, lower = path.family.thresholds(float(path.steps[step]))
            if upper is not None:
                uppers[label] = upper
            if lower is not None:
                lowers[label] = lower

        # Thresholds that cross leave nothing for a person. The upper one then decides, since that
        # applies just the tags that were tested, and drops fewer.
        shared = [side[None] for side in (uppers, lowers) if None in side]
        return _Cuts(
            upper=uppers.get(None),
            lower=min(shared, default=0.5),
            upper_of_label={label: cut for label, cut in uppers.items() if label is not None},
            lower_of_label={label: cut for label, cut in lowers.items() if label is not None},
        )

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
            if path.label is None or isinstance(path.family, UpperThreshold):
                shared_work += seen.work[step]
            else:
                # A label's own threshold adds only the cells below the shared one.
                at_shared_lower = float(np.interp(shared_lower, path.steps, seen.work))
                work_of_single_labels += max(0, seen.work[step] - at_shared_lower)
        return max(shared_work, 0) + work_of_single_labels
