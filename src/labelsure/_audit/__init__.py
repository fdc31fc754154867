"""Judging a calibrated model on test rows: `audit` for one model, and `compare` for two policies.

These words are used throughout:

- An *event* is one thing that can be right or wrong: a true tag for a recall, an applied tag for a
  precision, or a row for an accuracy.
- A *unit* is a row or, where rows come in groups, a group. Units are independent of each other.
- The *level* is the error rate that a promise allows, and the *target* is 1 minus the level.
- The *pass mark* lies a little below the target. A figure must be proved to be above it to pass.
- A *line* is one promise's figure in one subset of the rows (`audit_row.py`).
- A *band* is a part of the rows that are about equally hard for the model.

The modules with the statistics make no sentences. To check an audit, read them in this order:

1. `sample.py`: which rows are tested.
2. `subsets.py` and `estimates.py`: the parts of those rows, and the figure seen in each.
3. `hypotheses.py`: the two tests of each promise, and how the 1% of false alarms is shared.
4. `pools.py`: parts with too few rows to pass alone. `auditor.py` runs steps 2 to 4.
5. `flaws.py` and `verdict.py`: what else stands in the way of a pass, and the verdict.

A comparison takes each policy through steps 1 to 4 in `policy_results.py`. Its paired tests are in
`differences.py`, and its verdict is in `preference.py`.

`cross_validation.py` stands apart: it measures a method, by fitting it many times.

`wording/` turns the results into sentences and pages, and decides no outcome.
"""
