"""A model with its level, as it goes into service."""
