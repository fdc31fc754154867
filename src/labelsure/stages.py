"""How a measure or a label space opts into the pruned search."""

from labelsure._plugins.stages import Constraints, Logits, Penalty, Squares, Stages, Table

__all__ = ["Constraints", "Logits", "Penalty", "Squares", "Stages", "Table"]
