"""The `random-forest` classifier."""

from typing import Any

from sklearn.ensemble import RandomForestClassifier


def random_forest() -> Any:
    """scikit-learn's random forest: 100 trees, each of which predicts every label."""
    return RandomForestClassifier()
