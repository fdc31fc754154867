"""The `random-forest` classifier."""

from sklearn.ensemble import RandomForestClassifier


def random_forest() -> RandomForestClassifier:
    """scikit-learn's random forest: 100 trees, each of which predicts every label."""
    return RandomForestClassifier()
