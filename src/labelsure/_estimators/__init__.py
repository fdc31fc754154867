"""The scikit-learn estimators that put the flow together."""
