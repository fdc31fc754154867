"""A backlog's finished table as the truth: each row is used only for what it is fit for."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import labelsure
from labelsure import Backlog, Evidence, GuaranteeError, audit, certify, compare, explore
from labelsure._cli.main import main
from labelsure.datasets import load_file

LABELS = ["cat", "dog", "owl"]
ASKED = {"precision": 0.9, "recall": 0.9, "recalibrator": None, "measure": None}
FLAGS = "--precision 0.9 --recall 0.9 --recalibrator none --measure none"


def month(seed, n_rows=5000, labels=LABELS):
    rng = np.random.default_rng(seed)
    index = pd.Index([f"m{seed}-{row}" for row in range(n_rows)], name="id")
    scores = pd.DataFrame(rng.beta(0.2, 0.4, (n_rows, len(labels))), index, labels)
    return scores, (rng.random(scores.shape) < scores).astype(int)


def finished(policy, scores, truth, **keys):
    job = Backlog(scores, policy=policy, **keys)
    job.record(truth.loc[job.next(len(truth)).index])
    return job.result()


def spoilt(table, rows):
    table = table.copy()
    table.loc[rows, LABELS] = 1 - table.loc[rows, LABELS]
    return table


def renewed(policy, *tables, **keys):
    return labelsure.Policy(policy.model, spot_check=0.3).calibrate(*tables, **keys)


def same_answers(first, second):
    return first.predict(SCORES).equals(second.predict(SCORES))


SCORES, TRUTH = month(1)


@pytest.fixture(scope="module")
def policy():
    return certify(*month(0, 3000), spot_check=0.3, **ASKED)


@pytest.fixture(scope="module")
def table(policy):
    return finished(policy, SCORES, TRUTH)


@pytest.fixture
def uses(policy):
    """Each use of a truth, as a text or table that shows all that came of it."""
    names = dict.fromkeys(["old_name", "new_name"], "p on scores.csv")  # As the command has them.
    return {
        "certify": lambda X, Y: str(certify(X, Y, **ASKED)),
        "explore": lambda X, Y: explore(X, Y, recalibrator=None, measure=None).to_csv(),
        "calibrate": lambda X, Y: str(renewed(policy, X, Y)),
        "audit": lambda X, Y: repr(audit(policy, X, Y)),
        "compare": lambda X, Y: repr(compare(policy, X, policy, X, Y, **names)),
    }


USES = ["certify", "explore", "calibrate", "audit", "compare"]


@pytest.mark.parametrize("use", USES)
def test_the_models_rows_never_count(uses, use, table):
    other = spoilt(table, table["source"] == "model")
    assert uses[use](SCORES, other) == uses[use](SCORES, table)


@pytest.mark.parametrize("use", USES)
def test_what_is_no_fair_sample_is_refused(uses, use, table):
    without_flags = table.drop(columns="spot_check")
    by_person = table["source"] == "person"
    unchecked = table.copy()
    unchecked.loc[table["spot_check"].idxmax(), "source"] = "model"
    for X, Y, message in [
        (SCORES, without_flags, "no spot checks.*train_on"),
        (SCORES, table.assign(spot_check=False), "no spot checks.*train_on"),
        (SCORES[by_person], without_flags[by_person], "no spot checks.*train_on"),
        (SCORES, unchecked, "tagged 1 of the finished table's spot checks"),
    ]:
        with pytest.raises(GuaranteeError, match=message):
            uses[use](X, Y)


def test_certify_tests_on_spot_checks_and_learns_from_reviews(table):
    is_spot = table["spot_check"]
    is_review = (table["source"] == "person") & ~is_spot
    asked = {"precision": 0.9, "recall": 0.9, "measure": None}
    taught = SCORES[is_review], TRUTH[is_review]
    by_hand = certify(SCORES[is_spot], TRUTH[is_spot], train_on=taught, **asked)
    whole = certify(SCORES, table, **asked)
    assert same_answers(whole, by_hand)
    assert f"the {is_spot.sum():,} spot checks were the fair sample" in str(whole)
    assert f"The {is_review.sum():,} others that people tagged only showed" in str(whole)

    by_person = table["source"] == "person"
    assert same_answers(certify(SCORES[by_person], table[by_person], **asked), by_hand)


def test_calibrate_and_audit_read_only_the_spot_checks(policy, table, tmp_path):
    is_spot = table["spot_check"]
    other = spoilt(table, ~is_spot)
    again = renewed(policy, SCORES, other)
    assert same_answers(again, renewed(policy, SCORES[is_spot], TRUTH[is_spot]))
    report = audit(policy, SCORES, other, row_name="photos")
    assert report.lines == audit(policy, SCORES[is_spot], TRUTH[is_spot]).lines

    labelsure.save(again, tmp_path / "p")
    counts = f"The {(table['source'] == 'model').sum():,} that the model tagged were not used"
    for text in str(labelsure.load(tmp_path / "p")), repr(report), report.to_html():
        assert counts in text
    assert "finished table" not in str(renewed(again, *month(5, 2000)))


def test_train_on_takes_every_row_that_a_person_tagged(table):
    by_person = table["source"] == "person"
    other = spoilt(table, ~by_person).drop(columns="spot_check")
    asked = {"precision": 0.9, "recall": 0.9, "measure": None}
    by_hand = SCORES[by_person], TRUTH[by_person]
    fair = month(2, 2000)
    policy = certify(*fair, train_on=(SCORES, other), **asked)
    assert same_answers(policy, certify(*fair, train_on=by_hand, **asked))
    assert f"the {by_person.sum():,} rows that people tagged were learnt from" in str(policy)

    jobs = [Backlog(fair[0], train_on=rows, **asked) for rows in (by_hand, (SCORES, other))]
    for job in jobs:
        job.record(fair[1].loc[job.next().index])
    assert jobs[0].next().equals(jobs[1].next())


def test_reviews_join_train_on_and_cannot_be_given_twice(table):
    policy = certify(SCORES, table, train_on=month(3, 500), **ASKED)
    n_reviews = ((table["source"] == "person") & ~table["spot_check"]).sum()
    assert f"Another {n_reviews + 500:,} rows showed it how" in str(policy)
    with pytest.raises(GuaranteeError, match="both samples"):
        certify(SCORES, table, train_on=(SCORES, table), **ASKED)


def test_strata_groups_and_features_are_cut_along(policy):
    rng = np.random.default_rng(0)
    groups = np.arange(len(SCORES)) // 2
    strata = pd.Series(np.where(groups % 2, "north", "south"))
    features = rng.normal(size=(len(SCORES), 2))
    table = finished(policy, SCORES, TRUTH, groups=groups)
    spot = table["spot_check"].to_numpy()
    review = (table["source"] == "person").to_numpy() & ~spot
    asked = {"precision": 0.85, "recall": 0.85, "measure": None}

    X = Evidence(SCORES, features=features)
    whole = certify(X, table, groups=groups, strata=strata, **asked)
    by_hand = certify(
        Evidence(SCORES[spot], features=features[spot]),
        TRUTH[spot],
        groups=groups[spot],
        strata=strata[spot].to_numpy(),
        train_on=(
            Evidence(SCORES[review], features=features[review]),
            TRUTH[review],
            groups[review],
        ),
        **asked,
    )
    assert str(whole).startswith(str(by_hand))
    report = audit(policy, SCORES, table, groups=list(groups), by={"side": strata})
    assert report.n_rows == spot.sum()


def test_spot_checks_must_be_whole_groups(table):
    with pytest.raises(GuaranteeError, match="Only some rows of the group"):
        certify(SCORES, table, groups=np.arange(len(SCORES)) // 2, **ASKED)


@pytest.mark.parametrize(
    "form",
    [pd.DataFrame.to_numpy, lambda X: X.reset_index(drop=True), lambda X: X.to_numpy().tolist()],
)
def test_scores_without_identifiers_pair_by_position(uses, table, form):
    assert uses["certify"](form(SCORES), table) == uses["certify"](SCORES, table)


def test_sparse_scores_are_cut_too(uses, table):
    X = sparse.csr_array(SCORES.to_numpy())
    assert "spot checks were the fair sample" in uses["certify"](X, table)


def test_rows_that_do_not_pair_are_refused(uses, table):
    with pytest.raises(ValueError, match="different orders"):
        uses["certify"](SCORES, table[::-1])
    with pytest.raises(ValueError, match="X has 5000 rows but Y has 4000"):
        uses["certify"](SCORES.to_numpy(), table[:4000])
    with pytest.raises(ValueError, match="holds 'expert'"):
        uses["certify"](SCORES, table.assign(source=["expert", *table["source"][1:]]))


def test_compare_names_rows_by_their_place_in_the_whole_table(policy, table):
    other = certify(*month(4, 3000), **ASKED | {"random_state": 1})
    named = compare(policy, SCORES, other, SCORES, table).changed
    placed = compare(policy, SCORES.to_numpy(), other, SCORES.to_numpy(), table).changed
    assert len(named) > 0
    assert SCORES.index[placed.index].tolist() == named.index.tolist()


def test_labels_may_have_the_names_of_the_two_columns():
    labels = ["source", "spot_check", "owl"]
    policy = certify(*month(0, 3000, labels), spot_check=0.3, **ASKED)
    scores, truth = month(1, labels=labels)
    table = finished(policy, scores, truth)
    assert audit(policy, scores, table).n_rows == table["row_spot_check"].sum()
    with pytest.raises(GuaranteeError, match="no spot checks"):
        audit(policy, scores, table.drop(columns="row_spot_check"))


def test_an_own_source_is_ordinary_and_ignoring_ours_changes_nothing(table):
    own = TRUTH.assign(source=np.resize(["web", "person"], len(TRUTH)))
    policy = certify(SCORES, own, ignore_columns=["source"], **ASKED)
    assert same_answers(policy, certify(SCORES, TRUTH, **ASKED))
    assert audit(policy, *month(2, 500)).n_rows == 500
    scores, truth = month(2)
    table = finished(labelsure.Policy(policy.model, spot_check=0.3), scores, truth)
    assert audit(policy, scores, table).n_rows == table["spot_check"].sum()


def test_other_fits_and_the_monitor_refuse_it(policy, table):
    with pytest.raises(GuaranteeError, match="just the rows of its spot checks"):
        labelsure.RiskController("precomputed").fit(SCORES, table, ignore_columns=["source"])
    with pytest.raises(GuaranteeError, match="just the rows of its spot checks"):
        labelsure.DriftMonitor(policy).fit(SCORES, table)


@pytest.mark.parametrize("use", USES)
def test_a_sheet_of_answers_is_named_for_what_it_is(uses, use, policy):
    with pytest.raises(GuaranteeError, match=r"own answers.*Backlog\(scores, policy=") as refusal:
        uses[use](SCORES, policy.predict(SCORES))
    assert "ignore" not in str(refusal.value)


def test_last_months_reviews_lower_next_months_review():
    def drawn(seed, n_rows):
        """The model mixes up its labels, which a scorer can learn to undo."""
        scores, truth = month(seed, n_rows, list("abcdefgh"))
        logits = np.log(scores.clip(1e-6, 1 - 1e-6) / (1 - scores).clip(1e-6))
        mixed = logits + 0.8 * np.roll(logits, 1, axis=1)
        return 1 / (1 + np.exp(-mixed)), truth

    asked = {"precision": 0.9, "recall": 0.9, "measure": None}
    first = certify(*drawn(0, 1000), spot_check=0.1, **asked)
    scores, truth = drawn(1, 8000)
    table = finished(first, scores, truth)
    spot = table["spot_check"]
    later, _ = drawn(2, 4000)

    def review(policy):
        return 1 - policy.predict(later)["selected"].mean()

    with_reviews = review(certify(scores, table, **asked))
    without = review(certify(scores[spot], truth[spot], **asked))
    assert with_reviews < min(without, review(first)) - 0.02


@pytest.fixture
def run(policy, table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labelsure.save(policy, "p")
    SCORES.to_csv("scores.csv")
    table.sample(frac=1, random_state=0).to_csv("table.csv")
    spoilt(table, table["source"] == "model").to_csv("spoilt.csv")
    table.drop(columns="spot_check").to_csv("unflagged.csv")

    def run(line):
        main(line.split())
        printed = capsys.readouterr()
        return printed.out or printed.err

    return run


COMMANDS = {
    "certify": f"certify scores.csv --labels {{}} {FLAGS} -o new",
    "explore": "explore scores.csv --labels {} --recalibrator none --measure none",
    "calibrate": "calibrate p scores.csv --labels {} -o new",
    "audit": "audit p scores.csv --labels {}",
    "compare": "compare p scores.csv p scores.csv --labels {}",
}


@pytest.mark.parametrize("use", USES)
def test_files_keep_the_same_rule(run, uses, use, table):
    printed = run(COMMANDS[use].format("table.csv"))
    assert printed == run(COMMANDS[use].format("spoilt.csv --ignore source"))
    if use == "certify":
        assert same_answers(labelsure.load("new"), certify(SCORES, table, **ASKED))
    elif use != "explore":
        assert uses[use](SCORES, table) in printed
    assert "certify as --train-on" in run(COMMANDS[use].format("unflagged.csv"))


def test_a_file_to_train_on_and_one_with_scores_and_tags(run, table):
    scores, truth = month(2, 2000)
    scores.add_prefix("p_").join(truth).to_csv("fair.csv")
    printed = run(
        f"certify fair.csv {FLAGS} --labels cat,dog,owl -o new --train-on scores.csv unflagged.csv"
    )
    assert f"the {(table['source'] == 'person').sum():,} rows that people tagged" in printed

    SCORES.add_prefix("p_").join(table).to_csv("both.csv")
    printed = run(f"certify both.csv {FLAGS} --labels cat,dog,owl -o new")
    assert f"the {table['spot_check'].sum():,} spot checks" in printed


def test_a_month_at_the_command_line(run, table):
    run("backlog start scores.csv --policy p -o job")
    run("backlog next job --rows 5000 -o sheet.csv")
    sheet = pd.read_csv("sheet.csv", index_col="id")
    tags = ["|".join(TRUTH.columns[row == 1]) for row in TRUTH.loc[sheet.index].to_numpy()]
    sheet.assign(tags=tags, checked="x").to_csv("sheet.csv")
    run("backlog record job sheet.csv")
    for name in "result.csv", "result.xlsx", "result.jsonl":
        run(f"backlog result job -o {name}")
        assert run(COMMANDS["calibrate"].format(name)) == run(
            COMMANDS["calibrate"].format("table.csv")
        )
    printed = run("backlog start scores.csv --recall 0.9 --train-on scores.csv result.csv -o other")
    assert "error" not in printed
    assert "just the rows of its spot checks" in run(
        "monitor p mon scores.csv --labels result.csv --start"
    )


def test_files_elsewhere(run, table):
    data = load_file("scores.csv", "spoilt.csv", probabilities=True)
    assert data.ids == table.index[table["spot_check"]].tolist()
    assert np.array_equal(data.Y, TRUTH[table["spot_check"]])
    for command in "fit -o new", "evaluate":
        printed = run(f"{command} scores.csv --labels table.csv --probabilities")
        assert "just the rows of its spot checks" in printed

    TRUTH.assign(source="web").to_csv("own.csv")
    assert "finished" not in run(COMMANDS["certify"].format("own.csv"))


@pytest.mark.parametrize("use", USES)
def test_a_file_of_answers_is_named_for_what_it_is(run, use):
    run("predict p scores.csv -o answers.csv")
    printed = run(COMMANDS[use].format("answers.csv"))
    assert "own answers" in printed
    assert "Backlog(scores, policy=policy)" in printed
    assert "--ignore" not in printed


def test_an_empty_column_of_tags_is_called_empty(run):
    SCORES.assign(tags="").to_csv("empty.csv")
    assert "the column 'tags' is empty" in run(f"certify empty.csv {FLAGS} -o new")
