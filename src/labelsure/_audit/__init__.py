"""Judging a calibrated model on test rows: `audit` for one model, and `compare` for two policies.

The statistics come first, and make no sentences. To check an audit, read them in this order:

1. `sample.py`: which rows are tested.
2. `subsets.py` and `estimates.py`: the parts of those rows, and the figure seen in each.
3. `hypotheses.py`: the two tests of each promise, and how the 1% of false alarms is shared.
4. `pools.py`: parts that are too thin to be shown alone. `auditor.py` runs steps 2 to 4.
5. `flaws.py` and `verdict.py`: what else stands in the way of a pass, and the verdict.

A comparison takes each policy through steps 1 to 4 in `policy_results.py`. Its paired tests are in
`differences.py`, and its verdict is in `preference.py`.

`cross_validation.py` stands apart: it measures a method, by fitting it many times.

`wording/` turns the results into sentences and pages, and decides no outcome.
"""
