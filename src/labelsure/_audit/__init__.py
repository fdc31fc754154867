"""Judging a calibrated model on test rows."""
