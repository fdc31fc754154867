"""A backlog as its user drives it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

from labelsure import Backlog, Evidence, GuaranteeError, certify, load, make_component, save
from labelsure._certify.backlog import stages

LABELS = ["cat", "dog", "owl"]
AS_GIVEN = {"recalibrator": None, "measure": None}
TARGETS = {"precision": 0.95, "recall": 0.95}


def pile(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    index = pd.Index([f"r{row}" for row in range(n_rows)], name="item")
    scores = pd.DataFrame(rng.beta(0.1, 0.2, (n_rows, 3)), index, LABELS)
    return scores, (rng.random(scores.shape) < scores).astype(int)


SCORES, TRUTH = pile()


def new_job(scores=SCORES, **options):
    return Backlog(scores, **(TARGETS | AS_GIVEN | options))


def finished(job, truth=TRUTH, n=500):
    while len(rows := job.next(n)):
        job.record(truth.loc[rows.index])
    return job.result()


def work(table):
    return (table["source"] == "person").mean()


def test_the_table_has_peoples_tags_where_they_tagged_and_meets_the_targets():
    table = finished(new_job())
    assert list(table.columns) == [*LABELS, "source"]
    assert table.index.equals(SCORES.index)
    assert table.index.name == "item"
    by_person = table["source"] == "person"
    assert table.loc[by_person, LABELS].equals(TRUTH[by_person])
    n_right = (table[LABELS] & TRUTH).sum().sum()
    assert n_right >= 0.95 * table[LABELS].sum().sum()
    assert n_right >= 0.95 * TRUTH.sum().sum()
    assert 0.1 < work(table) < 0.5


def test_next_gives_the_same_rows_until_they_are_recorded():
    job = new_job()
    first = job.next(50)
    assert job.next(50).equals(first)
    job.record(TRUTH.loc[first.index[10:]])
    assert list(job.next(50).index[:10]) == list(first.index[:10])
    assert not job.next(500).index.isin(first.index[10:]).any()


def test_parts_order_and_repeats_change_nothing():
    job = new_job()
    while len(rows := job.next(170)):
        backward = TRUTH.loc[rows.index[::-1]]
        job.record(backward[::2])
        job.record(pd.concat([backward, backward]))
    assert job.result().equals(finished(new_job()))


def test_a_skipped_row_is_asked_for_again_and_the_job_waits():
    job = new_job()
    rows = job.next(1000)
    answers = TRUTH.loc[rows.index].astype(float)
    answers.iloc[7] = np.nan
    job.record(answers)
    assert list(job.next(1000).index) == [rows.index[7]]


def test_tags_may_come_as_lists():
    lists = TRUTH.apply(lambda row: list(row.index[row == 1]), axis=1)
    expected = finished(new_job())
    assert finished(new_job(), lists).equals(expected)
    assert finished(new_job(), lists.to_frame("tags")).equals(expected)
    assert finished(new_job(), TRUTH[LABELS[::-1]]).equals(expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda Y: Y.to_numpy(), "with the index of the rows"),
        (lambda Y: Y.rename(index={Y.index[3]: "zz"}), "'zz' is not in this backlog"),
        (lambda Y: TRUTH[:400], "was not asked for"),
        (lambda Y: pd.concat([Y, 1 - Y[:1]]), "two different answers"),
        (lambda Y: Y.assign(owl=[np.nan, *Y["owl"][1:]]), "some labels that are unknown"),
        (lambda Y: pd.Series([["yak"]] * len(Y), Y.index), "yak"),
        (lambda Y: Y.drop(columns="owl"), "owl"),
    ],
)
def test_a_bad_answer_is_refused_and_nothing_is_recorded(spoil, message):
    job = new_job()
    rows = job.next(50)
    with pytest.raises(ValueError, match=message):
        job.record(spoil(TRUTH.loc[rows.index]))
    assert job.next(50).equals(rows)


def test_our_own_suggestions_are_no_answer():
    job = new_job()
    with pytest.raises(ValueError, match="Y "):
        job.record(job.next(50))
    assert "0 of the 3,000" in str(job)


def test_a_frame_that_lost_its_positions_is_refused():
    job = new_job(SCORES.to_numpy(), label_names=LABELS)
    rows = job.next(100)
    with pytest.raises(ValueError, match="was not asked for"):
        job.record(TRUTH.iloc[rows.index].reset_index(drop=True))


def test_there_is_no_result_before_the_end_and_the_job_says_how_far_it_is():
    job = new_job()
    with pytest.raises(GuaranteeError, match="not done"):
        job.result()
    job.record(TRUTH.loc[job.next(200).index])
    assert "tagged 200 of the 3,000 rows, and about" in str(job)
    table = finished(job)
    assert f"saves {1 - work(table):.1%} of the work" in str(job)
    assert "at least 95% of the tags are true, and at least 95% of the true tags" in str(job)


def test_a_changed_answer_replaces_the_old_one():
    job = new_job()
    row = job.next(1).index
    finished(job)
    job.record(1 - TRUTH.loc[row])
    changed = TRUTH.copy()
    changed.loc[row] = 1 - TRUTH.loc[row]
    assert finished(job, changed).loc[row, LABELS].equals(changed.loc[row])


def test_taking_back_the_errors_of_the_sample_earns_nothing():
    job = new_job()
    job.record(TRUTH.loc[job.next(200).index])
    draws = job.next(1000)
    job.record(TRUTH.loc[draws.index[:-1]])
    flattered = copy.deepcopy(job)
    flattered.record(draws["tags"][:-1])
    assert work(finished(flattered)) >= work(finished(job))


def test_answers_outlast_a_failure_while_it_learns(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    job = new_job()
    monkeypatch.setattr(stages, "learn_lesson", interrupt)
    with pytest.raises(KeyboardInterrupt):
        job.record(TRUTH.loc[job.next(200).index])
    monkeypatch.undo()
    assert "tagged 200 of" in str(job)
    assert finished(job).equals(finished(new_job()))


def test_peoples_tags_can_be_taken_out_of_a_job_that_cannot_go_on():
    distances = 5 - 4 * SCORES
    job = Backlog(distances, **TARGETS)
    rows = job.next(200).index
    with pytest.raises(GuaranteeError, match="run the wrong way"):
        job.record(TRUTH.loc[rows])
    tagged = job.tagged()
    assert tagged.loc[rows, LABELS].equals(TRUTH.loc[rows])
    train_on = -distances.loc[tagged.index], tagged
    assert work(finished(Backlog(-distances, train_on=train_on, measure=None, **TARGETS))) < 0.5
    with pytest.raises(GuaranteeError, match="train_on"):
        certify(*train_on, recall=0.8)


def test_a_changed_answer_is_tested_even_if_its_record_was_interrupted(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    job = new_job()
    by_person = finished(job)["source"] == "person"
    monkeypatch.setattr(stages.Testing, "following", interrupt)
    with pytest.raises(KeyboardInterrupt):
        job.record(1 - TRUTH[by_person])
    monkeypatch.undo()
    assert len(job.next())


def test_a_new_job_on_mended_scores_does_not_draw_the_mended_rows_again():
    rng = np.random.default_rng(0)
    true_columns = rng.integers(3, size=6000)
    scores = np.eye(3)[np.where(rng.random(6000) < 0.07, (true_columns + 1) % 3, true_columns)]
    truth = pd.DataFrame(np.eye(3, dtype=int)[true_columns], columns=LABELS)
    options = {"accuracy": 0.95, "label_names": LABELS, **AS_GIVEN}

    first = Backlog(scores, **options)
    while len(first.tagged()) < 600:
        first.record(truth.loc[first.next(100).index])
    scores[first.tagged().index] = first.tagged()[LABELS]
    table = finished(Backlog(scores, **options), truth)
    assert (table[LABELS] == truth).all(axis=1).mean() >= 0.95


def test_threads_that_record_at_once_all_count():
    job = new_job()
    rows = job.next(190).index
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job.record, (TRUTH.loc[[row]] for row in rows)))
    assert "tagged 190 of" in str(job)


@pytest.mark.parametrize("options", [AS_GIVEN, {"recalibrator": "auto", "measure": "auto"}])
def test_a_job_that_is_saved_after_each_record_ends_the_same(tmp_path, options):
    path = tmp_path / "job.labelsure"
    texts = pd.DataFrame({"text": SCORES.index + "!"}, SCORES.index)
    save(new_job(show=texts, **options), path)
    while len(rows := (job := load(path)).next(500)):
        assert (rows["text"] == rows.index + "!").all()
        job.record(TRUTH.loc[rows.index])
        save(job, path)
    expected = finished(new_job(**options))
    assert job.result().equals(expected)
    assert pickle.loads(pickle.dumps(job)).result().equals(expected)


def test_a_pickled_job_goes_on():
    job = new_job()
    while len(rows := job.next(500)):
        job = pickle.loads(pickle.dumps(job))
        job.record(TRUTH.loc[rows.index])
    assert job.result().equals(finished(new_job()))


def test_later_changes_to_the_scores_do_not_reach_the_job():
    scores = SCORES.to_numpy().copy()
    job = new_job(scores, label_names=LABELS)
    scores[:] = 0.5
    assert work(finished(job, TRUTH.reset_index(drop=True))) < 0.5


@pytest.mark.parametrize("n_rows", [1, 2, 21, 60, 130])
def test_a_tiny_backlog_is_finished(n_rows):
    table = finished(Backlog(SCORES[:n_rows], accuracy=0.9))
    assert (table[LABELS] == TRUTH[:n_rows]).all(axis=1).mean() >= 0.9


@pytest.mark.parametrize(("target", "even_tags"), [("precision", 0), ("recall", 1)])
def test_one_target_alone_is_met_by_the_cuts_and_not_by_people(target, even_tags):
    table = finished(Backlog(SCORES, **{target: 0.96}, **AS_GIVEN))
    by_model = table["source"] == "model"
    is_even = abs(SCORES[by_model].to_numpy() - 0.5) < 0.25
    assert set(table.loc[by_model, LABELS].to_numpy()[is_even]) == {even_tags}


def test_no_target_is_too_hard_even_for_a_useless_model():
    scores, _ = pile(600, seed=1)
    table = finished(Backlog(scores, precision=0.9999, recall=0.9999))
    assert table[LABELS].equals(TRUTH[:600])


def test_it_learns_what_the_scores_lack():
    timid = SCORES**4
    learnt = finished(Backlog(timid, accuracy=0.9))
    assert work(learnt) < work(finished(Backlog(timid, accuracy=0.9, **AS_GIVEN))) - 0.03


def test_it_learns_from_features_and_from_train_on():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 10))
    truth = pd.DataFrame((features[:, :3] > 0.5).astype(int), columns=LABELS)
    scores = pd.DataFrame(0.2 * truth + 0.8 * rng.random(truth.shape), columns=LABELS)
    evidence = Evidence(scores[:2000], features=features[:2000])
    train_on = Evidence(scores[2000:], features=features[2000:]), truth[2000:]
    plain = work(finished(Backlog(scores[:2000], accuracy=0.98, measure=None), truth))
    learnt = work(finished(Backlog(evidence, accuracy=0.98, measure=None), truth))
    taught = work(
        finished(Backlog(evidence, accuracy=0.98, measure=None, train_on=train_on), truth)
    )
    assert taught < learnt < plain - 0.3


def test_logits_need_no_more_work_than_probabilities():
    logits = logit(SCORES.clip(1e-9, 1 - 1e-9))
    assert work(finished(Backlog(logits, **TARGETS))) < work(finished(new_job())) + 0.1


def test_sparse_scores_and_prefixed_names():
    table = finished(new_job(SCORES.add_prefix("p_")))
    assert list(table.columns[:3]) == LABELS
    top_scores = sparse.csr_array(SCORES.where(SCORES > 0.01, 0).to_numpy())
    job = Backlog(top_scores, label_names=LABELS, **TARGETS)
    assert work(finished(job, TRUTH.reset_index(drop=True))) < 0.5


def test_rows_that_the_model_failed_on_go_to_a_person():
    scores = SCORES.copy()
    scores.iloc[::100, 1] = np.nan
    table = finished(Backlog(scores, accuracy=0.6))
    assert (table["source"][::100] == "person").all()
    assert work(table) < 0.3


def test_the_table_keeps_to_a_hierarchy():
    space = make_component(
        "label_space", "hierarchy", parents={"cat": "pet", "dog": "pet", "owl": []}
    )
    table = finished(Backlog(SCORES, label_space=space, **TARGETS))
    assert (table["pet"] >= table["cat"] | table["dog"]).all()
    assert work(table) < 0.5


def test_a_label_with_its_own_targets_meets_them():
    job = new_job(
        recall=0.8, precision=0.8, label_recall={"owl": 0.99}, label_precision={"cat": 0.99}
    )
    table = finished(job)
    assert table["owl"][TRUTH["owl"] == 1].mean() >= 0.99
    assert TRUTH["cat"][table["cat"] == 1].mean() >= 0.99
    assert work(table) < 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": None, "recall": None}, "Say what the finished table must meet"),
        ({"groups": np.arange(3000)}, "go only with a policy"),
        ({"scores": SCORES.rename(index={"r1": "r0"})}, "'r0' repeats"),
        ({"show": SCORES.rename(columns={"cat": "tags"})}, "its own column 'tags'"),
        ({"train_on": (SCORES, TRUTH[:10])}, "In train_on"),
    ],
)
def test_a_bad_start_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        new_job(**options)


@pytest.mark.parametrize("unit", ["rows", "tags"])
def test_a_policys_queue_is_its_review_and_its_spot_checks(unit, tmp_path):
    policy = certify(*pile(seed=1), spot_check=0.05, unit=unit, **TARGETS, **AS_GIVEN)
    answers = policy.predict(SCORES)
    is_reviewed = ~answers["selected"] if unit == "rows" else (answers[LABELS] < 0).any(axis=1)
    save(Backlog(SCORES, policy=policy), tmp_path / "job")
    table = finished(load(tmp_path / "job"))

    by_person = table["source"] == "person"
    assert by_person.equals(is_reviewed | answers["spot_check"])
    assert table["spot_check"].equals(answers["spot_check"])
    assert table.loc[by_person, LABELS].equals(TRUTH[by_person])
    assert table.loc[~by_person, LABELS].equals(answers.loc[~by_person, LABELS])
    with pytest.raises(ValueError, match="leave precision out"):
        Backlog(SCORES, policy=policy, precision=0.9)
