"""From held-out scores to p-values and thresholds, and keeping those rows held out."""
