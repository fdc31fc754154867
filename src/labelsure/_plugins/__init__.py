"""What the author of a plugin must know."""
