"""The scorers that are worth trying, given what the user named."""

from typing import NamedTuple

import attrs
from scipy import sparse

from labelsure._certify.families import RowsByDoubt, path_kinds
from labelsure._certify.requirements import Requirements
from labelsure._data.splits import AUTO
from labelsure._plugins.components import make_component
from labelsure._plugins.kinds import FEATURE_RECALIBRATOR, KINDS, RECALIBRATOR
from labelsure._plugins.optional import needs_features
from labelsure._runtime.stored import stored
from labelsure._scoring.learning import Parts
from labelsure._scoring.training import Training, fit_label_space, is_precomputed
from labelsure._tables.shapes import Component

# With so few training rows or groups, "auto" takes the scores as they are.
_TOO_FEW_TO_LEARN = 30
# "auto" must stay quick, so beyond so many labels it tries no recalibrator, or no measure.
_MOST_LABELS_TO_RECALIBRATE = 5000
_MOST_LABELS_TO_SEARCH = 300


class Candidate(NamedTuple):
    """A scorer: the user's scores, after a recalibrator and through a measure if it has those."""

    recalibrator: Component
    measure: Component
    # Whether it is left out if it shows no promise. One that the user named is always tried.
    may_be_dropped: bool = False
    # Whether its parts get the rows' features.
    has_features: bool = False

    @property
    def names(self) -> dict[str, str | None]:
        return {"recalibrator": _name_of(self.recalibrator), "measure": _name_of(self.measure)}

    def __str__(self) -> str:
        text = ", ".join(f"{argument}={name!r}" for argument, name in self.names.items())
        if self.has_features:
            return f"{text}, with the features"
        return text

    @property
    def needs_features(self) -> bool:
        parts = ("classifier", self.recalibrator), ("measure", self.measure)
        return any(
            needs_features(make_component(kind, part)) for kind, part in parts if part is not None
        )

    def rows_for(self, training: Training) -> Training:
        """The training rows as its parts may see them."""
        return training if self.has_features else training.without_features()


@stored("scorer-wishes", "estimator", "recalibrators", "measures", "label_space")
@attrs.frozen(eq=False)
class ScorerWishes:
    """The components that the user named, among which None may stand. "auto" names none."""

    estimator: Component
    recalibrators: list[Component]
    measures: list[Component]
    label_space: Component

    @classmethod
    def read(
        cls, estimator: Component, recalibrator: object, measure: object, label_space: Component
    ) -> "ScorerWishes":
        recalibrators = _named(recalibrator, "recalibrator")
        return cls(estimator, recalibrators, _named(measure, "measure"), label_space)

    @property
    def parts(self) -> Parts:
        """Those that all candidates share."""
        named = self.recalibrators + self.measures
        needs_every_cell = any(component is not None for component in named)
        return Parts(
            self.estimator,
            label_space=self.label_space,
            needs_every_cell=needs_every_cell,
            takes_any_scale=True,
        )

    def verify(self, requirements: Requirements) -> None:
        names_a_measure = any(measure is not None for measure in self.measures)
        if names_a_measure and not ranks_rows(requirements):
            raise ValueError(
                "A measure ranks whole rows for review, and these requirements are met by "
                'thresholds on single tags. Leave measure at "auto".'
            )

    def candidates(self, requirements: Requirements, training: Training) -> list[Candidate]:
        """The scorers to choose from, simplest first."""
        n_labels = len(training.label_names)
        n_units = int(training.group_numbers.max()) + 1
        is_sparse = is_precomputed(self.estimator) and sparse.issparse(training.X)
        can_learn = n_units > _TOO_FEW_TO_LEARN and not is_sparse

        usual_recalibrators: list[Component] = [None]
        if can_learn and n_labels <= _MOST_LABELS_TO_RECALIBRATE:
            usual_recalibrators.append(RECALIBRATOR)
        usual_measures: list[Component] = [None]
        if can_learn and n_labels <= _MOST_LABELS_TO_SEARCH and ranks_rows(requirements):
            usual_measures.append(KINDS["measure"].default)

        measures = self.measures or usual_measures
        if self.label_space:
            space = fit_label_space(self.label_space, training)
            if not training.allows_thresholds(space):
                # Only a measure can keep to such a space. With none, `learn` refuses it.
                measures = [measure for measure in measures if measure is not None] or [None]

        candidates = []
        for measure in measures:
            # A measure learns what a recalibrator would, so it gets one only if that was named.
            unless_named = usual_recalibrators if measure is None else [None]
            for recalibrator in self.recalibrators or unless_named:
                may_be_dropped = measure is not None and not self.measures
                candidates.append(Candidate(recalibrator, measure, may_be_dropped))
        if training.n_features is None:
            return candidates

        # Features come last, so that a policy asks for them only if they clearly help.
        without = [candidate for candidate in candidates if not candidate.needs_features]
        named = [
            candidate._replace(has_features=True)
            for candidate in candidates
            if candidate.needs_features or (self.measures and candidate.measure is not None)
        ]
        if self.recalibrators or RECALIBRATOR not in usual_recalibrators:
            return without + named
        usual = []
        for measure in measures:
            may_be_dropped = measure is not None and not self.measures
            usual.append(
                Candidate(FEATURE_RECALIBRATOR, measure, may_be_dropped, has_features=True)
            )
        return without + named + usual


def ranks_rows(requirements: Requirements) -> bool:
    """Whether these requirements are met by ranking whole rows, which a measure can do."""
    return isinstance(path_kinds(requirements)[0].family, RowsByDoubt)


def _named(given: object, parameter: str) -> list[Component]:
    if not isinstance(given, list | tuple):
        return [] if given == AUTO else [given]
    if not given:
        raise ValueError(f"{parameter} lists nothing to choose from.")
    return list(given)


def _name_of(component: Component) -> str | None:
    if component is None or isinstance(component, str):
        return component
    return type(component).__name__
