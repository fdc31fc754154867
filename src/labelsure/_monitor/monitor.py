"""An alarm for when new rows stop being like the calibration rows."""

import copy
from typing import Self

import attrs
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from labelsure._calibration.result import among
from labelsure._certify.policy import Policy, model_in
from labelsure._data.fingerprints import score_digests
from labelsure._data.keys import Keys
from labelsure._data.numbers import read_level
from labelsure._estimators.base import (
    CalibratedEstimator,
    calibrated,
    require_fitted,
    require_model,
    seed_from,
)
from labelsure._estimators.calibrated import Calibrated
from labelsure._monitor.groups import Grouping, one_of_each, table_of
from labelsure._monitor.observing import LABELS, MIX, OUTPUT, names_of, reference_of, streams_of
from labelsure._monitor.screening import Fairness, Given, RepeatWarning, batch_digest, with_doubt
from labelsure._monitor.watch import Summaries, Watch
from labelsure._plugins.exceptions import GuaranteeError, GuaranteeWarning
from labelsure._runtime.stored import stored
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Bools, Data, Ints, Seed

_BATCHES_REMEMBERED = 4096


@stored(
    "monitor",
    "watches_",
    "bar_",
    "n_seen_",
    "batches_",
    "given_",
    "groupings_",
    "fairness_",
    "file_",
)
@attrs.define(slots=False, eq=False, repr=False)
class DriftMonitor(BaseEstimator):
    """Watches a stream of rows, with labels or without, and rings when they have changed.

    On rows that are exchangeable with the reference rows, the chance that it ever rings is at most
    `false_alarm`, however long it runs. Print it to see when it rang, what moved and what to do.

    Parameters
    ----------
    model : labelsure estimator or Policy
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
        The number of new rows seen. A row that is given again counts once.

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

    model: CalibratedEstimator | Policy
    false_alarm: float = 0.01
    random_state: Seed = attrs.field(default=0, kw_only=True)

    watches_: dict[str, Watch] = attrs.field(init=False)
    bar_: float = attrs.field(init=False)
    n_seen_: int = attrs.field(init=False)
    batches_: dict[int, tuple[int, bool]] = attrs.field(init=False)  # First row, and if labelled.
    given_: dict[str, Given] = attrs.field(init=False)
    groupings_: dict[str, Grouping] = attrs.field(init=False)
    fairness_: Fairness = attrs.field(init=False)
    file_: str | None = attrs.field(init=False)  # The model file's digest, for the command line.

    def fit(self, X: Data, Y: Data = None, *, strata: Data = None, groups: Data = None) -> Self:
        """Start afresh from reference rows: the calibration rows, or others like them.

        Parameters
        ----------
        X : n rows
            Rows that the model's `fit` trained on are left out, and with them two in five of the
            others. At least 20 must remain.
        Y : array-like of shape (n, d), optional
            Their labels. Without them, `update` can take none either.
        strata : array-like of shape (n,), optional
            Needed for a model with strata. Each row is then compared with its own stratum.
        groups : array-like of shape (n,), optional
            Needed for a model with groups. A random row of each is then watched.
        """
        require_model(model_in(self.model), "DriftMonitor")
        bar, seed = 1 / read_level(self.false_alarm, "false_alarm"), seed_from(self.random_state)
        if groups is None and self._model.has_groups:
            raise GuaranteeError(
                "The model has groups, whose rows are alike and so could ring a false alarm: pass "
                "groups= here too."
            )
        given = streams_of(self._model, X, Y, strata, groups)
        streams = reference_of(self._model, X, Y, groups, given)

        def watch(stream: str, rows: Summaries) -> Watch:
            names, shares = names_of(stream, self._model.label_names)
            own_seed = [seed, int(stream == LABELS)]
            return Watch.of(rows, names, np.divide(shares, len(streams)), own_seed)

        self.watches_, self.groupings_ = {}, {}
        for stream, rows in streams.items():
            output = given[OUTPUT].take(rows.numbers)
            if groups is not None:
                # No more rows than groups, lest the luck of a few large groups pass for a change.
                some = np.random.default_rng(seed).permutation(len(rows.groups))
                all_rows = watch(stream, rows.take(some[: len(np.unique(rows.groups))]))
                rows, output = one_of_each(rows, seed), one_of_each(output, seed)
                met = table_of(rows.groups, secret=streams[stream].values)
                self.groupings_[stream] = Grouping(seed, met, watch(stream, rows), all_rows)
            self.watches_[stream] = watch(stream, rows)
            if stream == LABELS:
                ranks = watch(OUTPUT, with_doubt(output)).ranks
                self.fairness_ = Fairness(ranks, np.empty((0, len(ranks.edges))))
        digests = score_digests(given[OUTPUT].cells)
        self.given_ = {
            name: Given(digests[own.numbers], len(own.numbers)) for name, own in given.items()
        }
        self.bar_, self.n_seen_, self.batches_, self.file_ = bar, 0, {}, None
        return self

    def update(
        self,
        X: Data,
        Y: Data = None,
        *,
        strata: Data = None,
        groups: Data = None,
        late: bool = False,
    ) -> Self:
        """Watch more rows, in the order in which they came. A bad batch changes nothing.

        Rows that were given before count once, so batches may overlap.

        Parameters
        ----------
        X, Y, strata, groups
            As in `fit`. Y may be left out for any batch.
        late : bool, default=False
            These rows were given before, and only their labels are new. Without this, they are
            recognised if many come back together. Rows that were never given are watched as new.
        """
        require_fitted(self)
        if Y is not None and LABELS not in self.watches_:
            raise ValueError(
                "The reference rows had no labels. To watch labels, pass Y to fit too."
            )
        if late and Y is None:
            raise ValueError("late=True is for the labels of rows that were given before: pass Y.")
        if (groups is None) == bool(self.groupings_):
            raise ValueError("Pass groups= to both fit and update, or to neither.")
        streams = streams_of(self._model, X, Y, strata, groups)
        if named := streams[OUTPUT].strata:
            self._warn_of_new_strata(named)
        digests = score_digests(streams[OUTPUT].cells)
        first, was_labelled = self.batches_.get(batch := batch_digest(digests), (0, False))
        # Changed aside, so that an error or a warning that is raised leaves nothing half done.
        state = copy.copy(self)
        state.watches_, state.given_ = dict(self.watches_), dict(self.given_)
        state.groupings_ = dict(self.groupings_)
        is_old = np.ones(len(digests), dtype=bool) if first else self._given_before(digests, late)
        numbers = self.n_seen_ + np.cumsum(~is_old, dtype=np.int64)
        output = streams[OUTPUT]._replace(numbers=numbers)
        state.given_[OUTPUT] = self.given_[OUTPUT].after(digests, is_old)
        state._watch(OUTPUT, output.take(np.flatnonzero(~is_old)))
        has_news, has_all_labels = not is_old.all(), False
        if labels := streams.get(LABELS):
            own, was_seen = digests[labels.numbers], is_old[labels.numbers]
            repeats = (state.given_[LABELS].holds(own) & was_seen) | was_labelled
            labels = labels.take(np.flatnonzero(~repeats))
            known, has_news = labels.numbers, has_news or not repeats.all()
            is_sample = len(own) < len(digests) or (is_old[known].any() and not first)
            labels = labels._replace(numbers=numbers[known])
            if state._watch(LABELS, labels, output.take(known) if is_sample else None):
                has_all_labels = len(own) == len(digests)
                state.given_[LABELS] = self.given_[LABELS].after(own, repeats)
        if not has_news:
            since = f", from row {first:,}" if first else ""
            warn(f"These rows were given before{since}. They do not count again.", RepeatWarning)
        if batch:
            self.batches_[batch] = first or self.n_seen_ + 1, was_labelled or has_all_labels
            if len(self.batches_) > _BATCHES_REMEMBERED:
                del self.batches_[next(iter(self.batches_))]
        self.__dict__ = state.__dict__ | {"n_seen_": int(numbers[-1])}
        return self

    def _given_before(self, digests: Ints, late: bool) -> Bools:
        given = self.given_[OUTPUT]
        is_old = given.holds(digests, is_late=late and self.n_seen_ > 0)
        if is_old.all() or not late:
            return is_old
        has_forgotten = len(given.digests) < given.n_rows
        warn(
            f"{np.sum(~is_old):,} of these {len(is_old):,} late rows "
            + (
                "are not among those that the monitor still remembers, so only their labels are "
                "watched. If they are new, do not give them as late."
                if has_forgotten
                else "were never given before, so they are watched as new rows."
            ),
            GuaranteeWarning,
        )
        return is_old | has_forgotten

    def _watch(self, stream: str, rows: Summaries, output: Summaries | None = None) -> bool:
        """Say if the rows were watched. Labels that come with their `output` must prove fair."""
        if not len(rows.numbers):
            return False
        watch, grouping = self.watches_[stream], self.groupings_.get(stream)
        after = watch.after(grouping.sample(rows) if grouping else rows, self.bar_)
        would_ring = after.alarm != watch.alarm
        if grouping:
            output, rung = output and grouping.sample(output), grouping.deciding(watch).alarm
            grouping = grouping.after(rows, watch, after, self.bar_)
            would_ring |= grouping.deciding(after).alarm != rung
        if output and len(output.numbers) and not deciding_watches(self)[OUTPUT].alarm:
            self.fairness_, is_fair = self.fairness_.after(output, would_ring)
            if not is_fair:
                warn(
                    "The rows with labels are no fair sample: the model's output on them is "
                    "unusual, as when only the rows that were reviewed get labels. These labels "
                    "are not watched. Label a random share of all rows instead.",
                    GuaranteeWarning,
                )
                return False
        self.watches_[stream] = after
        if grouping:
            self.groupings_[stream] = grouping
        return True

    def _warn_of_new_strata(self, strata: Keys) -> None:
        known = self.watches_[OUTPUT].ranks.counts
        counts = zip(strata.names, np.bincount(strata.index).tolist(), strict=True)
        new: dict[str | None, int] = {name: n for name, n in counts if name not in known}
        if new:
            warn(
                f"Some rows have no reference rows to compare with: {among(new)}. Only a change "
                "from now on can be seen in those strata.",
                GuaranteeWarning,
            )

    @property
    def _model(self) -> Calibrated:
        return calibrated(model_in(self.model)).for_any_scores

    @property
    def alarm_(self) -> int | None:
        require_fitted(self)
        watches = deciding_watches(self).values()
        return min((watch.alarm.row for watch in watches if watch.alarm), default=None)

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
            for stream, watch in deciding_watches(self).items()
            for row, value in dict([*watch.points.tolist(), watch.latest]).items()
            if watch.martingales.n_rows
        ]
        return pd.DataFrame(lines, columns=["stream", "row", "evidence"])

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        watches = deciding_watches(self)
        alarms = [(w.alarm, stream) for stream, w in watches.items() if w.alarm]
        if not alarms:
            evidence = max(watch.latest[1] for watch in watches.values())
            return (
                f"No alarm after {self.n_seen_:,} new rows. The evidence of a change is "
                f"{evidence:.2g}, and the alarm rings at {self.bar_:g}."
            )
        lines = [f"Alarm at row {self.alarm_:,} of {self.n_seen_:,}: the rows have changed."]
        for alarm, stream in sorted(alarms, key=lambda pair: pair[0].row):
            names, moved = self._model.label_names, "rose" if alarm.rose else "fell"
            moved = "changed" if alarm.summary == MIX else moved
            lines.append(f"From about row {alarm.start:,}, {alarm.summary} {moved}.")
            changes = ", ".join(
                f"{names[j]!r} {old:.3f} to {new:.3f}" for j, old, new in alarm.changes
            )
            rate = "true rate" if stream == LABELS else "mean probability"
            lines += [f"The labels whose {rate} moved most: {changes}."] * bool(changes)
        advice = (
            "The guarantee may no longer hold. Look for a fault in the data. If there is none, "
            "label rows from after the change, calibrate on them, and start the monitor again."
        )
        return "\n".join([*lines, advice])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "file_")


def deciding_watches(monitor: DriftMonitor) -> dict[str, Watch]:
    """For each stream, the watch whose alarm is the monitor's."""
    groupings = monitor.groupings_
    return {
        stream: groupings[stream].deciding(watch) if groupings else watch
        for stream, watch in monitor.watches_.items()
    }
