"""An audit in sentences, for someone who must approve a model and knows no statistics.

The page and the printed audit both use them.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelsure._estimators.calibrated import GROUPED, Calibrated
from labelsure._estimators.wording import Wording, percents
from labelsure._policy.policy import Policy
from labelsure._reports.findings import FAILED, INCONCLUSIVE, PASSED, as_target
from labelsure._reports.lines import OVERALL, Tested

USUAL_TITLE = "Audit of a multi-label model"
_HEADLINES = {
    PASSED: "Passed: the results agree with the promise.",
    FAILED: "Failed: the promise does not hold on these rows.",
    INCONCLUSIVE: "Inconclusive: these rows cannot show whether the promise holds.",
}
_STEPS = {
    PASSED: [
        "You can approve the model for rows like these.",
        "In service, watch for a change in the data, have people label a random share of all rows, "
        "and audit again on those.",
    ],
    FAILED: [
        "Do not approve the model as it is.",
        "Look for a fault in the test data first. If there is none, calibrate the model on new "
        "rows like these, and audit it again on others.",
    ],
    INCONCLUSIVE: [
        "Do not approve the model yet. It has not been shown to be good or bad.",
        "Mend what stood in the way, as said above, and audit it again.",
    ],
}
_QUOTED_OR_ROWS = re.compile(r"(?<!\w)'[^']*'(?!\w)|\b(rows)\b")


class Account(NamedTuple):
    title: str
    row_name: str
    words: Wording
    checked: list[str]
    results: list[str]  # Counts first, and then rates.
    cost: str
    power: str
    label_measure: str

    def named(self, sentence: str) -> str:
        return with_row_name(self.row_name, sentence)

    def headline(self, outcome: str) -> str:
        return self.named(_HEADLINES[outcome])

    def steps(self, outcome: str, has_cautions: bool) -> list[str]:
        first, second = _STEPS[outcome]
        if outcome == PASSED and has_cautions:
            first = first.removesuffix(".") + ", if you accept that some of them fare worse."
        return [self.named(first), self.named(second)]


def with_row_name(row_name: str, sentence: str) -> str:
    """Names in quotes stay as they are."""
    return _QUOTED_OR_ROWS.sub(lambda match: row_name if match[1] else match[0], sentence)


def with_all_rows(sampled: Account, whole: Account) -> Account:
    """Large groups may have the harder rows, and people must then deal with every one of those."""
    lead = "That counts one from each group. Counting all rows, for which nothing is promised:"
    tally, cost = (
        sampled.named(f"{lead} {own[0].lower()}{own[1:]}") for own in (whole.results[0], whole.cost)
    )
    return sampled._replace(results=[*sampled.results, tally], cost=f"{sampled.cost} {cost}")


def what_was_checked(
    model: Calibrated, policy: Policy | None, words: Wording, tested: str
) -> Iterator[str]:
    calibration, ancestry = model.strata, model.schema.ancestry
    n_labels = len(model.label_names)
    yield f"The model is a {model.name} with {n_labels:,} labels. {words.task}"
    yield (
        f"It was calibrated on {calibration.describe_rows()}. Here its answers were compared with "
        f"the true labels of {tested}."
    )
    if ancestry:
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


def results(
    words: Wording,
    counts: dict[str, float],
    tested: Sequence[Tested],
    outcome: str,
    margin: float | None,
) -> Iterator[str]:
    yield words.tally.format(**counts)
    telling = [own.line for own in tested if own.line.is_telling]
    below = [line for line in telling if round(line.observed, 3) < line.target]
    for line in (line for line in telling if line.by == OVERALL):
        if outcome != FAILED or line not in below:  # Or else a finding gives it.
            target = as_target(line.target)
            yield f"The {words.measure} is {line.observed:.1%}, and the target is {target}."
    if outcome != PASSED:
        return
    if margin:
        yield f"With 95% confidence, it is at most {100 * margin:g} points below its target."
    if below and below[0].by == OVERALL:
        yield (
            "That is below the target, but a test on a sample always strays a little. A model that "
            f"keeps its promise does this badly in up to {100 * (below[0].chance or 0):.0f} of 100 "
            "such tests, so the audit passes."
        )
    elif below:
        yield (
            f"The target is missed by {len(below):,} of the {len(tested):,} figures that were "
            "tested. But a test on a sample always strays a little, and no promised figure strays "
            "further than that explains, so the audit passes."
        )


def cost(words: Wording, counts: dict[str, float]) -> str:
    cut = " The search stopped early in {n_cut:,} rows, so the true sizes are larger."
    return (words.cost + cut * bool(counts["n_cut"])).format(**counts)
