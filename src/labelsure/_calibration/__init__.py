"""What a calibration leaves: a summary for each stratum, and the p-values that follow from it."""
