"""The sentences and pages of audits and comparisons. Nothing here decides an outcome.

`account.py` gathers an audit's sentences, and `text.py` and `page.py` lay them out.
"""
