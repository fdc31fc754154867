"""What was checked, on which rows, and on what assumptions, in sentences."""

from collections.abc import Iterator, Sequence

from labelsure._audit.hypotheses import PromiseTest
from labelsure._audit.sample import AnsweredRows
from labelsure._certify.policy import Policy
from labelsure._estimators.calibrated import GROUPED, Calibrated
from labelsure._estimators.wording import percents


def describe_test_rows(tested: AnsweredRows, n_given: int) -> str:
    rows = tested.rows
    text = f"{rows.n_rows:,} rows"
    if rows.groups and tested.model.rule.adds_up_groups:
        return f"{text} in {len(rows.groups.names):,} groups"
    if rows.groups:
        return f"{text}, one from each group, of {n_given:,} rows given"
    if n_given > rows.n_rows:
        return f"{text} of {n_given:,} given"
    return text


def scope_of_pass(tested: AnsweredRows) -> str:
    """A sentence on the largest group that a pass covers, or "" if the size does not matter.

    It matters if the promise counts every row of a group, since one huge group could then outweigh
    all those that were tested.
    """
    model = tested.model
    largest_group = tested.rows.largest_group
    if largest_group is None or not model.rule.adds_up_groups:
        return ""
    if model.result.largest_group is not None:
        largest_group = min(largest_group, model.result.largest_group)
    size = "one row" if largest_group == 1 else f"up to {largest_group:,} rows"
    return f"This result covers groups of {size}, and says nothing about larger ones."


def assumptions_of(tested: AnsweredRows) -> Iterator[str]:
    model = tested.model
    yield "New rows come from the same source as these. If that changes, the promise ends."

    if model.result.is_approximate:
        yield "The model behaves like the copies of it that were trained on fewer rows."
    else:
        yield "The calibration rows played no part in training or in choosing the settings."

    n_strata = len(model.result.calibrators.keys() - {None})
    if n_strata > 0:
        yield (
            f"The promise holds within each of {n_strata:,} strata or bands, and in no finer "
            "subgroup."
        )
    else:
        yield "The promise is about all rows together, and not about any single one or subgroup."

    if tested.rows.groups:
        yield "The rows come in groups, such as one patient's. The promise is about new groups."
        if not model.rule.adds_up_groups:
            yield "Each group counts the same, so a group with many rows may fare worse."
    else:
        yield "The rows are unrelated. Two rows from one patient or author, say, would not be."

    if tested.rows.unknown is not None or model.estimator.missing_labels == "ignore":
        yield (
            "Unknown tags are left out. The promise is about the tags that would be "
            "tested, and needs new rows to be tested as the calibration rows were."
        )


def meaning_of_confidence(tests: Sequence[PromiseTest]) -> str:
    """A sentence on the promise's confidence, or "" for a promise on average, which has none."""
    if not any(test.shortfall_test and test.shortfall_test.is_about_this_model for test in tests):
        return ""
    return (
        "The confidence is the chance that the calibration rows, which are only a sample, lead to "
        "a model that keeps the promise."
    )


def what_was_checked(model: Calibrated, policy: Policy | None, test_rows: str) -> Iterator[str]:
    yield (
        f"The model has {len(model.label_names):,} labels, which it can put on rows as tags. "
        f"{model.rule.wording().task}"
    )
    yield (
        f"It was calibrated on {model.result.describe_rows()}: their true tags were used to set "
        f"how cautious it is. Here its answers were compared with the true tags of {test_rows}."
    )
    if model.schema.ancestry:
        yield "Its labels form a hierarchy. A true tag counts together with all those above it."
    if policy is None:
        return

    yield "It is a policy: its settings are fixed in its file, so those checked here go into use."
    if policy.review:
        budget = f"It was set up for a budget: about {percents(policy.review)} go to review."
        if model.has_groups:
            budget += GROUPED
        yield budget
    if policy.spot_check:
        yield f"It flags {percents(policy.spot_check)} of all rows at random, for spot checks."
