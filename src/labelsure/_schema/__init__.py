"""What a model was given, and how every later table is matched to that."""
