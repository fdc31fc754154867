"""An alarm for when new rows stop being like the calibration rows."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from labelsure._certify.policy import Policy, estimator_of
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
from labelsure._estimators.unread_columns import later_tables
from labelsure._monitor import wording
from labelsure._monitor.fairness import Fairness, with_doubt
from labelsure._monitor.groups import Grouping, random_row_of_each, table_of_groups
from labelsure._monitor.repeats import GivenRows, batch_digest
from labelsure._monitor.summaries import (
    LABELS,
    OUTPUT,
    Summaries,
    summarise,
    summary_names,
    without_training_rows,
)
from labelsure._monitor.watch import Alarm, Watch
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._runtime.stored import stored
from labelsure._tables.shapes import Bools, Data, Ints, Seed

# A whole batch is recognised long after its rows are forgotten: for eleven years, at one a day.
_BATCHES_REMEMBERED = 4096


class _Batch(NamedTuple):
    """The rows of one call of `update`, and what is known of them from earlier calls."""

    output: Summaries  # With each row's number in the whole stream.
    row_digests: Ints
    is_repeat: Bools
    digest: int
    first_row: int | None  # Where this very batch began, if it was given before.
    had_all_labels: bool


class _WatchMaker(NamedTuple):
    """Makes the watches of one stream, which gets an equal share of the false alarms."""

    stream: str
    n_streams: int
    label_names: tuple[str, ...]
    seed: int

    def watch(self, reference: Summaries) -> Watch:
        summaries = summary_names(self.stream, self.label_names)
        shares = np.divide(summaries.shares, self.n_streams)
        stream_seed = [self.seed, int(self.stream == LABELS)]
        return Watch.of(reference, summaries.names, shares, stream_seed)

    def grouping(self, reference: Summaries) -> Grouping:
        one_per_group = random_row_of_each(reference, self.seed)
        # No more rows than groups, lest the luck of a few large groups pass for a change.
        shuffled = np.random.default_rng(self.seed).permutation(reference.n_rows)
        some_rows = reference.take(shuffled[: reference.n_groups])
        return Grouping(
            self.seed,
            met=table_of_groups(one_per_group.groups, secret=reference.values),
            surely_new=self.watch(one_per_group),
            all_rows=self.watch(some_rows),
        )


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

    # These three are by stream. Without groups, there are no groupings.
    watches_: dict[str, Watch] = attrs.field(init=False)
    given_: dict[str, GivenRows] = attrs.field(init=False)
    groupings_: dict[str, Grouping] = attrs.field(init=False)
    # The evidence at which the alarm rings.
    bar_: float = attrs.field(init=False)
    n_seen_: int = attrs.field(init=False)
    # By a batch's digest: its first row, and whether all its labels were watched.
    batches_: dict[int, tuple[int, bool]] = attrs.field(init=False)
    # Only where the reference has labels.
    fairness_: Fairness = attrs.field(init=False)
    # The model file's digest, for the command line.
    file_: str | None = attrs.field(init=False)

    def fit(
        self,
        X: Data,
        Y: Data = None,
        *,
        strata: Data = None,
        groups: Data = None,
        ignore_columns: Sequence[str] = (),
    ) -> Self:
        """Start afresh from reference rows: the calibration rows, or others like them.

        Parameters
        ----------
        X : n rows
            Rows that the model's `fit` trained on are left out. The model recognises them only
            roughly, so about 40% of the other rows go with them. At least 20 must remain.
        Y : array-like of shape (n, d), optional
            Their labels. Without them, `update` can take none either.
        strata : array-like of shape (n,), optional
            Needed for a model with strata. Each row is then compared with its own stratum.
        groups : array-like of shape (n,), optional
            Needed for a model with groups. A random row of each is then watched.
        ignore_columns : sequence of str
            Columns of data frames that have no bearing on the labels or the scores, beside those
            that the model remembers.
        """
        require_model(estimator_of(self.model), "DriftMonitor")
        alpha = read_level(self.false_alarm, "false_alarm")
        seed = seed_from(self.random_state)
        model = self._model
        if groups is None and model.has_groups:
            raise GuaranteeError(
                "The model has groups, whose rows are alike and so could ring a false alarm: pass "
                "groups= here too."
            )
        X, Y = later_tables(model.schema, X, Y, ignore_columns, [strata, groups])
        streams = summarise(model, X, Y, strata, groups)
        references = without_training_rows(streams, model, X, Y, groups)

        self.watches_ = {}
        self.groupings_ = {}
        for stream, reference in references.items():
            maker = _WatchMaker(stream, len(references), model.label_names, seed)
            if groups is not None:
                self.groupings_[stream] = maker.grouping(reference)
                reference = random_row_of_each(reference, seed)
            self.watches_[stream] = maker.watch(reference)

        if LABELS in references:
            labelled_output = streams[OUTPUT].take(references[LABELS].numbers)
            if groups is not None:
                labelled_output = random_row_of_each(labelled_output, seed)
            maker = _WatchMaker(OUTPUT, len(references), model.label_names, seed)
            self.fairness_ = Fairness.fresh(maker.watch(with_doubt(labelled_output)).ranks)

        row_digests = score_digests(streams[OUTPUT].cells)
        self.given_ = {}
        for stream, rows in streams.items():
            self.given_[stream] = GivenRows(row_digests[rows.numbers], rows.n_rows)
        self.bar_ = 1 / alpha
        self.n_seen_ = 0
        self.batches_ = {}
        self.file_ = None
        return self

    def update(
        self,
        X: Data,
        Y: Data = None,
        *,
        strata: Data = None,
        groups: Data = None,
        ignore_columns: Sequence[str] = (),
        late: bool = False,
    ) -> Self:
        """Watch more rows, in the order in which they came. A bad batch changes nothing.

        Rows that were given before count once, so batches may overlap.

        Parameters
        ----------
        X, Y, strata, groups, ignore_columns
            As in `fit`. Y may be left out for any batch.
        late : bool, default=False
            These rows were given before, and only their labels are new. Without this, they are
            recognised if many come back together. Rows that were never given are watched as new.
        """
        require_fitted(self)
        self._check_arguments(Y, groups, late)
        X, Y = later_tables(self._model.schema, X, Y, ignore_columns, [strata, groups])
        streams = summarise(self._model, X, Y, strata, groups)
        self._check_strata(streams[OUTPUT].strata)
        batch = self._recognise(streams[OUTPUT], late)

        # A copy takes the changes, so that an error or a raised warning leaves nothing half done.
        draft = copy.copy(self)
        draft.watches_ = dict(self.watches_)
        draft.given_ = dict(self.given_)
        draft.groupings_ = dict(self.groupings_)
        draft._take_in(batch, streams.get(LABELS))
        self.__dict__ = draft.__dict__
        return self

    def _check_arguments(self, Y: Data, groups: Data, late: bool) -> None:
        if Y is not None and LABELS not in self.watches_:
            raise ValueError(
                "The reference rows had no labels. To watch labels, pass Y to fit too."
            )
        if late and Y is None:
            raise ValueError("late=True is for the labels of rows that were given before: pass Y.")
        has_groups = groups is not None
        if has_groups != bool(self.groupings_):
            raise ValueError("Pass groups= to both fit and update, or to neither.")

    def _check_strata(self, strata: Keys | None) -> None:
        if not strata:
            return
        known_strata = self.watches_[OUTPUT].ranks.counts
        sizes = np.bincount(strata.index).tolist()
        new_strata: dict[str | None, int] = {}
        for name, size in zip(strata.names, sizes, strict=True):
            if name not in known_strata:
                new_strata[name] = size
        if new_strata:
            wording.warn_of_new_strata(new_strata)

    def _recognise(self, output: Summaries, late: bool) -> _Batch:
        """Find the rows that were given before, and number the others."""
        row_digests = score_digests(output.cells)
        digest = batch_digest(row_digests)
        first_row, had_all_labels = self.batches_.get(digest, (None, False))
        if first_row is None:
            is_repeat = self._repeats_in(row_digests, late)
        else:
            is_repeat = np.ones(output.n_rows, dtype=bool)

        # A repeated row takes the number of the last new row before it.
        numbers = self.n_seen_ + np.cumsum(~is_repeat, dtype=np.int64)
        output = output.numbered(numbers)
        return _Batch(output, row_digests, is_repeat, digest, first_row, had_all_labels)

    def _repeats_in(self, row_digests: Ints, late: bool) -> Bools:
        given = self.given_[OUTPUT]
        is_repeat = given.repeats_in(row_digests, is_late=late and self.n_seen_ > 0)
        if is_repeat.all() or not late:
            return is_repeat
        n_unknown = int(np.sum(~is_repeat))
        wording.warn_of_unknown_late_rows(n_unknown, len(is_repeat), given.has_forgotten)
        # Late rows that may have been forgotten are taken at the user's word.
        return is_repeat | given.has_forgotten

    def _take_in(self, batch: _Batch, labels: Summaries | None) -> None:
        """Watch what is new in a batch, and remember it."""
        self.given_[OUTPUT] = self.given_[OUTPUT].after(batch.row_digests, batch.is_repeat)
        self._watch(OUTPUT, batch.output.without(batch.is_repeat))
        has_news = not batch.is_repeat.all()
        has_all_labels = batch.had_all_labels

        if labels is not None:
            digests = batch.row_digests[labels.numbers]
            is_old_row = batch.is_repeat[labels.numbers]
            is_old_label = self.given_[LABELS].repeats_in(digests) & is_old_row
            is_old_label |= batch.had_all_labels
            has_news |= not is_old_label.all()

            is_whole_batch = labels.n_rows == batch.output.n_rows
            if self._watch_labels(batch, labels.without(is_old_label), is_whole_batch):
                self.given_[LABELS] = self.given_[LABELS].after(digests, is_old_label)
                has_all_labels |= is_whole_batch

        if not has_news:
            wording.warn_of_repeated_batch(batch.first_row)
        self._remember(batch, has_all_labels)
        self.n_seen_ = int(batch.output.numbers[-1])

    def _watch_labels(self, batch: _Batch, labels: Summaries, is_whole_batch: bool) -> bool:
        """Watch the new labels of a batch, and say whether they counted."""
        positions = labels.numbers
        labels = labels.numbered(batch.output.numbers[positions])

        # Someone chose which rows to label if they are part of this batch, or of earlier ones.
        is_from_other_batches = batch.first_row is None and batch.is_repeat[positions].any()
        if is_whole_batch and not is_from_other_batches:
            return self._watch(LABELS, labels)
        return self._watch(LABELS, labels, chosen_output=batch.output.take(positions))

    def _watch(self, stream: str, rows: Summaries, chosen_output: Summaries | None = None) -> bool:
        """Test more rows of a stream, and say whether they counted.

        Labels that come with their rows' `chosen_output` count only if that is a fair sample.
        """
        if not rows.n_rows:
            return False

        before = self.watches_[stream]
        grouping = self.groupings_.get(stream)
        if grouping is None:
            after = before.after(rows, self.bar_)
            would_ring = after.alarm != before.alarm
        else:
            after = before.after(grouping.sample(rows), self.bar_)
            deciding_before = grouping.deciding(before)
            grouping = grouping.after(rows, before, after, self.bar_)
            would_ring = after.alarm != before.alarm
            would_ring |= grouping.deciding(after).alarm != deciding_before.alarm

        if chosen_output is not None and not self._test_fairness(chosen_output, would_ring):
            wording.warn_of_unfair_labels()
            return False

        self.watches_[stream] = after
        if grouping is not None:
            self.groupings_[stream] = grouping
        return True

    def _test_fairness(self, chosen_output: Summaries, would_ring: bool) -> bool:
        # Once the output has changed, even a fair sample is unlike the reference.
        if OUTPUT in self._alarms():
            return True
        if self.groupings_:
            chosen_output = self.groupings_[LABELS].sample(chosen_output)
        self.fairness_, is_fair = self.fairness_.after(chosen_output, would_ring)
        return is_fair

    def _remember(self, batch: _Batch, has_all_labels: bool) -> None:
        if not batch.digest:
            return
        first_row = batch.first_row
        if first_row is None:
            first_row = self.n_seen_ + 1
        self.batches_[batch.digest] = (first_row, has_all_labels)
        if len(self.batches_) > _BATCHES_REMEMBERED:
            oldest = next(iter(self.batches_))
            del self.batches_[oldest]

    @property
    def _model(self) -> Calibrated:
        return calibrated(estimator_of(self.model)).for_any_scores

    def _alarms(self) -> dict[str, Alarm]:
        watches = deciding_watches(self)
        return {stream: watch.alarm for stream, watch in watches.items() if watch.alarm}

    @property
    def alarm_(self) -> int | None:
        require_fitted(self)
        return min((alarm.row for alarm in self._alarms().values()), default=None)

    def evidence(self) -> "pd.DataFrame":
        """The evidence of a change over time, at up to 2,000 rows. It rings at 1 / `false_alarm`.

        Returns
        -------
        pandas.DataFrame
            With the columns `stream` ("output" or "labels"), `row` and `evidence`.
        """
        require_fitted(self)
        records = []
        for stream, watch in deciding_watches(self).items():
            for row, evidence in watch.evidence_by_row().items():
                records.append((stream, row, evidence))
        return pd.DataFrame(records, columns=["stream", "row", "evidence"])

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        alarms = self._alarms()
        if alarms:
            return wording.alarm_report(alarms, self.n_seen_, self._model.label_names)
        return wording.quiet_report(deciding_watches(self), self.n_seen_, self.bar_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "file_")


def deciding_watches(monitor: DriftMonitor) -> dict[str, Watch]:
    """For each stream, the watch whose alarm is the monitor's."""
    watches = dict(monitor.watches_)
    for stream, grouping in monitor.groupings_.items():
        watches[stream] = grouping.deciding(watches[stream])
    return watches
