"""The hierarchical attribute of Clus: paths for a tree, or parent/child links for a graph."""

import numpy as np

from labelsure.datasets._ancestors import closed
from labelsure.datasets._table import Matrix, Parents, Table

_ROOT = "root"


def read_classes(table: Table, declared: str, cells: list[str]) -> tuple[Matrix, Parents]:
    items = [item.strip(" \t'\"{}") for item in declared.split(",")]
    paths = [item.split("/") for item in items if item]
    is_graph = all(len(path) == 2 for path in paths) and not any("/" in cell for cell in cells)
    parents: Parents = {}
    for path in paths:
        names = path if is_graph else ["/".join(path[: n + 1]) for n in range(len(path))]
        for parent, child in zip([_ROOT, *names], names, strict=False):
            own = parents.setdefault(child, [])
            own += [] if parent in (_ROOT, *own) else [parent]
    parents.pop(_ROOT, None)
    column = {name: j for j, name in enumerate(parents)}
    Y = np.zeros((len(cells), len(column)), dtype=np.int8 if all(cells) else np.float32)
    for row, cell in enumerate(cells):
        tags = set(map(str.strip, cell.split("@"))) - {"", _ROOT}
        if odd := tags - column.keys():
            raise ValueError(f"{table.place(row)}: the hierarchy has no label {min(odd)!r}.")
        Y[row, [column[tag] for tag in tags] if cell else slice(None)] = 1 if cell else np.nan
    return closed(Matrix(Y, list(parents)), list(parents), lambda _: parents), parents
