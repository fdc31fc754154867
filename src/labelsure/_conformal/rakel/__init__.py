"""CP-RAkEL: one member per small subset of the labels."""
