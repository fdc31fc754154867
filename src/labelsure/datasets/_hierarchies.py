"""A hierarchy from a table of children and parents, or from an ontology."""

import io
import re
from itertools import chain
from typing import NamedTuple

from labelsure._data.ancestry import respellings
from labelsure._data.pairing import loosely, quoted_names
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.extras import import_extra
from labelsure._runtime.warning import warn
from labelsure.datasets._arff import is_arff, read_arff, read_mulan_labels
from labelsure.datasets._formats import read_table
from labelsure.datasets._table import Parents, Table
from labelsure.datasets._tags import refuse_errors, split_cells
from labelsure.datasets._text import PathLike, lines_of, suffix_of

# The name of a column of parents. In "parent_id", the children's kind is "id".
_PARENT = re.compile(r"(.*_)?(parents?|broader|is_a|super_?(class|category))_?(?P<kind>.*)")
# OBO's other relations, and an is_a that holds only under a condition.
_NO_PLAIN_LINK = re.compile(r"relationship:|is_a:[^!]*\{.*\bgci_")
# Stand-in names, under which the first line of a file is read as a row.
_BY_POSITION = ["first column", "second column"]


class _LinkColumns(NamedTuple):
    child: int
    parent: int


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
        parents = read_arff(path, None, encoding, as_columns=False).table.parents or {}
    else:
        parents = _of_table(path, encoding)
    if not any(parents.values()):
        raise ValueError(f"{path} holds no hierarchy: it gives no label a parent.")

    # A top label may be named only as a parent.
    for name in list(chain.from_iterable(parents.values())):
        parents.setdefault(name, [])
    return parents


def _of_ontology(path: PathLike, encoding: str) -> Parents:
    # obonet logs a complaint if the ontology has no name, and parts stanzas at blank lines alone.
    lines = ["ontology: labels"]
    for line in lines_of(path, encoding):
        line = " ".join(line.split())
        if line.startswith("["):
            lines.append("")
        if line and not _NO_PLAIN_LINK.match(line):
            lines.append(line)

    obonet = import_extra("obonet", "files")
    try:
        graph = obonet.read_obo(io.StringIO("\n".join(lines)), ignore_obsolete=False)
    except (ValueError, KeyError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"{path} is not valid OBO: {cause}") from error

    obsolete = {term for term, flag in graph.nodes(data="is_obsolete") if flag == "true"}
    parents = {}
    for term in graph:
        if term not in obsolete:
            parents[term] = [parent for parent in graph[term] if parent not in obsolete]
    return parents


def _of_table(path: PathLike, encoding: str) -> Parents:
    try:
        table = read_table(path, encoding)
    except ValueError:  # A first line of data may be no possible header.
        table = read_table(path, encoding, _BY_POSITION)
    columns = _named_columns(table)
    if columns:
        return _links(table, columns)
    if len(table.names) != 2:
        raise ValueError(
            f"{path} needs a column called 'label' and one called 'parent'. Its columns are "
            f"{quoted_names(table.names)}."
        )
    return _of_two_columns(read_table(path, encoding, _BY_POSITION))


def _of_two_columns(table: Table) -> Parents:
    """Children and then parents, where no name says so and the first line may be a link."""
    columns = _LinkColumns(child=0, parent=1)
    if table.names == _BY_POSITION:
        first_child, *children = table.texts(columns.child)
        first_parent, *parents = table.texts(columns.parent)
        header = [first_child, first_parent]
        is_a_link = "" in header or not set(header).isdisjoint(children + parents)
        if is_a_link:
            return _links(table, columns)
        first_row = 1
    else:  # Parquet and JSON keep their own names.
        header = table.names
        first_row = 0
    warn(
        f"{table.path}: {quoted_names(header)} is taken for a header, with children in the first "
        "column and parents in the second. To be sure, begin the file with the header "
        "label,parent.",
        LabelsureWarning,
    )
    return _links(table, columns, first_row)


def _named_columns(table: Table) -> _LinkColumns | None:
    """The columns of children and of parents, if their names tell them."""
    names = list(map(loosely, table.names))
    kinds = {}
    for column, name in enumerate(names):
        match = _PARENT.fullmatch(name)
        if match:
            kinds[column] = match["kind"]
    if not kinds and len(names) == 2 and "child" in names:
        child = names.index("child")
        return _LinkColumns(child, parent=1 - child)
    if len(kinds) != 1:
        return None

    # From the most telling name of a column of children to the least.
    [(parent, kind)] = kinds.items()
    others = [column for column, name in enumerate(names) if name and column != parent]
    for pattern in "child.*", f"(.*_)?{re.escape(kind)}", "label", ".*":
        matching = [column for column in others if re.fullmatch(pattern, names[column])]
        if len(matching) == 1:
            return _LinkColumns(matching[0], parent)
    return None


def _links(table: Table, columns: _LinkColumns, first_row: int = 0) -> Parents:
    """Each child's parents. They may stand in several rows, or in one cell as a|b."""
    for column in columns:
        refuse_errors(table, column)
    children = table.texts(columns.child)
    parent_cells = table.texts(columns.parent)
    parent_lists = split_cells(table, columns.parent, parent_cells, "|")

    parents: Parents = {child: [] for child in children[first_row:] if child}
    for row in range(first_row, len(table)):
        row_parents = parent_lists[row]
        if parent_cells[row] in parents:  # A label may be called NA, or have a | in its name.
            row_parents = [parent_cells[row]]
        if children[row]:
            parents[children[row]] += row_parents
        elif row_parents:
            raise table.cell_error(row, columns.parent, "is a parent with no child beside it")

    meant = respellings(parents)
    for child, names in parents.items():
        respelt = [meant.get(name, name) for name in names]
        parents[child] = list(dict.fromkeys(respelt))
    _warn_of_near_namesakes(table.path, parents)
    return parents


def _warn_of_near_namesakes(path: PathLike, parents: Parents) -> None:
    first_spellings: dict[str, str] = {}
    for name in dict.fromkeys(chain(parents, *parents.values())):
        loose_name = loosely(name.removesuffix("."))
        first_spelling = first_spellings.setdefault(loose_name, name)
        if first_spelling != name:
            warn(
                f"{path}: {first_spelling!r} and {name!r} count as two labels. If they are one, "
                "spell them alike.",
                LabelsureWarning,
            )
