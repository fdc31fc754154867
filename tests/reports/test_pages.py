"""What each outcome's page says to the person who must approve a model."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from labelsure import Policy, RiskController, SelectiveClassifier, audit, certify, compare, save
from labelsure._cli.main import main
from samples import fair_scores

ALL_P, ALL_Y = fair_scores(9000)
OLD, P, Y = (ALL_P[:4000], ALL_Y[:4000]), ALL_P[4000:], ALL_Y[4000:] > 0
AS_GIVEN = {"recalibrator": None, "measure": None, "label_names": ["a", "b", "c", "crop rows"]}
NOISE = np.random.default_rng(0).normal(size=ALL_P.shape)
ALL_NOISY = expit(logit(ALL_P.clip(1e-6, 1 - 1e-6)) + 2 * NOISE)
NOISY = ALL_NOISY[4000:]


@pytest.fixture(scope="module")
def policy():
    return certify(*OLD, precision=0.92, recall=0.92, **AS_GIVEN)


@pytest.fixture(scope="module")
def noisy_policy():
    return certify(ALL_NOISY[:4000], OLD[1], precision=0.92, recall=0.92, **AS_GIVEN)


def sections(report):
    """The text under each heading of the page. That of the top box is under "top"."""
    body = report.to_html().rpartition("</style>")[2]
    parts = ["top", *re.split(r"<h2>(?:\d\. )?(.*?)</h2>", body)]
    texts = [" ".join(html.unescape(re.sub("<[^>]*>", " ", part)).split()) for part in parts]
    return dict(zip(texts[::2], texts[1::2], strict=True))


def test_a_clear_pass_gives_the_counts_and_has_no_reservation(policy):
    answers = policy.model.predict(P)
    alone = (answers >= 0).all(axis=1)
    report = audit(policy, P, Y)
    top = sections(report)["top"]
    assert f"Skipped review {alone.sum():,} of 5,000 rows" in top
    assert f"Sent to a person {(~alone).sum():,} of 5,000 rows" in top
    assert f"Wrong tags {(answers[~Y] == 1).sum():,} of {(answers == 1).sum():,} tags" in top
    assert f"Missing tags {(answers[Y] == 0).sum():,} of {Y.sum():,} true tags" in top
    assert top.count(" met likely ") == 2
    assert not re.search("nearly so|pass mark|Result: shown", str(report) + report.to_html())


def test_too_few_rows_show_the_range_that_explains_it(policy):
    report = audit(policy, P[:25], Y[:25])
    line = next(line for line in report.lines if line.status == "open")
    assert f"too few to tell likely {line.low:.1%} to {line.high:.1%}" in sections(report)["top"]
    assert "Too few to tell:" in sections(report)["Did it hold?"]


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_rows_that_built_the_policy_are_no_fair_test_however_many(policy):
    top = sections(audit(policy, *OLD))["top"]
    assert "no fair test" in top
    assert "too few" not in top


def test_a_budget_that_is_near_enough_says_so_without_a_second_limit():
    budget = certify(*OLD, review=0.3, **AS_GIVEN)
    is_reviewed = (budget.model.predict(P) < 0).any(axis=1)
    rows = np.r_[np.flatnonzero(is_reviewed)[:620], np.flatnonzero(~is_reviewed)[:1380]]
    report = audit(budget, P[rows], Y[rows])
    page = sections(report)
    assert report.passed
    assert "or nearly so" in page["top"]
    assert "at most 30% 31.0% 620 of 2,000 rows near enough" in page["top"]
    assert "is above its target, by what may be chance" in page["top"]
    assert "Near enough:" in page["Did it hold?"]
    assert "45%" not in page["top"] + page["Did it hold?"]
    assert "above 45%, for a target of 30%" in page["For the engineer"]


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_a_model_that_is_not_recommended_shows_its_work_and_nobody_signs_for_it():
    model = SelectiveClassifier("precomputed", random_state=0).fit(OLD[0][:50], OLD[1][:50])
    page = sections(audit(model, P, Y, 0.001))
    for text in page["top"], page["What do we do now?"]:
        assert "Not recommended: the model saves no work. Do not approve" in text
        assert "leaves 100% of all decisions to a person" in text
        assert re.search("Skipped review:? 0 of 5,000 rows", text)
    assert "Approved by" not in page["What do we do now?"]


def test_the_place_to_sign_repeats_all_that_the_decision_rests_on():
    rng = np.random.default_rng(0)
    proba = rng.beta(0.5, 6, (8000, 6))
    truth = rng.random(proba.shape) < proba
    model = RiskController("precomputed", random_state=0).fit(proba[:4000], truth[:4000])
    report = audit(model, proba[4000:], truth[4000:], title="Tagger 7", row_name="scans")
    decision = sections(report)["What do we do now?"]
    assert report.cautions[0].startswith("Most of the tags")
    for words in "Tagger 7", "4,000 scans", report.cautions[0], report.promise, "Approved by":
        assert words in decision


@pytest.mark.parametrize("n_spoilt", [0, 400])
def test_a_sentence_names_the_worst_subgroup_even_if_it_is_fine(n_spoilt):
    lenient = Policy(RiskController("precomputed", random_state=0).fit(*OLD), significance=0.2)
    wards = np.array(["north", "south", "east"])[np.arange(5000) % 3]
    truth = Y.copy()
    truth[np.flatnonzero(wards == "east")[:n_spoilt]] = True
    report = audit(lenient, P, truth, by=wards)
    worst = min((line for line in report.lines if line.by == "subgroup"), key=lambda x: x.observed)
    sentence = f"fares worst is {worst.value!r}: its recall is {worst.observed:.1%}"
    assert sentence in sections(report)["top"]
    assert sentence in str(report)
    assert ("That is clearly below 80%" in str(report)) == bool(n_spoilt)


@pytest.mark.filterwarnings("ignore::labelsure.GuaranteeWarning")
def test_on_few_rows_the_weakest_labels_are_those_with_errors_and_not_the_commonest():
    rng = np.random.default_rng(0)
    truth = rng.random((3060, 40)) < np.r_[np.full(20, 0.4), np.full(20, 0.02)]
    proba = expit(5 * truth - 3 + rng.normal(size=truth.shape))
    model = RiskController("precomputed", random_state=0).fit(proba[:3000], truth[:3000])
    proba, truth = np.where(truth[3000:], 0.999, proba[3000:]), truth[3000:]
    truth[:2, 39], proba[:2, 39] = True, 0.001
    report = audit(model, proba, truth, verified=True)
    assert re.findall(r"^label +(\d+)", str(report), re.MULTILINE) == ["39"]
    assert "the others had no error" in sections(report)["Who fares worst?"]


def test_a_label_with_its_own_target_is_not_compared_with_another():
    own_target = certify(*OLD, recall=0.9, label_recall={"b": 0.95}, **AS_GIVEN)
    report = audit(own_target, P, Y)
    worst = sections(report)["Who fares worst?"]
    by_label = worst.partition("By label")[2].partition("By difficulty")[0].split()
    assert "a" in by_label
    assert "b" not in by_label
    assert "labels with a target of their own compared with 95%" in worst
    assert "required labels" not in report.to_html() + str(report)
    assert report.to_frame()["value"].str.endswith("required labels").any()


def test_a_better_policy_is_named_with_its_data_and_both_shares_of_review(policy, noisy_policy):
    names = {"title": "Tickets of May", "old_name": "<v1>", "new_name": "v2", "row_name": "tickets"}
    found = compare(noisy_policy, NOISY, policy, P, Y, **names)
    page = sections(found)
    assert page["top"].startswith("Tickets of May")
    assert "Better:" in page["top"]
    for answers in policy.model.predict(P), noisy_policy.model.predict(NOISY):
        assert f"({(answers < 0).any(axis=1).mean():.1%})" in page["top"]
        assert f" {(answers[~Y] == 1).sum():,}" in page["top"].partition("wrong tags")[2]
    assert "The old policy, <v1>," in page["What was compared?"]
    assert "<v1>" not in found.to_html()
    assert "The new policy is v2." in str(found)
    assert page["Do both keep the requirements?"].startswith("Yes. Each policy keeps its promise")
    assert " rows" not in (str(found) + " ".join(page.values())).replace("crop rows", "")
    assert "crop tickets" not in str(found) + found.to_html()


def test_no_clear_difference_says_whether_each_keeps_its_promise(policy):
    for n_rows, answer in (5000, "Yes."), (25, "We cannot tell yet."):
        page = sections(compare(policy, P[:n_rows], policy, P[:n_rows], Y[:n_rows]))
        assert "No clear difference" in page["top"]
        assert "the same number of wrong tags" in page["top"]
        assert page["Do both keep the requirements?"].startswith(answer)


def test_a_comparison_says_which_policy_breaks_its_promise(policy):
    answer = sections(compare(policy, P, policy, NOISY, Y))["Do both keep the requirements?"]
    assert answer.startswith("No. The old policy keeps its promise, and the new one breaks its")
    assert "missed" in answer


def test_a_policy_that_is_worse_for_its_review_gets_credit_for_fewer_errors(policy):
    wary = certify(OLD[0][:400], OLD[1][:400], precision=0.92, recall=0.92, **AS_GIVEN)
    top = sections(compare(policy, P, wary, P, Y))["top"]
    assert "Worse:" in top
    assert "The new policy has fewer wrong tags" in top
    assert "raise the targets" in top


def test_the_command_names_the_files_unless_it_is_given_names(policy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(policy, "may.labelsure")
    for name, table in {"scores": P, "truth": Y * 1}.items():
        frame = pd.DataFrame(table, columns=AS_GIVEN["label_names"])
        frame.to_csv(f"{name}.csv", index_label="id")
    command = "compare may.labelsure scores.csv may.labelsure scores.csv --labels truth.csv"
    options = "--new-name June --title Desk --row-name tickets --html page.html"
    assert not main(f"{command} {options}".split())
    page = (tmp_path / "page.html").read_text()
    for words in "may.labelsure on scores.csv", "June", "<h1>Desk", "5,000 tickets", "truth.csv":
        assert words in page


def test_single_precision_scores_under_a_tag_limit_get_a_page_with_their_thresholds():
    rng = np.random.default_rng(0)
    proba = rng.beta(0.01, 0.2, (3000, 40)).astype(np.float32)
    truth = rng.random(proba.shape) < proba
    options = {"unit": "tags", "recalibrator": None, "measure": None}
    limited = certify(proba[:2000], truth[:2000], precision=0.9, recall=0.9, **options)
    page = sections(audit(limited, proba[2000:], truth[2000:]))
    assert "become undecided in a row with over" in page["For the engineer"]


def test_the_page_explains_its_words_and_keeps_the_audits_power_for_the_engineer(policy):
    page = sections(audit(policy, P, Y))
    assert "4 labels, which it can put on rows as tags" in page["What was checked?"]
    assert "set how cautious it is" in page["What was checked?"]
    assert "the level" not in page["What was checked?"]
    assert "The confidence is the chance that" in page["What is promised?"]
    assert "four audits of five" not in page["Did it hold?"]
    assert "four audits of five" in page["For the engineer"]

    on_average = RiskController("precomputed", random_state=0).fit(*OLD)
    assert "confidence" not in sections(audit(on_average, P, Y))["What is promised?"]


def test_too_few_rows_explain_the_limit_that_they_name_and_say_what_to_do(policy):
    page = sections(audit(policy, P[:25], Y[:25]))
    assert "below 88%, which would be too far from the target" in page["top"]
    assert "such as too few test rows" in page["What do we do now?"]


def test_the_key_tells_a_small_sure_gap_from_one_that_is_near_enough(policy):
    answers = policy.model.predict(P)
    right_tags = np.argwhere((answers == 1) & Y)
    n_spoilt = len(right_tags) - round(0.9 * (answers == 1).sum())
    truth = Y.copy()
    truth[tuple(np.random.default_rng(0).permutation(right_tags)[:n_spoilt].T)] = False
    report = audit(policy, P, truth)
    precision = report.lines[0]
    assert precision.status == "fails"
    assert precision.low > precision.pass_mark
    page = sections(report)
    assert "even if the gap is small" in page["Did it hold?"]
    assert "passes if it does not fail that test" in page["For the engineer"]


def test_under_review_by_tags_the_errors_that_a_review_leaves_are_counted():
    by_tags = certify(*OLD, precision=0.96, recall=0.96, unit="tags", **AS_GIVEN)
    answers = by_tags.model.predict(P)
    is_reviewed = (answers < 0).any(axis=1)
    n_flawed = (answers == ~Y).any(axis=1)[is_reviewed].sum()
    assert n_flawed > 0
    expected = f"after review {n_flawed:,} of {is_reviewed.sum():,} rows sent to a person"
    assert expected in sections(audit(by_tags, P, Y))["top"]


def test_a_heading_counts_subsets_and_not_each_once_for_precision_and_once_for_recall():
    proba, truth = fair_scores(3000, n_labels=16)
    required = {"precision": 0.8, "recall": 0.8, "recalibrator": None, "measure": None}
    report = audit(certify(proba[:2000], truth[:2000], **required), proba[2000:], truth[2000:])
    assert sum(line.by == "number of labels" for line in report.lines) > 16
    worst = sections(report)["Who fares worst?"]
    assert worst.count("By the number of true tags true tags") == 2
    assert "weakest" not in worst


@pytest.fixture(scope="module")
def blind_to_two_labels():
    """The model never finds 'a' or 'b'. Only 'a', the commoner, has a precision of its own."""
    proba, truth = ALL_P.copy(), ALL_Y.copy()
    proba[:, :2] = 0.001
    truth[:, 0] = np.arange(9000) % 50 == 0
    truth[:, 1] = np.arange(9000) % 200 == 1
    required = {"precision": 0.9, "recall": 0.85, "label_precision": {"a": 0.9}}
    blind = certify(proba[:4000], truth[:4000], **required, **AS_GIVEN)
    return audit(blind, proba[4000:], truth[4000:])


def test_a_label_with_a_precision_of_its_own_still_gets_a_caution_for_its_recall(
    blind_to_two_labels,
):
    caution = next(text for text in blind_to_two_labels.cautions if "each label" in text)
    assert "% for 'a'" in caution


def test_a_warning_says_that_its_counts_are_misses_and_the_advice_covers_the_cautions(
    blind_to_two_labels,
):
    top = sections(blind_to_two_labels)["top"]
    assert re.search(r"'a' \(\d+ of 100 missed\)", top)
    assert "each warning here, and that some rows fare worse. Section 5 says which." in top


def test_of_equally_bad_labels_the_surest_fares_worst_as_in_the_table():
    proba, truth = ALL_P.copy(), ALL_Y.copy()
    proba[:, :2] = 0.001
    truth[:, 0] = np.arange(9000) % 200 == 1
    truth[:, 1] = np.arange(9000) % 50 == 0
    blind = certify(proba[:4000], truth[:4000], accuracy=0.85, **AS_GIVEN)
    worst = sections(audit(blind, proba[4000:], truth[4000:]))["Who fares worst?"]
    assert "worst is 'b': among the accepted rows that have the label, the accuracy is 0.0" in worst


def test_each_kind_of_subset_has_one_caution_and_difficulty_is_explained(policy):
    cautions = audit(policy, NOISY, Y, fair_sample=True).cautions
    (on_difficulty,) = [caution for caution in cautions if "'difficulty" in caution]
    assert "Difficulty 1 is where the model is surest" in on_difficulty
    assert "The precision is" in on_difficulty
    assert "The recall is" in on_difficulty


def test_without_a_caution_the_page_claims_no_more_than_it_looked_for(policy):
    worst = sections(audit(policy, P[:25], Y[:25]))["Who fares worst?"]
    assert "more than 3 percentage points" in worst
    assert not re.search(r"\bgroups?\b", worst)  # That word is for one patient's rows.


def test_an_open_comparison_gives_the_range_and_does_not_deny_a_gain(policy, noisy_policy):
    page = sections(compare(noisy_policy, NOISY[:60], policy, P[:60], Y[:60]))
    line = next(line for line in audit(policy, P[:60], Y[:60]).lines if line.status == "open")
    likely = f"{line.low:.1%} to {line.high:.1%}"
    assert "The new policy needs less review" in page["top"]
    assert "no reason to switch" not in page["top"]
    assert "not shown" not in page["top"]
    assert f"Its likely range is {likely}" in page["top"]
    assert f"likely {likely}" in page["Do both keep the requirements?"]


def test_the_headline_says_if_both_policies_fail(policy):
    found = compare(policy, NOISY, policy, NOISY, Y)
    assert found.outcome == "no clear difference"
    assert "both policies fail their audits" in str(found).splitlines()[0]


def test_on_one_budget_the_answer_on_the_requirements_agrees_with_its_table():
    good = certify(*OLD, review=0.3, **AS_GIVEN)
    bad = certify(ALL_NOISY[:4000], OLD[1], review=0.3, **AS_GIVEN)
    answer = sections(compare(good, P, bad, NOISY, Y))["Do both keep the requirements?"]
    assert " missed " in answer
    assert answer.startswith("No.")


def test_the_labels_that_moved_are_not_said_to_be_in_order_of_size(policy, noisy_policy):
    found = compare(policy, P, noisy_policy, NOISY, Y)
    assert not re.search("(lost|gained) most", str(found) + found.to_html())
    assert "the clearest first" in found.to_html()
