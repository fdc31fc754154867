"""Running the work of classifiers side by side."""

import warnings
from collections.abc import Iterable
from typing import Any

from sklearn.utils.parallel import Parallel


def run_side_by_side(tasks: Iterable[Any], n_jobs: int | None, **options: Any) -> list[Any]:
    """The results of scikit-learn's `delayed` tasks. The options are those of its `Parallel`.

    Each task clears and refills the warning filters, which all threads share, so some can get lost.
    The user's filters are put back afterwards, since one may make a `GuaranteeWarning` an error.
    """
    with warnings.catch_warnings():
        return list(Parallel(n_jobs, **options)(tasks))
