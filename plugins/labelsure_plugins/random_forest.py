"""The `random-forest` classifier."""

from sklearn.ensemble import RandomForestClassifier


def random_forest() -> RandomForestClassifier:
    """scikit-learn's random forest: 100 trees, each of which predicts every label.

    Examples
    --------
    >>> random_forest().n_estimators
    100
    """
    return RandomForestClassifier()
