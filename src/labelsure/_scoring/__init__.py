"""From a row to its scores: the classifier, the recalibrator, the measure and the search."""
