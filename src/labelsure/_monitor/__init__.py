"""Keeping a guarantee after deployment: the drift monitor and online control.

The monitor reduces each row to a few numbers (`summaries.py`), and tests that they stay
exchangeable (`watch.py`). `repeats.py`, `fairness.py` and `groups.py` deal with three kinds of
input that would ring a false alarm. `monitor.py` joins these, and `wording.py` has its sentences.
"""
