"""Promises on average: regions, RAkEL, verdicts and risk control."""
