"""Regions: the label-sets that cannot be ruled out."""
