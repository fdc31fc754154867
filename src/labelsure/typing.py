"""Names for the array types in the protocols: float64, integer and boolean NumPy arrays."""

from labelsure._tables.shapes import Bools, Floats, Ints

__all__ = ["Bools", "Floats", "Ints"]
