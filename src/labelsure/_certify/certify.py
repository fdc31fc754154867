"""`certify`: from labelled rows and requirements to a policy."""

from collections.abc import Sequence
from typing import Any

from labelsure._certify.estimator import TriageClassifier
from labelsure._certify.policy import Policy
from labelsure._estimators.taught_rows import TrainOn
from labelsure._runtime.progress import progress
from labelsure._tables.shapes import Data


def certify(
    X: Data,
    Y: Data,
    *,
    groups: Data = None,
    strata: Data = None,
    label_names: Sequence[str] | None = None,
    train_on: TrainOn | None = None,
    ignore_columns: Sequence[str] = (),
    spot_check: float = 0,
    verified: bool = False,
    **parameters: Any,
) -> Policy:
    """Say what you require, and get the policy that meets it with the least review.

    Some of the rows choose the rule, and the others certify it. The same rows give the same policy.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Your model's scores, for rows that it was not trained on: probabilities, or any others in
        which higher means likelier, such as logits, cosines or percentages.
    Y : array-like of shape (n, d)
        Their true labels, as 0 and 1 or as a list of tags per row. Or a backlog's finished table:
        its spot checks are then the sample, and its other reviews join `train_on`.
    groups : array-like of shape (n,), optional
        Rows that belong together, such as one patient's. The promise is still about all rows.
    strata : array-like of shape (n,) or (n, k), optional
        The requirements then hold within each, such as each hospital.
    label_names : sequence of str, optional
        Names for the labels, if Y has none.
    train_on : tuple (X, Y) or (X, Y, groups), optional
        More labelled rows of any origin, such as those that people reviewed last month. They teach
        the scorer and never test it, so more of the other rows can certify.
    ignore_columns : sequence of str
        Columns of data frames that have no bearing on the labels or the scores. The policy
        remembers them.
    spot_check : float, default=0
        The share of all rows that the policy flags at random, to renew it on.
    verified : bool, default=False
        States that a person checked every label, though the labels seem to be made from the scores.
    **parameters
        The requirements: `precision`, `recall`, `label_precision`, `label_recall`, `accuracy`,
        `max_loss` and `review`. `TriageClassifier` describes them, and its other parameters go here
        too. To see which targets are within reach, call `explore` first.

    Returns
    -------
    Policy

    Raises
    ------
    GuaranteeError
        If the requirements cannot be met. It says which one is in the way, and what would help. If
        it also says that nothing was tested, asking again with other targets does not weaken the
        guarantee.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 2))
    >>> Y = rng.random(P.shape) < P
    >>> policy = certify(P, Y, label_names=["cat", "dog"], precision=0.95, recall=0.95)
    >>> policy.predict([[0.99, 0.02], [0.6, 0.4]])["selected"].tolist()
    [True, False]
    """
    model = TriageClassifier(**parameters)
    with progress():
        model.fit(
            X,
            Y,
            label_names=label_names,
            strata=strata,
            groups=groups,
            train_on=train_on,
            ignore_columns=ignore_columns,
            verified=verified,
        )
    return Policy(model, spot_check=spot_check)
