"""A backlog in words: how far it has come, and what its finished table promises."""

from labelsure._certify.backlog.stages import InService, Learning, Stage, Testing
from labelsure._certify.requirements import Accuracy, Precision, Recall, Requirement, few_enough
from labelsure._estimators.wording import percents

_MOST_REQUIREMENTS_STATED = 8


def status(stage: Stage, n_rows: int, n_tagged: int, n_pending: int) -> str:
    tagged = f"People have tagged {n_tagged:,} of the {n_rows:,} rows"
    if n_pending == 0:
        saved = n_rows - n_tagged
        return (
            f"The job is done. {tagged} ({n_tagged / n_rows:.1%}), and the model the other "
            f"{saved:,}, which saves {saved / n_rows:.1%} of the work.\n"
            f"{promise(stage, is_all_tagged=saved == 0)}"
        )
    if stage.n_later is None:
        return f"{tagged}. After {n_pending:,} more, the job can estimate how many remain."
    if stage.n_later == 0:
        return f"{tagged}, and {n_pending:,} remain."
    n_estimated = float(f"{n_pending + stage.n_later:.2g}")
    n_remaining = min(max(n_estimated, n_pending), n_rows - n_tagged)
    return (
        f"{tagged}, and about {n_remaining:,.0f} remain. Of those, {n_pending:,} can be tagged "
        "before the job needs their answers."
    )


def promise(stage: Stage, is_all_tagged: bool) -> str:
    if is_all_tagged:
        return "A person tagged every row, so the table is just what people said."
    if isinstance(stage, InService):
        return f"The policy's promise is about new rows at large, not this batch. {stage.promise}"

    assert isinstance(stage, Learning | Testing)
    requirements = stage.requirements
    statements = [statement(required) for required in requirements.each]
    if len(statements) > _MOST_REQUIREMENTS_STATED:
        n_further = len(statements) - _MOST_REQUIREMENTS_STATED + 1
        statements[-n_further:] = [f"the other {n_further} requirements hold"]
    sentences = [
        f"With {percents(requirements.confidence)} confidence, in the finished table "
        f"{', and '.join(statements)}.",
        "The truth is what the people who tagged would have said.",
    ]
    scope = scope_of(stage) if isinstance(stage, Testing) else None
    return " ".join([*sentences, scope] if scope else sentences)


def scope_of(stage: Testing) -> str | None:
    """The one limit of the promise, where it has one."""
    most_lost = stage.test.most_lost_tags
    if stage.requirements.target(Recall) is None or most_lost >= len(stage.test.label_names):
        return None
    return (
        f"A row that lacks more than {most_lost} of its true tags counts as lacking {most_lost}, "
        "since no sample can rule out a rare row that lacks very many."
    )


def statement(required: Requirement) -> str:
    at_least = f"at least {percents(required.target)} of the"
    if isinstance(required, Accuracy):
        return f"{at_least} rows have {few_enough('wrong or missing tag', required.tolerance)}"
    tags = "tags" if required.label is None else f"{required.label!r} tags"
    if isinstance(required, Precision):
        return f"{at_least} {tags} are true"
    return f"{at_least} true {tags} are there"
