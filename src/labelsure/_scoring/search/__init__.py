"""From a threshold to the label-sets under it."""
