"""Verdicts: present, absent or undecided for each label."""
