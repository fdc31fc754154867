"""Promises with a confidence: requirements, tested along a family of rules.

To check the guarantee, read `requirements.py`, `families.py` and then `guarantee.py`. Those are all
that touch the labels of the rows that certify. `choosing.py` and `layout.py` see only training
rows, and `forecast.py` and `advice.py` give estimates that promise nothing.
"""
