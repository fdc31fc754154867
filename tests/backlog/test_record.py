"""The record of a backlog, for whoever signs."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import labelsure
from labelsure import Backlog, certify

LABELS = ["cat", "<script>alert(1)</script>", "rows"]
ASKED = {"precision": 0.95, "recall": 0.9, "recalibrator": None, "measure": None}
RNG = np.random.default_rng(0)
SCORES = pd.DataFrame(RNG.beta(0.1, 0.2, (6000, 3)), columns=LABELS)
TRUTH = (RNG.random(SCORES.shape) < SCORES).astype(int)


def finish(job):
    """It gives the rows of each request."""
    requests = []
    while len(rows := job.next(len(SCORES))):
        requests.append(rows.index)
        job.record(TRUTH.loc[rows.index])
    return requests


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def count_after(name, text):
    return int(re.search(re.escape(name) + r" ([\d,]+)", text)[1].replace(",", ""))


def test_a_finished_job_has_its_promise_and_counts(tmp_path):
    job = Backlog(SCORES, **ASKED)
    requests = finish(job)
    table = job.result()
    by_person = table["source"] == "person"
    page = job.to_html(tmp_path / "record.html")
    assert (tmp_path / "record.html").read_text() == page

    text = words(page)
    promise = str(job).splitlines()[1]
    assert promise in text.partition("Signature")[2]
    assert f"saved {1 - by_person.mean():.1%} of the work" in text
    purposes = "to learn from", "at random for the test", "was in doubt"
    counts = [count_after(purpose, text) for purpose in purposes]
    assert sum(counts) == by_person.sum()
    assert counts[0] >= len(requests[0])
    assert counts[2] == pytest.approx(len(requests[-1]), abs=5)
    for label in LABELS:
        tags = table[label]
        assert f"{label} {tags[by_person].sum():,} {tags[~by_person].sum():,} " in text
    assert "No answer was changed" in text
    assert "Approved by" in text

    # The draws stand for the rows that were left to the model.
    wrong, drawn = map(int, re.search(r"missing tag (\d+) of (\d+)", text).groups())
    is_wrong = (table[LABELS] != TRUTH)[~by_person].any(axis=1)
    assert wrong / drawn == pytest.approx(is_wrong.mean(), abs=3 * (0.25 / drawn) ** 0.5)


def test_an_unfinished_job_promises_nothing():
    job = Backlog(SCORES, **ASKED)
    pages = [job.to_html()]
    rows = job.next(50).index
    job.record(TRUTH.loc[rows])
    job.record(TRUTH.loc[rows])
    job.record(1 - TRUTH.loc[rows[:3]])
    pages.append(job.to_html())
    assert "changed their answer for 3 of the 50 rows" in words(pages[1])
    for text in map(words, pages):
        assert "The job is not done" in text
        assert "The aim is that at least 95% of the tags are true" in text
        assert not re.search("confidence|Approved|saved|by the model", text)


@pytest.mark.parametrize("spot_check", [0, 0.2])
def test_a_queue_shows_what_its_spot_checks_found(spot_check, tmp_path):
    policy = certify(SCORES[:3000], TRUTH[:3000], spot_check=spot_check, **ASKED)
    job = Backlog(SCORES[3000:], policy=policy)
    assert "Nothing is promised" in job.to_html()
    finish(job)
    labelsure.save(job, tmp_path / "job")
    text = words(labelsure.load(tmp_path / "job").to_html())
    assert "new rows at large, not this batch" in text
    if not spot_check:
        assert "shows nothing about its errors" in text
        return

    answers = policy.predict(SCORES[3000:])
    tags = answers.loc[answers["selected"] & answers["spot_check"], LABELS]
    truth = TRUTH.loc[tags.index]
    assert count_after("random spot checks", text) == answers["spot_check"].sum()
    assert f"model gave {(tags > truth).sum().sum()} of {tags.sum().sum():,} " in text
    assert f"people gave {(tags < truth).sum().sum()} of {truth.sum().sum():,} " in text
    assert f"missing tag {(tags != truth).any(axis=1).sum()} of {len(tags):,} " in text


def test_users_text_stays_text():
    job = Backlog(SCORES[:15], **ASKED)
    finish(job)
    page = job.to_html(title="</style><img src=x> rows", row_name="<b>scans</b>")
    assert not re.search("<script|<img|<b>", page)
    text = words(page)
    assert "</style><img src=x> rows" in text
    assert "15 of the 15 <b>scans</b>" in text
    assert "Nothing was left to the model" in text
