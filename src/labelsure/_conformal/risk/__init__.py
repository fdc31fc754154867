"""Risk control: one label-set per row, with a loss under control."""
