"""Two policies on the same rows: should the new one take the old one's place?"""

import os
from collections.abc import Sequence

import attrs
import pandas as pd

from labelsure._audit.differences import changed_answers, differences_between
from labelsure._audit.policy_results import results_of
from labelsure._audit.preference import Preference
from labelsure._audit.wording.comparison import (
    ComparisonAccount,
    Contender,
    comparison_text,
    write_comparison,
)
from labelsure._audit.wording.comparison_page import comparison_page
from labelsure._audit.wording.rendering import write_page
from labelsure._certify.policy import Policy, model_in_service
from labelsure._data.pairing import quoted_names, require_same_rows, row_index
from labelsure._estimators.finished_rows import fair_rows_for
from labelsure._estimators.unread_columns import later_tables
from labelsure._tables.shapes import Data


@attrs.frozen(eq=False, repr=False)
class Comparison:
    """What `compare` found. It prints as a few sentences, and a notebook shows its page.

    Attributes
    ----------
    outcome : {"better", "worse", "no clear difference"}
    reasons : tuple of str
        Why, in counts.
    requirements : pandas.DataFrame
        For each requirement, its target and what each policy reached.
    labels : pandas.DataFrame
        For each label that some row has: its `positives`, and the share of those that the `old`
        and the `new` policy apply or show to a person. The clearest loss comes first.
    changed : pandas.DataFrame
        The rows whose answer changed, with their index: the `truth` and, for each policy, the tags
        that it applies and the tags, or the whole row, that it shows to a person.
    """

    outcome: str
    reasons: tuple[str, ...]
    requirements: pd.DataFrame
    labels: pd.DataFrame
    changed: pd.DataFrame
    _account: ComparisonAccount

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Write the comparison as one self-contained page, if given a path, and return its text."""
        return write_page(lambda: comparison_page(self._account, is_whole=True), path)

    def _repr_html_(self) -> str:
        return comparison_page(self._account, is_whole=False)

    def __repr__(self) -> str:
        return comparison_text(self._account)


def compare(
    old: Policy,
    X_old: Data,
    new: Policy,
    X_new: Data,
    Y: Data,
    *,
    groups: Data = None,
    strata: Data = None,
    ignore_columns: Sequence[str] = (),
    verified: bool = False,
    title: str | None = None,
    row_name: str | None = None,
    old_name: str | None = None,
    new_name: str | None = None,
) -> Comparison:
    """Say whether a new policy is better or worse than the old one, on rows that neither has seen.

    A broken promise comes first. If the old policy fails a requirement and the new one fails none,
    the new one is never worse. It is better, whatever it costs, if it meets its requirements and
    does better where the old one fails.

    Otherwise it is worse if it fails a requirement that the old one keeps, clearly needs more
    review, or has clearly lost a label: the share of that label's true tags that it finds falls by
    over 20 percentage points, or the share that it applies without a person falls by over 50. It is
    better if none of that is so, it meets its requirements, and it clearly needs less review or
    reaches a clearly higher accuracy on the same budget. If that budget is their only requirement,
    both use it up, so a gap in review decides nothing.

    Tests are paired by row, or by group, and allow for the number of labels.

    Parameters
    ----------
    old, new : Policy
        With the same requirements and labels.
    X_old, X_new : n rows
        Each one's own scores for the same rows, in the same order.
    Y : array-like of shape (n, d)
        The true labels. Of a backlog's finished table, only the spot checks count.
    groups, strata : array-like of shape (n,), optional
        Needed if a policy has them.
    ignore_columns : sequence of str
        Columns of data frames that have no bearing on the labels or the scores, beside those that
        each policy remembers.
    verified : bool, default=False
        States that a person checked every label, though they show far fewer errors than expected.
    title : str, optional
        The heading of the report, such as the names of the task and the data.
    row_name : str, optional
        What the report calls the rows, in the plural, such as "tickets".
    old_name, new_name : str, optional
        What the report calls each policy, such as its model's name and version.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from labelsure import certify
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (8000, 3))
    >>> Y, noisy = rng.random(P.shape) < P, 0.5 * P + 0.5 * rng.random(P.shape)
    >>> old, new = (certify(X[:4000], Y[:4000], accuracy=0.8, measure=None) for X in (noisy, P))
    >>> compare(old, noisy[4000:], new, P[4000:], Y[4000:]).outcome
    'better'
    """
    _require_alike(old, new)
    require_same_rows(row_index(X_old), X_new=X_new)
    has_index = row_index(X_old) is not None
    fair_old = fair_rows_for(model_in_service(old), X_old, Y, strata=strata, groups=groups)
    fair_new = fair_rows_for(model_in_service(new), X_new, Y, strata=strata, groups=groups)
    X_old, X_new = fair_old.X, fair_new.X
    strata, groups = fair_old.beside.values()
    keys = [strata, groups]
    X_old, Y_old = later_tables(old.model.schema_, X_old, fair_old.Y, ignore_columns, keys)
    X_new, Y_new = later_tables(new.model.schema_, X_new, fair_new.Y, ignore_columns, keys)
    old_results = results_of("old", old, X_old, Y_old, strata, groups, verified)
    new_results = results_of("new", new, X_new, Y_new, strata, groups, verified)

    is_one_budget = model_in_service(old).rule.spends_budget
    differences = differences_between(old_results, new_results, is_one_budget)
    preference = Preference(old_results, new_results, differences)

    changed = changed_answers(differences, row_index(X_old))
    if fair_old.roles is not None and not has_index:  # These are positions among the spot checks.
        changed.index = fair_old.roles.fair_rows()[changed.index]
    account = write_comparison(
        preference,
        Contender(old_name or "", model_in_service(old)),
        Contender(new_name or "", model_in_service(new)),
        n_changed=len(changed),
        title=title,
        row_name=row_name,
    )
    return Comparison(
        outcome=preference.outcome,
        reasons=account.reasons,
        requirements=account.requirements,
        labels=differences.recalls,
        changed=changed,
        account=account,
    )


def with_files(comparison: Comparison, files: dict[str, str]) -> Comparison:
    """The comparison with these entries in its record, for the files that it came from."""
    return attrs.evolve(comparison, account=attrs.evolve(comparison._account, files=files))


def _require_alike(old: Policy, new: Policy) -> None:
    if not (isinstance(old, Policy) and isinstance(new, Policy)):
        raise ValueError("Only policies can be compared, such as certify gives.")
    old_model = model_in_service(old)
    new_model = model_in_service(new)

    unshared_labels = sorted(set(old_model.label_names) ^ set(new_model.label_names))
    if unshared_labels:
        raise ValueError(
            f"Only one of the policies has the labels {quoted_names(unshared_labels)}. Give both "
            "the same."
        )
    if old_model.rule.required != new_model.rule.required:
        raise ValueError(
            "The policies have different requirements, so certify both for the same ones. The old: "
            f"{old_model.promise} The new: {new_model.promise}"
        )
