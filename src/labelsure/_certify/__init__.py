"""Promises with a confidence: requirements, tested along a family of rules.

To check the guarantee of `certify`, begin with `guarantee.py`. It has the claim and its proof, and
names the code behind each step. The other modules have these jobs:

- **What is promised:** `requirements`, `mean_loss` and `arguments`.
- **What a rule does with a row,** with no label in sight: `families`, `decision_scores`,
  `row_scorers`, `tag_limit`, `answer_forms` and `plan`.
- **On training rows alone:** `choosing`, `screening`, `plans`, `row_plans`, `layout` and `explore`.
- **On the rows that certify:** `certifying`, which calls `guarantee` or `budget`, and through them
  `path` and `labelsure._stats`.
- **Estimates that promise nothing:** `outlook`, `forecast` and `advice`.
- **The faces:** `certify`, `estimator`, `rule`, `policy`, `explaining` and `sentences`. `selection`
  and `risk` bring two other estimators to the same test.
"""
