"""Training a classifier, and getting probabilities from it."""
