"""From scores, their truth and the user's requirements to a policy."""

from collections.abc import Sequence
from typing import Any

from labelsure._estimators.triage.estimator import TriageClassifier
from labelsure._policy.policy import Policy
from labelsure._runtime.progress import progress
from labelsure._tables.shapes import Data


def certify(
    X: Data,
    Y: Data,
    *,
    groups: Data = None,
    strata: Data = None,
    label_names: Sequence[str] | None = None,
    spot_check: float = 0,
    **parameters: Any,
) -> Policy:
    """Say what you require, and get the policy that meets it with the least review.

    Some of the rows choose the rule, and the others certify it. The same rows give the same policy.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Your model's probabilities, for rows that it was not trained on.
    Y : array-like of shape (n, d)
        Their true labels, as 0 and 1 or as a list of tags per row.
    groups : array-like of shape (n,), optional
        Rows that belong together, such as one patient's. The promise is still about all rows.
    strata : array-like of shape (n,) or (n, k), optional
        The requirements then hold within each, such as each hospital.
    label_names : sequence of str, optional
        Names for the labels, if Y has none.
    spot_check : float, default=0
        The share of all rows that the policy flags at random, to renew it on.
    **parameters
        The requirements: `precision`, `recall`, `label_recall`, `accuracy` and `review`. Also any
        other parameter of `TriageClassifier`.

    Returns
    -------
    Policy

    Raises
    ------
    GuaranteeError
        If the requirements cannot be had. It says which one binds, and what would do.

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
        model.fit(X, Y, label_names=label_names, strata=strata, groups=groups)
    return Policy(model, spot_check=spot_check)
