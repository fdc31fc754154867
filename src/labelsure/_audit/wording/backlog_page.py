"""A backlog's record as a page: the values that `templates/backlog.html` prints."""

import datetime
import os
from typing import NamedTuple

import numpy as np

from labelsure._audit.wording.account import RowName
from labelsure._audit.wording.rendering import GOOD, UNSURE, template, write_page
from labelsure._certify.backlog.tally import Tally
from labelsure._estimators.wording import percents

_USUAL_TITLE = "Record of a tagging job"
# A job with thousands of labels would otherwise fill a hundred pages.
_MOST_LABELS = 200

_NO_PROMISE = "Nothing is promised until the job is done."
_METHOD = (
    "People first tag some rows, from which the job learns how far to trust the model, and then "
    "the model's tags for all other rows are frozen. People next tag rows drawn at random, which "
    "test how many of the most doubtful rows must go to a person for the table to meet its "
    "targets. People tag those too, and the others keep the model's tags."
)
_METHOD_IN_SERVICE = (
    "The policy was made and tested beforehand, on other rows that people had tagged. Here it sent "
    "the rows that it doubted to people, along with any that it drew at random as spot checks. "
    "The others keep the model's tags."
)


class Share(NamedTuple):
    """A line of a table: a `part` of a `total`."""

    name: str
    part: int
    total: int

    @property
    def percent(self) -> str:
        if self.total == 0:
            return "none"
        return f"{self.part / self.total:.1%}"


class LabelRow(NamedTuple):
    name: str
    by_people: int
    by_model: int


def write_record(
    tally: Tally,
    path: str | os.PathLike[str] | None,
    title: str | None,
    row_name: str | None,
) -> str:
    name = RowName(row_name or "rows")
    return write_page(lambda: _page(tally, title or _USUAL_TITLE, name), path)


def _page(tally: Tally, title: str, name: RowName) -> str:
    return template("backlog.html").render(
        is_whole=True,
        title=title,
        date=datetime.date.today().isoformat(),
        headline="The job is done." if tally.is_done else "The job is not done.",
        tone=GOOD if tally.is_done else UNSURE,
        say=name.put_in,
        tally=tally,
        work=_work(tally),
        promise=tally.promise or _NO_PROMISE,
        scope=_scope(tally),
        sources=_sources(tally),
        errors=_errors(tally),
        labels=_label_rows(tally),
        method=_METHOD_IN_SERVICE if tally.is_in_service else _METHOD,
    )


def _work(tally: Tally) -> str:
    if not tally.is_done:
        return tally.status
    return (
        f"People tagged {tally.n_tagged:,} of the {tally.n_rows:,} rows, and the model the other "
        f"{tally.n_untagged:,}. That saved {tally.n_untagged / tally.n_rows:.1%} of the work of "
        "tagging them all by hand."
    )


def _scope(tally: Tally) -> list[str]:
    """What the promise covers or, before there is one, what the job is working toward."""
    if tally.is_done and tally.n_untagged == 0:
        return ["Nobody checked the people's tags, so any mistakes of theirs are in the table."]
    if tally.confidence is None:
        if not tally.is_done:
            return ["The policy's promise counts on people tagging all the rows in its queue."]
        return [
            "It holds while new rows come from the same source as those that tested the policy.",
            "One batch may do better or worse by chance. An audit can test the promise.",
        ]

    if not tally.is_done:
        return [f"The aim is that {aim}." for aim in tally.aims[:_MOST_LABELS]]
    return [
        f"It is about these {tally.n_rows:,} rows together, with the people's tags among them. It "
        "says nothing of any single one, of a subgroup, or of other rows.",
        f"The confidence is about the luck of the random draws: at most "
        f"{percents(1 - tally.confidence)} of such jobs end with a table that misses a "
        "target.",
        "The people's tags count as right, so their own mistakes are not covered.",
    ]


def _sources(tally: Tally) -> list[Share]:
    counts = {}
    if tally.is_in_service:
        counts["People, as random spot checks"] = tally.n_drawn
    else:
        counts["People, for the job to learn from"] = tally.n_to_learn
        counts["People, drawn at random for the test"] = tally.n_drawn
    counts["People, because the model was in doubt"] = tally.n_doubtful
    counts["The model" if tally.is_done else "No person so far"] = tally.n_untagged
    return [Share(source, count, tally.n_rows) for source, count in counts.items()]


def _errors(tally: Tally) -> list[Share]:
    errors = tally.drawn_errors
    return [
        Share(
            "Wrong tags, of those that the model gave", errors.n_wrong_tags, errors.n_applied_tags
        ),
        Share("Missing tags, of those that people gave", errors.n_missing_tags, errors.n_true_tags),
        Share("Wrong rows, with any wrong or missing tag", errors.n_wrong_rows, errors.n_rows),
    ]


def _label_rows(tally: Tally) -> list[LabelRow]:
    """The commonest labels first."""
    n_tags = tally.tags_by_people
    if tally.is_done:
        n_tags = n_tags + tally.tags_by_model
    commonest = np.argsort(-n_tags, kind="stable")[:_MOST_LABELS]
    return [
        LabelRow(tally.labels[j], tally.tags_by_people.item(j), tally.tags_by_model.item(j))
        for j in commonest.tolist()
    ]
