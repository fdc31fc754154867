"""A hierarchy from a table of children and parents, or from an ontology."""

import io
import re
from itertools import chain

from labelsure._data.ancestry import respellings
from labelsure._data.pairing import loosely, shown
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.extras import import_extra
from labelsure._runtime.warning import warn
from labelsure.datasets._arff import is_arff, read_arff, read_mulan_labels
from labelsure.datasets._formats import read_table
from labelsure.datasets._table import Parents, Table
from labelsure.datasets._tags import refuse_errors, split_cells
from labelsure.datasets._text import PathLike, lines_of, suffix_of

_PARENT = re.compile(r"(.*_)?(parents?|broader|is_a|super_?(class|category))_?(?P<kind>.*)")
_NO_PLAIN_LINK = re.compile(r"relationship:|is_a:[^!]*\{.*\bgci_")
_BY_POSITION = ["first column", "second column"]


def load_hierarchy(path: PathLike, *, encoding: str = "utf-8") -> dict[str, list[str]]:
    """Read which label lies under which.

    Parameters
    ----------
    path : path-like
        A table of children and parents, an OBO ontology (its `is_a` links, without obsolete
        terms), nested Mulan XML, or an ARFF file that has a hierarchy.
    encoding : str, default="utf-8"
        Of its text. XML declares its own.

    Returns
    -------
    dict[str, list of str]
        Each label's parents. A top label has an empty list.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("parents.csv").write_text("label,parent\\ncat,animal\\n")
    >>> load_hierarchy("parents.csv")
    {'cat': ['animal'], 'animal': []}
    """
    suffix = suffix_of(path)
    if suffix == ".obo":
        parents = _of_ontology(path, encoding)
    elif suffix == ".xml":
        parents = read_mulan_labels(path)
    elif is_arff(path):
        parents = read_arff(path, None, encoding, False)[0].parents or {}
    else:
        parents = _of_table(path, encoding)
    if not any(parents.values()):
        raise ValueError(f"{path} holds no hierarchy: it gives no label a parent.")
    return parents | {name: [] for own in parents.values() for name in own if name not in parents}


def _of_ontology(path: PathLike, encoding: str) -> Parents:
    # obonet parts stanzas at blank lines alone, and logs a complaint if the ontology has no name.
    tidy = (" ".join(line.split()) for line in lines_of(path, encoding))
    lines = (line for line in tidy if line and not _NO_PLAIN_LINK.match(line))
    text = "\n".join(["ontology: labels", *lines]).replace("\n[", "\n\n[")
    try:
        graph = import_extra("obonet", "files").read_obo(io.StringIO(text), ignore_obsolete=False)
    except (ValueError, KeyError) as error:
        raise ValueError(f"{path} is not valid OBO: {' '.join(str(error).split())}") from error
    live = {term: None for term, flag in graph.nodes(data="is_obsolete") if flag != "true"}
    return {term: [above for above in graph[term] if above in live] for term in live}


def _of_table(path: PathLike, encoding: str) -> Parents:
    try:
        table = read_table(path, encoding)
    except ValueError:  # A first line of data may be no possible header.
        table = read_table(path, encoding, _BY_POSITION)
    if columns := _named_columns(table):
        return _links(table, *columns, range(len(table)))
    if len(table.names) != 2:
        raise ValueError(
            f"{path} needs a column called 'label' and one called 'parent'. Its columns are "
            f"{shown(table.names)}."
        )
    table = read_table(path, encoding, _BY_POSITION)
    first, later = table.names, {*table.texts(0)[1:], *table.texts(1)[1:]} - {""}
    if may_be_data := first == _BY_POSITION:  # Parquet and JSON keep their own names.
        first = [table.texts(0)[0], table.texts(1)[0]]
        if not all(first) or later.intersection(first):
            return _links(table, 0, 1, range(len(table)))
    warn(
        f"{path}: {shown(first)} is taken for a header, with children in the first column and "
        "parents in the second. To be sure, begin the file with the header label,parent.",
        LabelsureWarning,
    )
    return _links(table, 0, 1, range(may_be_data, len(table)))


def _named_columns(table: Table) -> tuple[int, int] | None:
    """Of children and of parents. Beside "parent_id", the children are in "id"."""
    names = list(map(loosely, table.names))
    above = {j: match["kind"] for j, name in enumerate(names) if (match := _PARENT.fullmatch(name))}
    if not above and len(names) == 2 and "child" in names:
        return names.index("child"), 1 - names.index("child")
    if len(above) != 1:
        return None
    [(parent, kind)] = above.items()
    others = [j for j, name in enumerate(names) if j != parent and name]
    for pattern in "child.*", f"(.*_)?{re.escape(kind)}", "label", ".*":
        if len(found := [j for j in others if re.fullmatch(pattern, names[j])]) == 1:
            return found[0], parent
    return None


def _links(table: Table, child: int, parent: int, rows: range) -> Parents:
    for column in child, parent:
        refuse_errors(table, column)
    children, cells = table.texts(child), table.texts(parent)
    parents: Parents = {name: [] for row in rows if (name := children[row])}
    listed = split_cells(table, parent, cells, "|")
    for row in rows:
        own = [cells[row]] if cells[row] in parents else listed[row]  # NA may be a label.
        if children[row]:
            parents[children[row]] = list(dict.fromkeys(parents[children[row]] + own))
        elif own:
            raise table.fault(row, parent, "is a parent with no child beside it")
    if meant := respellings(parents):
        parents = {n: list(dict.fromkeys(map(meant.get, own, own))) for n, own in parents.items()}
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(chain(parents, *parents.values())):
        if (first := spellings.setdefault(loosely(name.removesuffix(".")), name)) != name:
            warn(
                f"{table.path}: {first!r} and {name!r} count as two labels. If they are one, "
                "spell them alike.",
                LabelsureWarning,
            )
    return parents
