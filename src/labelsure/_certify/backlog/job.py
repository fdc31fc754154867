"""The public face of a backlog."""

import os
import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from labelsure._certify.arguments import read_requirements
from labelsure._certify.backlog import sentences
from labelsure._certify.backlog.answers import Answers
from labelsure._certify.backlog.pile import Pile
from labelsure._certify.backlog.service import queue_of
from labelsure._certify.backlog.stages import InService, Learning, Stage
from labelsure._certify.backlog.suggestions import Settings
from labelsure._certify.backlog.tally import Tally
from labelsure._certify.candidates import ScorerWishes
from labelsure._certify.policy import Policy
from labelsure._data.finished_table import MODEL, PERSON
from labelsure._data.numbers import read_count
from labelsure._data.seeds import content_seed
from labelsure._data.splits import AUTO
from labelsure._estimators.base import seed_from
from labelsure._estimators.table_form import unused_name
from labelsure._plugins.exceptions import GuaranteeError
from labelsure._plugins.kinds import PRECOMPUTED
from labelsure._runtime.options import option
from labelsure._runtime.progress import progress
from labelsure._runtime.stored import stored
from labelsure._tables.cells import may_be_dense
from labelsure._tables.shapes import Component, Data, Ints, Levels, Seed

_USUAL_CONFIDENCE = 0.9
# Threads take turns, so that two answers at once both count. A job's own lock could not be copied.
_TURN = threading.RLock()


@stored("backlog", "pile_", "answers_", "stage_")
@attrs.define(init=False, slots=False, eq=False, repr=False)
class Backlog:
    """Tags a fixed set of rows, with the least work by people.

    With probability `confidence`, the finished table of these very rows meets all the targets,
    against what the people would have said. People's tags count as part of the table. It assumes
    nothing about where the rows come from, and no target is refused: at worst people tag every row.
    A recall counts a row's lost tags up to a number that the printed job states.

    Parameters
    ----------
    X : array-like of shape (n, d), or Evidence
        Your model's scores, in any form that `certify` takes. A data frame's index identifies the
        rows.
    precision : float, optional
        Of all tags in the finished table, at least this share is true.
    recall : float, optional
        Of all true tags, at least this share is in the finished table.
    accuracy : float, optional
        At least this share of its rows has at most `tolerance` wrong labels.
    label_recall, label_precision : dict, sequence or float, optional
        The same for single labels: by name for some, or for each label.
    tolerance : int, default=0
    confidence : float, default=0.9
    recalibrator, measure, label_space
        As in `TriageClassifier`.
    label_names : sequence of str, optional
        By default the names of X's columns, without a word such as "p_" that all of them share.
    train_on : tuple (X, Y), optional
        Labelled rows of any origin, which help to teach the scorer.
    show : data frame, optional
        Columns that `next` gives beside each row, as text, for the people to read.
    random_state : int, Generator or None, default=0
        Together with the scores, it seeds the random draws.
    policy : Policy, optional
        In place of the requirements and the scorer. People then tag the rows that this policy sends
        to review, and its spot checks, and the promise is the policy's.
    strata, groups : array-like of shape (n,), optional
        Only with a `policy`, as in its `predict`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> scores = pd.DataFrame(rng.beta(0.1, 0.2, (5000, 2)), columns=["cat", "dog"])
    >>> truth = rng.random(scores.shape) < scores
    >>> job = Backlog(scores, precision=0.95, recall=0.95)
    >>> while len(rows := job.next(200)):
    ...     job.record(truth.loc[rows.index])
    >>> table = job.result()
    >>> bool((table["source"] == "person").mean() < 0.5)
    True
    """

    pile_: Pile = attrs.field(init=False)
    answers_: Answers = attrs.field(init=False)
    stage_: Stage = attrs.field(init=False)

    def __init__(
        self,
        X: Data,
        *,
        precision: float | None = None,
        recall: float | None = None,
        accuracy: float | None = None,
        label_recall: Levels | None = None,
        label_precision: Levels | None = None,
        tolerance: int = 0,
        confidence: float = _USUAL_CONFIDENCE,
        recalibrator: Component = AUTO,
        measure: Component = AUTO,
        label_space: Component = None,
        label_names: Sequence[str] | None = None,
        train_on: tuple[Data, Data] | None = None,
        show: Data = None,
        random_state: Seed = 0,
        policy: Policy | None = None,
        strata: Data = None,
        groups: Data = None,
    ) -> None:
        targets: dict[str, Any] = {
            "precision": precision,
            "recall": recall,
            "accuracy": accuracy,
            "label_recall": label_recall,
            "label_precision": label_precision,
        }
        wishes = ScorerWishes.read(PRECOMPUTED, recalibrator, measure, label_space)
        if policy is not None:
            _refuse_beside_policy(
                **targets,
                tolerance=tolerance or None,
                confidence=None if confidence == _USUAL_CONFIDENCE else confidence,
                recalibrator=wishes.recalibrators or None,
                measure=wishes.measures or None,
                label_space=label_space,
                label_names=label_names,
                train_on=train_on,
            )
            self.pile_, self.stage_ = queue_of(policy, X, strata, groups, show)
        else:
            _require_targets_alone(targets, strata, groups)
            self.pile_ = Pile.of_scores(X, label_names, wishes.parts, show)
            requirements = read_requirements(
                self.pile_.labels,
                **targets,
                tolerance=tolerance,
                confidence=confidence,
                max_loss=None,
                review=None,
                unit="rows",
            )
            wishes.verify(requirements)
            examples = None if train_on is None else self.pile_.examples(train_on, wishes.parts)
            seed = seed_from(random_state) ^ content_seed(self.pile_.scores) % 2**31
            self.stage_ = Learning.first(Settings(requirements, wishes, examples, seed), self.pile_)
        self.answers_ = Answers.none(len(self.pile_.labels))

    @property
    def label_names(self) -> tuple[str, ...]:
        """The labels that people choose from."""
        return self.pile_.labels

    def next(self, n: int = 200) -> pd.DataFrame:
        """At most n rows for people to tag. They stay the same until they are recorded.

        Returns
        -------
        pandas.DataFrame
            Indexed as X is, or by position. It has the columns of `show`, the suggested `tags`, and
            the tags that are `unsure`, both as lists. It is empty only when the job is done.
        """
        n = read_count(n, "n")
        with _TURN:
            rows = self._pending_rows()[:n]
            suggestions = self.stage_.suggestions
        shown = self.pile_.shown
        columns: dict[str, Any] = {name: column[rows] for name, column in shown.items()}
        columns["tags"] = self._named(suggestions.tags[rows])
        columns["unsure"] = self._named(suggestions.unsure[rows])
        return pd.DataFrame(columns, self.pile_.index[rows], dtype=object)

    def record(self, Y: Data) -> None:
        """Take people's tags for rows that `next` gave: any of them, in any order, or again.

        Parameters
        ----------
        Y : data frame or series
            With the index of those rows, and either a column of 0 and 1 for each label, or a list
            of tags for each row. A row with no known label is asked for again. A changed answer
            replaces the old one in the table, and the test counts the worse of the two.

        Raises
        ------
        ValueError
            For an unknown tag, or a row that was not asked for. Nothing is then recorded.
        """
        with _TURN:
            rows, tags = self.stage_.read(Y, self.pile_, self.answers_)
            if len(self.stage_.rows) == 0:
                # A finished job counts as done again only once it has tested these answers.
                self.stage_ = attrs.evolve(self.stage_, rows=rows)
            self.answers_ = self.answers_.added(rows, tags)
            if self.answers_.has(self.stage_.rows).all():
                self._advance()

    def tagged(self) -> pd.DataFrame:
        """People's tags so far, with a column of 0 and 1 for each label.

        Most of these rows were chosen by their doubt, so elsewhere they suit only `train_on`.
        """
        answers = self.answers_
        rows = answers.answered_rows
        table = _as_frame(answers.of(rows), self.pile_.index[rows], self.label_names)
        # It keeps the table from being taken for a random sample.
        table[unused_name("source", self.label_names)] = PERSON
        return table

    def result(self) -> pd.DataFrame:
        """The finished table.

        Returns
        -------
        pandas.DataFrame
            Every row of X, with a column of 0 and 1 for each label, and its `source`: "person" or
            "model". With a policy, `spot_check` too.

        Raises
        ------
        GuaranteeError
            If the job is not done, since the promise does not hold before then.
        """
        with _TURN:
            if len(self._pending_rows()):
                raise GuaranteeError(f"The job is not done, so it has no result yet. {self}")
            answers, stage = self.answers_, self.stage_

        labels = self.label_names
        tagged_rows = answers.answered_rows
        line_of_row = np.arange(self.pile_.n_rows)
        line_of_row[tagged_rows] = self.pile_.n_rows + np.arange(len(tagged_rows))
        both = sparse.vstack([stage.suggestions.tags, answers.of(tagged_rows)], format="csr")
        table = _as_frame(both[line_of_row], self.pile_.index, labels)

        is_by_person = line_of_row >= self.pile_.n_rows
        table[unused_name("source", labels)] = np.where(is_by_person, PERSON, MODEL)
        if isinstance(stage, InService):
            table[unused_name("spot_check", labels)] = stage.spot_checks
        return table

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        row_name: str | None = None,
    ) -> str:
        """Write the record for whoever signs as one self-contained page, and return its text.

        Parameters
        ----------
        path : path-like, optional
            The file to write.
        title : str, optional
            The heading, such as the name of the data.
        row_name : str, optional
            What the page calls the rows, in the plural, such as "tickets".
        """
        from labelsure._audit.wording.backlog_page import write_record

        with _TURN:
            n_pending = len(self._pending_rows())
            tally = Tally.of(self.pile_, self.answers_, self.stage_, n_pending)
        return write_record(tally, path, title, row_name)

    def __str__(self) -> str:
        with _TURN:
            n_pending = len(self._pending_rows())
            n_tagged = len(self.answers_.answered_rows)
            return sentences.status(self.stage_, self.pile_.n_rows, n_tagged, n_pending)

    def __repr__(self) -> str:
        n_tagged = len(self.answers_.answered_rows)
        return f"<Backlog: {self.pile_.n_rows:,} rows, {n_tagged:,} tagged by people>"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """None, since a job cannot be started anew without its rows. `save` asks for them."""
        return {}

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _pending_rows(self) -> Ints:
        # A record that was interrupted while it learnt has kept its answers, but not moved on.
        if len(self.stage_.rows) and self.answers_.has(self.stage_.rows).all():
            self._advance()
        return self.stage_.waiting_rows(self.answers_)

    def _advance(self) -> None:
        with progress():
            self.stage_ = self.stage_.following(self.pile_, self.answers_)
        if not isinstance(self.stage_, Learning):
            self.pile_ = self.pile_.without_scores()

    def _named(self, cells: sparse.csr_array) -> list[list[str]]:
        names = np.array(self.label_names, dtype=object)[cells.sorted_indices().indices]
        return [names[start:stop].tolist() for start, stop in pairwise(cells.indptr)]


def _as_frame(tags: sparse.csr_array, index: pd.Index, labels: Sequence[str]) -> pd.DataFrame:
    if may_be_dense(tags):
        return pd.DataFrame(tags.toarray().astype(np.int64), index, list(labels))
    frame = pd.DataFrame.sparse.from_spmatrix(tags, index, list(labels))
    return frame.astype(pd.SparseDtype(tags.dtype, 0))


def _refuse_beside_policy(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"A policy has its own requirements and scorer, so leave {option(name)} out."
            )


def _require_targets_alone(targets: dict[str, Any], strata: Data, groups: Data) -> None:
    if all(target is None for target in targets.values()):
        raise ValueError(
            f"Say what the finished table must meet: {option('precision')}, {option('recall')} or "
            f"{option('accuracy')}, as in {option('precision', 0.95)} with {option('recall', 0.9)}."
        )
    if strata is not None or groups is not None:
        raise ValueError(
            f"{option('strata')} and {option('groups')} go only with a policy. A backlog's own "
            "promise is about all its rows together, and holds whatever groups they form."
        )
