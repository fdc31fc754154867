"""Keeping a guarantee after deployment: the drift monitor and online control."""
