"""Selection: the rows that can be accepted without review."""
