"""What a full report holds beyond the tests. It is worked out only when it is asked for."""

import datetime
import hashlib
import platform
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from types import SimpleNamespace
from typing import Any, NamedTuple

import attrs
import numpy as np

from labelsure._calibration.settings import is_same
from labelsure._calibration.strata import Assignment, among
from labelsure._estimators.base import calibrated
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import Said
from labelsure._inputs.rows import Rows
from labelsure._runtime.warning import listening
from labelsure._tables.shapes import Ints, Levels

_LEVELS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)
_RESULTS = (
    "significance",
    "date",
    "costs",
    "n_sized",
    "thresholds",
    "assumptions",
    "record",
    "places",
)
_MOST_ROWS_TO_SEARCH = 300
_LIBRARIES = ("labelsure", "scikit-learn", "numpy")


class Cost(NamedTuple):
    significance: float
    observed: float | None
    mean_size: float
    empty_share: float
    cut_share: float
    warned: bool


@attrs.frozen(eq=False)
class Survey:
    model: Calibrated
    evidence: Said
    assignment: Assignment
    n_given: int
    rows: Rows
    digests: Ints
    files: dict[str, str] = attrs.Factory(dict)
    date: str = attrs.Factory(lambda: datetime.date.today().isoformat())

    @property
    def significance(self) -> Levels:
        return self.model.rule.level

    @property
    def unset(self) -> Calibrated:
        """Without a policy's level or budget."""
        return calibrated(self.model.estimator)

    @cached_property
    def costs(self) -> list[Cost]:
        """At each level that the model can answer."""
        own = [self.significance] if isinstance(self.significance, float) else []
        return [cost for level in sorted({*_LEVELS, *own}) if (cost := self._cost(level))]

    @property
    def n_sized(self) -> int:
        is_slow = self.model.rule.is_searched
        return min(_MOST_ROWS_TO_SEARCH, self.rows.n_rows) if is_slow else self.rows.n_rows

    def _cost(self, level: float) -> Cost | None:
        rule = self.model.rule if is_same(level, self.significance) else self.unset.at(level).rule
        with listening(quiet=True) as notes:
            try:
                answer = rule.answer(self.evidence, self.assignment)
            except ValueError:
                return None
            warned, promise = bool(notes), next(iter(rule.promises(answer, self.rows)), None)
            if self.n_sized < self.rows.n_rows:
                some = np.random.default_rng(0).permutation(self.rows.n_rows)[: self.n_sized]
                answer = rule.answer(self.evidence.take(some), self.assignment.take(some))
            sizes = rule.sizes(answer, is_brief=True).summary()
        losses = np.empty(0) if promise is None or promise.about else promise.losses
        observed = 1 - float(np.nanmean(losses)) if (losses == losses).any() else None
        del sizes["median_size"]
        return Cost(level, observed, **sizes, warned=warned)

    @cached_property
    def thresholds(self) -> Any:
        """A data frame, or why there is none."""
        with listening(quiet=True):
            try:
                return self.model.thresholds()
            except ValueError as error:
                return str(error)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled audit holds the results, and neither the model nor the test rows."""
        return SimpleNamespace, (), {name: getattr(self, name) for name in _RESULTS}

    @cached_property
    def places(self) -> dict[str, str]:
        """Each label by its place in the hierarchy, if there is one."""
        own = self.rows.ancestry
        return {name: own.shown(j) for j, name in enumerate(own.names)} if own else {}

    @property
    def assumptions(self) -> list[str]:
        return list(self._assumptions())

    def _assumptions(self) -> Iterator[str]:
        yield "New rows come from the same source as these. If that changes, the promise ends."
        if self.model.strata.is_approximate:
            yield "The model behaves like the copies of it that were trained on fewer rows."
        else:
            yield "The calibration rows played no part in training or in choosing the settings."
        if (n_groups := len(self.model.strata.calibrators.keys() - {None})) > 0:
            yield f"It holds within each of {n_groups:,} strata or bands, and in no finer subgroup."
        else:
            yield "It is about all rows together, and not about any single one, or any subgroup."
        if self.model.has_groups or self.rows.groups:
            yield "The rows come in groups, and it is about one, drawn at random, from a new group."
        else:
            yield "The rows are independent: no patient, author or device has given several."
        if self.rows.unknown is not None or self.model.estimator.missing_labels == "ignore":
            yield (
                "Unknown labels are left out. The promise is about the labels that would be "
                "tested, and needs new rows to be tested as the calibration rows were."
            )

    @property
    def counts(self) -> str:
        """The rows that took part in the test, in words."""
        text = f"{self.rows.n_rows:,} rows"
        if self.rows.groups:
            return f"{text}, one from each group, of {self.n_given:,} rows given"
        return text + (f" of {self.n_given:,} given" if self.n_given > self.rows.n_rows else "")

    @property
    def record(self) -> dict[str, str]:
        calibration, unknown = self.model.strata, int(self.rows.n_unknown(1).sum())
        counts = {name: own.n_rows for name, own in calibration.calibrators.items()}
        versions = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
        digest = hashlib.sha256(np.sort(self.digests).tobytes()).hexdigest()
        return {
            "Date": self.date,
            "Model": " ".join(repr(self.model.estimator).split()),
            "Labels": f"{len(self.rows.label_names):,}",
            "Calibration rows": calibration.describe_rows(),
            "Of those, counting toward the promise": among(counts, most=100),
            "Test rows": self.counts,
            **({"Unknown test labels": f"{unknown:,} cells"} if unknown else {}),
            "Versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
            "Digest of the test scores and labels": digest,
            **self.files,
        }
