"""How valid and how informative a conformal predictor is on test rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from labelsure._conformal.regions.estimator import RegionEstimator
from labelsure._data.labels import read_answers, read_label_names
from labelsure._data.numbers import read_level
from labelsure._data.pairing import column_names
from labelsure._data.sample import Sample
from labelsure._estimators.base import calibrated
from labelsure._plugins.exceptions import SearchWarning
from labelsure._runtime.warning import warn
from labelsure._scoring.losses import RowLoss
from labelsure._scoring.search.regions import Regions, contains_labels, truth_for_regions
from labelsure._scoring.search.walk import agreement
from labelsure._tables.cells import count_rows, take_rows
from labelsure._tables.shapes import Component, Data, Floats

__all__ = [
    "coverage",
    "cut_share",
    "empty_share",
    "mean_confidence",
    "mean_credibility",
    "mean_loss",
    "n_criterion",
    "observed_excess",
    "observed_fuzziness",
    "region_size_scorer",
    "s_criterion",
    "selection_scorer",
]

# Tables of p-values are made for blocks of rows, each with about so many entries (128 MiB).
_TABLE_ENTRIES_AT_ONCE = 1 << 24
# A grid search squares its scores, and they must stay finite. So none is below -2 to this power.
_LARGEST_SIZE_EXPONENT = 480


def coverage(regions: Regions, Y: Data) -> float:
    """The share of regions that hold their true label-set. Wholly unknown rows are left out.

    Parameters
    ----------
    regions : Regions
    Y : array-like of shape (n, d)
        The true labels.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> Y = rng.random(P.shape) < P
    >>> from labelsure import ConformalClassifier
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, Y)
    >>> round(coverage(model.predict_regions(P), Y), 1)
    0.9
    """
    labels, unknown = truth_for_regions(regions, Y)
    is_covered = contains_labels(regions, labels, unknown)
    if unknown is not None:
        has_known_label = ~unknown.all(axis=1)
        is_covered = is_covered[has_known_label]
    return float(is_covered.mean())


def cut_share(regions: Regions) -> float:
    """The share of rows whose search ran out of its budget, so that their list is incomplete.

    Parameters
    ----------
    regions : Regions

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> cut_share(model.predict_regions(P))
    0.0
    """
    is_cut = ~regions.complete
    return float(is_cut.mean())


def empty_share(regions: Regions) -> float:
    """The share of regions that are known to hold no label-set.

    Parameters
    ----------
    regions : Regions

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> empty_share(model.predict_regions([[0.9, 0.1], [0.5, 0.5]], significance=0.5))
    0.5
    """
    is_empty = (regions.sizes == 0) & regions.complete
    return float(is_empty.mean())


def n_criterion(regions: Regions) -> float:
    """The mean number of label-sets per region. If rows were cut, a warning gives their share.

    Parameters
    ----------
    regions : Regions

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> 1 < n_criterion(model.predict_regions(P)) < 4
    True
    """
    share_cut = cut_share(regions)
    if share_cut > 0:
        warn(
            f"The search budget cut {share_cut:.1%} of the rows short, so the mean size is a lower "
            "bound. Raise search_budget to count further.",
            SearchWarning,
        )
    return float(regions.sizes.mean())


def observed_excess(regions: Regions, Y: Data) -> float:
    """The mean number of false label-sets per region. It warns as `n_criterion` does.

    Parameters
    ----------
    regions : Regions
    Y : array-like of shape (n, d)
        The true labels.

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> observed_excess(model.predict_regions([[0.9, 0.5]]), [[1, 0]])
    1.0
    """
    labels, unknown = truth_for_regions(regions, Y)
    mean_size = n_criterion(regions)
    if unknown is None:
        # A cut region may cover its truth without having listed it.
        return max(mean_size - coverage(regions, Y), 0.0)

    # A label-set that agrees with every known label may be the true one, so it is not false.
    n_agreeing = []
    for labelsets, row_labels, row_unknown in zip(regions, labels, unknown, strict=True):
        agrees = (labelsets == row_labels) | row_unknown
        n_agreeing.append(agrees.all(axis=1).sum())
    return mean_size - float(np.mean(n_agreeing))


def mean_loss(
    predicted: Data, Y: Data, loss: Component = None, *, missing_labels: str = "refuse"
) -> float:
    """The mean loss of predicted labels, over the rows that count; NaN if none does.

    Parameters
    ----------
    predicted, Y : array-like or sparse of shape (n, d)
        0 and 1.
    loss : str, Loss or function, default=None
        As `risk` in `RiskController`. None is "recall", whose loss is 1 minus the recall.
    missing_labels : {"refuse", "ignore"}, default="refuse"
        With "ignore", the cells in which Y is NaN are left out.

    Examples
    --------
    >>> mean_loss([[1, 0], [1, 1]], [[1, 1], [0, 1]], "recall")
    0.25
    """
    names = read_label_names(predicted, None)
    if column_names(Y) and not column_names(predicted):
        names = read_label_names(Y, None)

    is_sparse = sparse.issparse(predicted)
    sample = Sample.read(predicted, Y, names, missing=missing_labels, is_sparse=is_sparse)
    rows = sample.labelled()
    row_loss = RowLoss.make(loss, names)
    answers = read_answers(rows.X, names, (0, 1))
    losses = row_loss.of(answers, rows.Y, rows.unknown)

    if np.isnan(losses).all():
        return np.nan
    return float(np.nanmean(losses))


def s_criterion(model: RegionEstimator, X: Data, *, strata: Data = None) -> float:
    """The mean sum of a row's p-values. It needs a label space small enough for a table.

    Parameters
    ----------
    model : ConformalClassifier or RakelClassifier
    X : n rows
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> round(s_criterion(model, [[0.9, 0.5]]), 2)
    1.01
    """
    return float(_p_value_sums(model, X, None, strata).mean())


def observed_fuzziness(model: RegionEstimator, X: Data, Y: Data, *, strata: Data = None) -> float:
    """The mean sum of the p-values of a row's false label-sets.

    Parameters
    ----------
    model : ConformalClassifier or RakelClassifier
    X : n rows
    Y : array-like of shape (n, d)
        The true labels.
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> round(observed_fuzziness(model, [[0.9, 0.5]], [[1, 0]]), 2)
    0.54
    """
    return float(_p_value_sums(model, X, Y, strata).mean())


def mean_confidence(model: RegionEstimator, X: Data, *, strata: Data = None) -> float:
    """The mean of 1 minus the second-largest p-value.

    Parameters
    ----------
    model : ConformalClassifier or RakelClassifier
    X : n rows
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> round(mean_confidence(model, [[0.9, 0.2]]), 2)
    0.81
    """
    return float(model.confidence(X, strata=strata).mean())


def mean_credibility(model: RegionEstimator, X: Data, *, strata: Data = None) -> float:
    """The mean of the largest p-value.

    Parameters
    ----------
    model : ConformalClassifier or RakelClassifier
    X : n rows
    strata : array-like of shape (n,), optional
        Needed if the model was calibrated within strata.

    Examples
    --------
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> round(mean_credibility(model, [[0.9, 0.1]]), 2)
    0.93
    """
    return float(model.credibility(X, strata=strata).mean())


def region_size_scorer(significance: float = 0.1) -> Callable[..., float]:
    """A `scoring=` for scikit-learn's searches: minus the mean region size.

    A row whose search ran out of its budget counts as all 2**d label-sets. Otherwise a model could
    win just because its lists were left incomplete.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((200, 2))
    >>> model = ConformalClassifier("precomputed", "euclidean", random_state=0).fit(P, P > P[::-1])
    >>> -4 < region_size_scorer(0.1)(model, P) < -1
    True
    """
    return partial(_negative_size, significance=read_level(significance))


def selection_scorer(significance: float = 0.1) -> Callable[..., float]:
    """A `scoring=` for scikit-learn's searches: the share of rows that are selected.

    The search looks at every row that it is given, so calibrate its winner on others.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import SelectiveClassifier
    >>> rng = np.random.default_rng(0)
    >>> P = rng.beta(0.1, 0.2, (4000, 3))
    >>> model = SelectiveClassifier("precomputed", random_state=0).fit(P, rng.random(P.shape) < P)
    >>> selection_scorer(0.1)(model, [[0.99, 0.02, 0.01], [0.6, 0.4, 0.5]])
    0.5
    """
    return partial(_share_selected, significance=read_level(significance))


# The scorers are partials of these two, because a parallel search must pickle them.
def _negative_size(model: Component, X: Data, Y: Data = None, *, significance: float) -> float:
    model, X = _last_step(model, X)
    regions = model.predict_regions(X, significance)
    n_labels = len(regions.label_names)
    size_if_cut = 2.0 ** min(n_labels, _LARGEST_SIZE_EXPONENT)
    sizes = np.where(regions.complete, regions.sizes, size_if_cut)
    return -float(sizes.mean())


def _share_selected(model: Component, X: Data, Y: Data = None, *, significance: float) -> float:
    model, X = _last_step(model, X)
    return float(model.select(X, significance).mean())


def _last_step(model: Component, X: Data) -> tuple[Component, Data]:
    """A pipeline's last step, and X as that step gets it. Any other model is its own last step."""
    if not isinstance(model, Pipeline):
        return model, X
    if len(model) > 1:
        X = model[:-1].transform(X)
    return model[-1], X


def _p_value_sums(model: RegionEstimator, X: Data, Y: Data, strata: Data) -> Floats:
    """Each row's sum of p-values, less those of the label-sets that agree with Y, if given."""
    truth = None
    if Y is not None:
        truth = calibrated(model).read_sample(X, Y, strata)
    X = calibrated(model).read_inputs(X)
    n_rows = count_rows(X)
    candidates = model.candidates()
    rows_per_block = max(1, _TABLE_ENTRIES_AT_ONCE // len(candidates))

    sums = np.empty(n_rows)
    for top in range(0, n_rows, rows_per_block):
        rows = slice(top, top + rows_per_block)
        block_strata = None if strata is None else take_rows(strata, rows)
        p_values = model.p_value_table(take_rows(X, rows), strata=block_strata)
        if truth is not None:
            unknown = np.False_ if truth.unknown is None else truth.unknown[rows]
            may_be_true = agreement(truth.Y[rows], unknown, candidates)
            p_values[may_be_true] = 0
        sums[rows] = p_values.sum(axis=1)
    return sums
