"""An alarm for when new rows stop being like the calibration rows."""

import hashlib
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from labelsure._calibration.leaks import feature_digests, group_digests, score_digests
from labelsure._calibration.strata import among
from labelsure._contracts.exceptions import GuaranteeWarning
from labelsure._estimators.access import evidence_of, has_groups, labelled_rows, rows_of, scores_of
from labelsure._estimators.base import require_fitted, require_model, seed_from
from labelsure._inputs.keys import Keys, read_keys
from labelsure._inputs.numbers import read_level
from labelsure._inputs.pairing import require_same_order, row_index
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._service import summaries
from labelsure._service.watch import Summaries, Watch
from labelsure._tables.shapes import Ints

_FEWEST_REFERENCE_ROWS = 20
_FEWEST_ROWS_TO_RECOGNISE = 20
_BATCHES_REMEMBERED = 4096
_OUTPUT, _LABELS = "output", "labels"


class RepeatWarning(GuaranteeWarning):
    """A batch was given twice."""


@stored("monitor", "watches_", "bar_", "n_seen_", "groups_", "batches_", "files_")
@attrs.define(slots=False, eq=False, repr=False)
class DriftMonitor(BaseEstimator):
    """Watches a stream of rows, with labels or without, and rings when they have changed.

    On rows that are exchangeable with the reference rows, the chance that it ever rings is at most
    `false_alarm`, however long it runs. Print it to see when it rang, what moved and what to do.

    Parameters
    ----------
    model : labelsure estimator
        A fitted one. It is never changed.
    false_alarm : float, default=0.01
        The chance of ever ringing on unchanged data.
    random_state : int, Generator or None, default=0
        Seeds the draws that break ties.

    Attributes
    ----------
    alarm_ : int or None
        The number of new rows seen when it rang.
    n_seen_ : int
        The number of new rows seen.

    References
    ----------
    Vovk, Nouretdinov and Gammerman, 2003, "Testing exchangeability on-line".

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import RiskController
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> model = RiskController("precomputed", random_state=0).fit(P[:2000], Y[:2000])
    >>> monitor = DriftMonitor(model).fit(P[:2000])
    >>> monitor.update(P[2000:3000]).alarm_ is None
    True
    >>> 1000 < monitor.update(P[3000:] / 2).alarm_ < 1200
    True
    """

    model: Any
    false_alarm: float = 0.01
    random_state: Any = attrs.field(default=0, kw_only=True)

    watches_: dict[str, Watch] = attrs.field(init=False)
    bar_: float = attrs.field(init=False)
    n_seen_: int = attrs.field(init=False)
    groups_: dict[str, set[int]] | None = attrs.field(init=False)
    batches_: dict[int, tuple[int, bool]] = attrs.field(init=False)  # First row, and if labelled.
    files_: dict[str, str] = attrs.field(init=False)  # Digests, for the command line.

    def fit(self, X: Any, Y: Any = None, *, strata: Any = None, groups: Any = None) -> Self:
        """Start afresh from reference rows: the calibration rows, or others like them.

        Parameters
        ----------
        X : n rows
            At least 20, which the model's classifier was not trained on.
        Y : array-like of shape (n, d), optional
            Their labels. Without them, `update` can take none either.
        strata : array-like of shape (n,), optional
            Needed for a model with strata. Each row is then compared with its own stratum.
        groups : array-like of shape (n,), optional
            Needed for a model with groups. Only the first row of each is then watched.
        """
        require_model(self.model, "DriftMonitor")
        bar, seed = 1 / read_level(self.false_alarm, "false_alarm"), seed_from(self.random_state)
        if groups is None and has_groups(self.model):
            raise ValueError(
                "The model has groups, and their rows are alike: pass groups= here too."
            )
        streams, keys, _ = self._observed(X, Y, strata, groups, is_reference=True)
        self._warn_of_training_rows(X, Y)
        met = None if keys is None else {stream: set[int]() for stream in streams}
        streams, new = _first_of_each_group(streams, keys, met)
        if (n_rows := min(len(own.values) for own in streams.values())) < _FEWEST_REFERENCE_ROWS:
            raise ValueError(
                f"The monitor needs {_FEWEST_REFERENCE_ROWS} reference rows or groups, "
                f"got {n_rows}."
            )
        named = {_OUTPUT: summaries.output_names(self.model.label_names_)}
        named[_LABELS] = list(summaries.OF_LABELS), [0.5, 0.5]
        self.watches_ = {
            stream: Watch.of(
                own, named[stream][0], np.divide(named[stream][1], len(streams)), [seed, i]
            )
            for i, (stream, own) in enumerate(streams.items())
        }
        self.bar_, self.n_seen_, self.batches_, self.files_ = bar, 0, {}, {}
        self.groups_ = met and new
        return self

    def update(
        self, X: Any, Y: Any = None, *, strata: Any = None, groups: Any = None, late: bool = False
    ) -> Self:
        """Watch more rows, in the order in which they came. A bad batch changes nothing.

        Parameters
        ----------
        X, Y, strata, groups
            As in `fit`. Y may be left out for any batch.
        late : bool, default=False
            These rows were given before, and only their labels are new. A whole batch of 20 or
            more distinct rows that comes back with its labels is recognised without this.
        """
        require_fitted(self)
        if Y is not None and _LABELS not in self.watches_:
            raise ValueError(
                "The reference rows had no labels. To watch labels, pass Y to fit too."
            )
        if late and Y is None:
            raise ValueError("late=True is for the labels of rows that were given before: pass Y.")
        if (groups is None) != (self.groups_ is None):
            raise ValueError("Pass groups= to both fit and update, or to neither.")
        streams, keys, digest = self._observed(X, Y, strata, groups)
        n_rows, (first, was_labelled) = (
            len(streams[_OUTPUT].values),
            self.batches_.get(digest, (0, False)),
        )
        late = late or (first > 0 and Y is not None and not was_labelled)
        if first and (was_labelled or not late):
            warn(
                f"These rows were given before, from row {first:,}. They count again, so an alarm "
                "may now be false.",
                RepeatWarning,
            )
        self._warn_of_new_strata(streams[_OUTPUT].strata)
        streams, new = _first_of_each_group(streams, keys, self.groups_)
        watches = dict(self.watches_)
        for stream, own in streams.items():
            if stream == _LABELS or not late:
                numbers = (
                    np.full_like(own.numbers, self.n_seen_)
                    if late
                    else self.n_seen_ + 1 + own.numbers
                )
                watches[stream] = watches[stream].after(own._replace(numbers=numbers), self.bar_)
        if digest:
            self.batches_[digest] = first or self.n_seen_ + 1, was_labelled or Y is not None
            if len(self.batches_) > _BATCHES_REMEMBERED:
                del self.batches_[next(iter(self.batches_))]
        for stream, met in (self.groups_ or {}).items():
            met |= new.get(stream, set())
        self.watches_, self.n_seen_ = watches, self.n_seen_ + (0 if late else n_rows)
        return self

    def _observed(
        self, X: Any, Y: Any, strata: Any, groups: Any, is_reference: bool = False
    ) -> tuple[dict[str, Summaries], Keys | None, int]:
        """Each stream, numbered from 0; the groups; and a digest, or 0 for a small batch."""
        model, (evidence, proba) = self.model, evidence_of(self.model, X)
        require_same_order(row_index(X), strata=strata, groups=groups)
        strata, groups = (
            read_keys(strata, len(evidence), "strata"),
            read_keys(groups, len(evidence), "groups"),
        )
        if hasattr(model, "calibration_"):  # Strata are taken just where the answers take them.
            model.calibration_.assign(strata, len(evidence))
        streams = {
            _OUTPUT: Summaries(summaries.of_output(proba), proba, strata, np.arange(len(evidence)))
        }
        if Y is not None:
            rows = labelled_rows(model, X, Y, strata, groups)
            if (rows := rows.labelled()).n_rows or is_reference:
                own = proba[known := rows.positions]
                scores = (
                    scores_of(model, evidence.take(known), own, rows) if len(known) else np.empty(0)
                )
                streams[_LABELS] = Summaries(
                    summaries.of_labels(scores, own, rows.Y), rows.Y, rows.strata, known
                )
        return streams, groups, batch_digest(score_digests(proba))

    def _warn_of_training_rows(self, X: Any, Y: Any) -> None:
        seen = self.model.seen_
        reused = seen.unlabelled and seen.unlabelled.reused(
            feature_digests(rows_of(self.model, X)), None
        )
        if reused := reused or (Y is not None and seen.trained_on(labelled_rows(self.model, X, Y))):
            warn(
                f"The reference rows are {reused} that the model's fit was given. It does better "
                "on its training rows, so an alarm may be false. Use held-out rows.",
                GuaranteeWarning,
            )

    def _warn_of_new_strata(self, strata: Keys | None) -> None:
        known = self.watches_[_OUTPUT].ranks.counts
        counts = (
            zip(strata.names, np.bincount(strata.index).tolist(), strict=True) if strata else ()
        )
        new: dict[str | None, int] = {name: n for name, n in counts if name not in known}
        if new:
            warn(
                f"Some rows have no reference rows to compare with: {among(new)}. Only a change "
                "from now on can be seen in those strata.",
                GuaranteeWarning,
            )

    @property
    def alarm_(self) -> int | None:
        require_fitted(self)
        return min(
            (watch.alarm.row for watch in self.watches_.values() if watch.alarm), default=None
        )

    def evidence(self) -> "pd.DataFrame":
        """The evidence of a change over time, at up to 2,000 rows. It rings at 1 / `false_alarm`.

        Returns
        -------
        pandas.DataFrame
            With the columns `stream` ("output" or "labels"), `row` and `evidence`.
        """
        require_fitted(self)
        lines = [
            (stream, int(row), value)
            for stream, watch in self.watches_.items()
            for row, value in dict([*watch.points.tolist(), watch.latest]).items()
            if watch.martingales.n_rows
        ]
        return pd.DataFrame(lines, columns=["stream", "row", "evidence"])

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        alarms = [(w.alarm, stream) for stream, w in self.watches_.items() if w.alarm]
        if not alarms:
            evidence = max(watch.latest[1] for watch in self.watches_.values())
            return (
                f"No alarm after {self.n_seen_:,} new rows. The evidence of a change is "
                f"{evidence:.2g}, and the alarm rings at {self.bar_:g}."
            )
        lines = [f"Alarm at row {self.alarm_:,} of {self.n_seen_:,}: the rows have changed."]
        for alarm, stream in sorted(alarms, key=lambda pair: pair[0].row):
            names, moved = self.model.label_names_, "rose" if alarm.rose else "fell"
            moved = "changed" if alarm.summary == summaries.MIX else moved
            lines.append(f"From about row {alarm.start:,}, {alarm.summary} {moved}.")
            changes = ", ".join(
                f"{names[j]!r} {old:.3f} to {new:.3f}" for j, old, new in alarm.changes
            )
            rate = "true rate" if stream == _LABELS else "mean probability"
            lines += [f"The labels whose {rate} moved most: {changes}."] * bool(changes)
        advice = (
            "The guarantee may no longer hold. Look for a fault in the data. If there is none, "
            "label rows from after the change, calibrate on them, and start the monitor again."
        )
        return "\n".join([*lines, advice])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "groups_")


def batch_digest(rows: Ints) -> int:
    """0 for a batch that could recur by chance. If rows are often alike, their order counts."""
    if len(np.unique(rows[:1000])) >= _FEWEST_ROWS_TO_RECOGNISE:
        return int(rows.sum())
    is_varied = np.count_nonzero(np.diff(rows)) >= 2 * _FEWEST_ROWS_TO_RECOGNISE
    return int(is_varied) * int.from_bytes(hashlib.sha256(rows.tobytes()).digest()[:7])


def _first_of_each_group(
    streams: dict[str, Summaries], groups: Keys | None, met: dict[str, set[int]] | None
) -> tuple[dict[str, Summaries], dict[str, set[int]]]:
    """The rows that open a group which their stream has not met, and those groups."""
    if groups is None or met is None:
        return streams, {}
    digests, kept, new = group_digests(groups)[groups.index], {}, {}
    for stream, own in streams.items():
        firsts = np.sort(np.unique(digests[own.numbers], return_index=True)[1])
        opened = digests[own.numbers[firsts]].tolist()
        kept[stream] = own.take(firsts[np.array([g not in met[stream] for g in opened], bool)])
        new[stream] = set(opened)
    return kept, new
