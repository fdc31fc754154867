"""An audit in sentences and figures, for someone who must approve a model and knows no statistics.

The page and the printed audit both use it. What is costly is worked out only when it is asked for.
"""

import datetime
import hashlib
import platform
import re
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from typing import Any

import attrs
import numpy as np

from labelsure._audit.findings import Finding, name_of
from labelsure._audit.lines import COUNT, LABEL, Line
from labelsure._calibration.result import Assignment, among
from labelsure._calibration.settings import is_same
from labelsure._certify.policy import Policy
from labelsure._data.sample import Sample
from labelsure._estimators.base import calibrated
from labelsure._estimators.calibrated import GROUPED, Calibrated
from labelsure._estimators.rule import Said
from labelsure._estimators.wording import Wording, percents
from labelsure._runtime.warning import listening
from labelsure._tables.shapes import Ints, Levels

_LEVELS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)
_MOST_ROWS_TO_SEARCH = 300
_LIBRARIES = ("labelsure", "scikit-learn", "numpy")
_QUOTED_OR_ROWS = re.compile(r"(?<!\w)'[^']*'(?!\w)|\b(rows)\b")


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Account:
    title: str
    row_name: str
    by_name: str
    words: Wording
    significance: Levels
    grade: str
    findings: list[Finding]  # The gravest first.
    cautions: list[Finding]
    alerts: list[str]
    results: list[str]
    scope: str  # The groups that a pass covers, if their size matters.
    cost: str
    work: str  # The cost over all rows alone.
    power: str
    checked: list[str]
    assumptions: list[str]
    tested_on: str
    files: dict[str, str] = attrs.Factory(dict)
    date: str = attrs.Factory(lambda: datetime.date.today().isoformat())

    model: Calibrated
    evidence: Said
    assignment: Assignment
    rows: Sample
    digests: Ints

    def __getstate__(self) -> dict[str, object]:
        """A pickled audit holds the results, and neither the model nor the test rows."""
        derived = (name for name, own in vars(Account).items() if isinstance(own, cached_property))
        names = {*vars(self), *derived} - {"model", "evidence", "assignment", "rows", "digests"}
        return {name: getattr(self, name) for name in sorted(names)}

    def named(self, sentence: str) -> str:
        return with_row_name(self.row_name, sentence)

    def name_of(self, line: Line) -> str:
        if line.by == COUNT:
            return self.named(name_of(line))
        return self.places.get(line.value, line.value) if line.by == LABEL else line.value

    def size_of(self, mean: float, cut_share: float) -> str:
        return self.words.size_format.format(mean) + " or more" * (cut_share > 0)

    @cached_property
    def costs(self) -> list[dict[str, object]]:
        """At each level that the model can answer."""
        if self.model.rule.has_own_level:
            return []
        own = [self.significance] if isinstance(self.significance, float) else []
        return [cost for level in sorted({*_LEVELS, *own}) if (cost := self._cost(level))]

    @cached_property
    def n_sized(self) -> int:
        is_slow = self.model.rule.is_searched
        return min(_MOST_ROWS_TO_SEARCH, self.rows.n_rows) if is_slow else self.rows.n_rows

    def _cost(self, level: float) -> dict[str, object] | None:
        unset = calibrated(self.model.estimator)  # Without a policy's level or budget.
        rule = self.model.rule if is_same(level, self.significance) else unset.at(level).rule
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
        return {"significance": level, "observed": observed, **sizes, "warned": warned}

    @cached_property
    def thresholds(self) -> Any:
        """A data frame, or why there is none."""
        with listening(quiet=True):
            try:
                return self.model.thresholds()
            except ValueError as error:
                return str(error)

    @cached_property
    def places(self) -> dict[str, str]:
        """Each label by its place in the hierarchy, if there is one."""
        own = self.rows.ancestry
        return {name: own.shown(j) for j, name in enumerate(own.names)} if own else {}

    @cached_property
    def record(self) -> dict[str, str]:
        calibration, unknown = self.model.result, int(self.rows.n_unknown(1).sum())
        counts = {name: own.n_rows for name, own in calibration.calibrators.items()}
        versions = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
        digest = hashlib.sha256(np.sort(self.digests).tobytes()).hexdigest()
        return {
            "Date": self.date,
            "Model": " ".join(repr(self.model.estimator).split()),
            "Labels": f"{len(self.rows.label_names):,}",
            "Calibration rows": calibration.describe_rows(),
            "Of those, counting toward the promise": among(counts, most=100),
            "Test rows": self.tested_on,
            **({"Unknown test labels": f"{unknown:,} cells"} if unknown else {}),
            "Versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
            "Digest of the test scores and labels": digest,
            **self.files,
        }


def with_row_name(row_name: str, sentence: str) -> str:
    """Names in quotes stay as they are."""
    return _QUOTED_OR_ROWS.sub(lambda match: row_name if match[1] else match[0], sentence)


def tested_on(rows: Sample, n_given: int, adds_up_groups: bool) -> str:
    text = f"{rows.n_rows:,} rows"
    if rows.groups and adds_up_groups:
        return f"{text} in {len(rows.groups.names):,} groups"
    if rows.groups:
        return f"{text}, one from each group, of {n_given:,} rows given"
    return text + (f" of {n_given:,} given" if n_given > rows.n_rows else "")


def scope(model: Calibrated, rows: Sample) -> str:
    """Where all rows of a group add up, a huge one that no sample holds could undo any pass."""
    if not (rows.groups and model.rule.adds_up_groups):
        return ""
    largest_group = int(np.bincount(rows.groups.index).max())
    if model.result.largest_group is not None:
        largest_group = min(largest_group, model.result.largest_group)
    size = "one row" if largest_group == 1 else f"up to {largest_group:,} rows"
    return f"This result covers groups of {size}, and says nothing about larger ones."


def assumptions(model: Calibrated, rows: Sample) -> Iterator[str]:
    yield "New rows come from the same source as these. If that changes, the promise ends."
    if model.result.is_approximate:
        yield "The model behaves like the copies of it that were trained on fewer rows."
    else:
        yield "The calibration rows played no part in training or in choosing the settings."
    if (n_groups := len(model.result.calibrators.keys() - {None})) > 0:
        yield f"It holds within each of {n_groups:,} strata or bands, and in no finer subgroup."
    else:
        yield "It is about all rows together, and not about any single one, or any subgroup."
    if rows.groups:
        yield "The rows come in groups, such as those of one patient, and it is for new groups."
        if not model.rule.adds_up_groups:
            yield "Each group counts the same, so a group with many rows may fare worse."
    else:
        yield "The rows are unrelated. Two rows from one patient or author, say, would not be."
    if rows.unknown is not None or model.estimator.missing_labels == "ignore":
        yield (
            "Unknown labels are left out. The promise is about the labels that would be "
            "tested, and needs new rows to be tested as the calibration rows were."
        )


def what_was_checked(model: Calibrated, policy: Policy | None, tested: str) -> Iterator[str]:
    n_labels = len(model.label_names)
    yield f"The model has {n_labels:,} labels. {model.rule.wording().task}"
    yield (
        f"It was calibrated on {model.result.describe_rows()}. Here its answers were compared with "
        f"the true labels of {tested}."
    )
    if model.schema.ancestry:
        yield "Its labels form a hierarchy. A true label counts together with all those above it."
    if policy:
        yield "It is a policy: its file fixes the level, so the service uses the one checked here."
    if policy and policy.review:
        share = percents(policy.review)
        yield f"Its level follows from a budget: about {share} go to review." + (
            GROUPED * model.has_groups
        )
    if policy and policy.spot_check:
        yield f"It flags {percents(policy.spot_check)} of all rows at random, for spot checks."
