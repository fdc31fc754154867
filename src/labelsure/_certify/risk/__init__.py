"""A mean loss as a requirement, tested along a family of thresholds on the probabilities.

A label is predicted if its probability is at least the threshold. Each class here summarises the
calibration rows along one such family, and hands the family to the test in `_stats/fallback.py`.
"""
