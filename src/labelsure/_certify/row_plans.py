"""The search for the best plan that ranks whole rows, on training rows alone."""

from collections.abc import Iterable
from functools import cached_property
from itertools import product, starmap
from operator import attrgetter

import attrs
import numpy as np
from scipy import sparse
from scipy.special import expit

from labelsure._certify.decision_scores import DecisionScores
from labelsure._certify.families import path_kinds
from labelsure._certify.layout import Planner, Trial
from labelsure._certify.requirements import Precision, Recall
from labelsure._certify.row_scorers import CheapestTags, ScoredRows, TagCosts
from labelsure._certify.tag_limit import TagFloors, TagLimit
from labelsure._stats.outline import two_digits_up
from labelsure._stats.start_weights import first_likely_step
from labelsure._stats.ties import PAST_TIES
from labelsure._tables.cells import as_sparse, values_at
from labelsure._tables.shapes import Cells

# A cut is tried at these log-odds of its price, and then nearer and nearer to the best of them.
# They avoid round numbers, which may be scores that many rows share.
_COARSE_LOG_ODDS = np.array([-2.5, -1, 0, 1, 2.5]) + 0.013
_REFINEMENTS = (0.5, 0.25, 0.125)
_LOWEST_LABEL_CUT = 1e-3
# With no review, a label's cut would lose so many times the share that its own recall allows.
_RECALL_SLACKS = (1.5, 0.7, 3, np.inf)
# A wrong tag of a label with its own precision costs so many times as much as another.
_PRECISION_WEIGHTS = (3.0, 1.0, 10.0)
# A label's own precision that has no better chance than this is met by never applying the label.
_LEAST_CHANCE_TO_APPLY = 0.5


@attrs.frozen
class _Setting:
    """The few numbers that give `TagCosts`. See there for the price."""

    price: float
    log_odds_of_cut: float
    recall_slack: float = _RECALL_SLACKS[0]
    precision_weight: float = _PRECISION_WEIGHTS[0]


@attrs.frozen(eq=False, slots=False)
class RowPlanSearch:
    """`proba` is None if the scorer has no probabilities that may be cut."""

    planner: Planner
    likeliest: ScoredRows
    proba: Cells | None

    def best(self) -> Trial:
        requirements = self.planner.requirements
        trials = [self._trial(self.likeliest, None)]
        if self.proba is not None and not requirements.is_accuracy_alone:
            trials.append(self._best_costs())
        best = min(trials, key=attrgetter("cost"))
        if not requirements.has(Precision):
            return best

        # A rule that applies no tag meets any precision, and may still clear many rows.
        n_labels = len(self.planner.training.label_names)
        only_clearing = self._fit(self.likeliest, None, TagFloors.never(np.ones(n_labels, bool)))
        if only_clearing.cost < best.cost:
            return only_clearing
        return self._clearing_first(best)

    def _best_costs(self) -> Trial:
        """A search along one setting at a time."""
        requirements = self.planner.requirements
        trials: dict[_Setting, Trial] = {}

        def best_of(settings: Iterable[_Setting]) -> _Setting:
            for setting in settings:
                if setting not in trials:
                    costs = self._costs(setting)
                    trials[setting] = self._trial(self._scored(costs), costs)
            return min(trials, key=lambda setting: trials[setting].cost)

        def varying(setting: _Setting, name: str, values: Iterable[float]) -> _Setting:
            return best_of(attrs.evolve(setting, **{name: value}) for value in values)

        # At a price of 1 a tag earns nothing, which suits scores that are too sure.
        prices = {requirements.target(Precision) or 1.0, 1.0}
        best = best_of(starmap(_Setting, product(sorted(prices), _COARSE_LOG_ODDS.tolist())))
        labelled = [type(required) for required in requirements.each if required.label is not None]
        if Recall in labelled:
            best = varying(best, "recall_slack", _RECALL_SLACKS)
        if Precision in labelled:
            best = varying(best, "precision_weight", _PRECISION_WEIGHTS)
        for distance in _REFINEMENTS:
            centre = best.log_odds_of_cut
            best = varying(best, "log_odds_of_cut", [centre - distance, centre + distance])
        return trials[best]

    def _costs(self, setting: _Setting) -> TagCosts:
        names = self.planner.training.label_names
        prices = np.full(len(names), setting.price)
        weights = np.ones(len(names))
        cuts = prices * expit(setting.log_odds_of_cut)
        miss_cost = setting.price / cuts[0] - 1
        highest_cuts = np.ones(len(names))
        for required in self.planner.requirements.each:
            if required.label is None:
                continue
            label = names.index(required.label)
            if isinstance(required, Recall):
                highest_cuts[label] = self._cut_losing(label, setting.recall_slack * required.level)
            else:
                prices[label] = max(setting.price, required.target)
                weights[label] = setting.precision_weight
                # Where weight * (price - p) = miss cost * p.
                cuts[label] = weights[label] * prices[label] / (weights[label] + miss_cost)
        return TagCosts(np.minimum(cuts, highest_cuts), prices, weights)

    def _cut_losing(self, label: int, share: float) -> float:
        """The cut below which this share of the label's true tags lies."""
        scores = self._true_scores[:, [label]].data
        if share >= 1 or len(scores) == 0:
            return 1.0
        cut = np.maximum(np.quantile(scores, share), _LOWEST_LABEL_CUT)
        # Rounded, since an exact quantile would tell of the rows that it lies between.
        return PAST_TIES * float(two_digits_up(cut))

    @cached_property
    def _true_scores(self) -> sparse.csc_array:
        true = as_sparse(self.planner.training.Y)
        scores = values_at(self.proba, true)
        return sparse.csr_array((scores, true.indices, true.indptr), true.shape).tocsc()

    def _scored(self, costs: TagCosts | None) -> ScoredRows:
        if costs is None:
            return self.likeliest
        return CheapestTags(costs, self.planner.training.ancestry).of_probabilities(self.proba)

    def _trial(self, rows: ScoredRows, costs: TagCosts | None) -> Trial:
        """It never applies a label whose own precision would likely fail."""
        trial = self._fit(rows, costs, None)
        [path], [statistics] = trial.plan.paths, trial.statistics
        names = self.planner.training.label_names
        is_withheld = np.zeros(len(names), dtype=bool)
        if any(
            isinstance(required, Precision) and required.label for required in path.requirements
        ):
            log_chances = path.log_pass_chances(statistics, trial.scale, trial.plan.alpha)
            for required, log_chance in zip(
                path.requirements, log_chances.max(axis=1), strict=True
            ):
                if isinstance(required, Precision) and required.label is not None:
                    is_unlikely = log_chance < np.log(_LEAST_CHANCE_TO_APPLY)
                    is_withheld[names.index(required.label)] = is_unlikely
        if not is_withheld.any():
            return trial
        return self._fit(rows, costs, TagFloors.never(is_withheld))

    def _clearing_first(self, trial: Trial) -> Trial:
        """The same plan, but rows with tags wait until a step at which a precision can be shown.

        The steps before it only clear rows. So if no precision is shown, there is still a result.
        """
        plan = trial.plan
        [path], [statistics] = plan.paths, trial.statistics
        log_chances = path.log_pass_chances(statistics, trial.scale, plan.alpha).sum(axis=0)
        step = first_likely_step(log_chances)
        if step == 0:
            return trial
        floor = path.steps[step - 1] + min(np.diff(path.steps)[step - 1] / 2, 1)
        floors = np.full(plan.n_labels, floor)
        if plan.tag_floors:
            floors = np.maximum(floors, plan.tag_floors.floors)
        return self._fit(self._scored(plan.costs), plan.costs, TagFloors(floors))

    def _fit(self, rows: ScoredRows, costs: TagCosts | None, floors: TagFloors | None) -> Trial:
        requirements = self.planner.requirements
        decisions = DecisionScores(as_sparse(rows.cells > 0.5), rows.doubts)
        tag_limit = TagLimit.for_requirements(requirements, decisions.tags, 0.5)
        if tag_limit:
            decisions = decisions.withholding(tag_limit.exceeded(decisions.tags))
        return self.planner.fit(path_kinds(requirements), [decisions], tag_limit, costs, floors)
