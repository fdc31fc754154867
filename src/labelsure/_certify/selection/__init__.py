"""`SelectiveClassifier`: an accuracy among the rows that skip review, at any level."""
