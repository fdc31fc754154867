"""Tests and bounds, as functions on arrays. Nothing here knows of labels or policies.

Every promise with a confidence rests on `fallback.py`. It takes its p-values from `binomial.py` if
each unit is simply right or wrong, and otherwise from `betting.py`. A *unit* is what is drawn
independently: a row, or a group of rows.
"""
