"""The door of `fit`: the user's tables are read once, as `Sample` and a `Schema` for later ones."""

from collections.abc import Mapping, Sequence

import attrs
from scipy import sparse

from labelsure._data.ancestry import Ancestry, respellings
from labelsure._data.labels import Truth, read_label_names
from labelsure._data.pairing import (
    Header,
    column_names,
    order_by_name,
    require_same_order,
    row_index,
    shown,
    stems,
)
from labelsure._data.probabilities import Detections, as_probability_table, read_probabilities
from labelsure._data.sample import Sample
from labelsure._data.tables import numbered
from labelsure._estimators.schema import Schema
from labelsure._plugins.components import describe, make_component
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning, PluginError
from labelsure._runtime.warning import warn
from labelsure._scoring.learning import Parts
from labelsure._scoring.training import is_precomputed
from labelsure._tables.cells import densified
from labelsure._tables.shapes import Data


def read_first(
    X: Data,
    Y: Data,
    names: Sequence[str] | None,
    beside: Sequence[Data],
    parts: Parts,
    missing: str,
) -> tuple[Sample, Schema]:
    """`beside` has the strata, the groups and the weights."""
    index, as_given, Y = row_index(X), Y, Truth.of(Y)
    truth = read_label_names(Y, names)
    if is_scores := is_precomputed(parts.estimator):
        X = as_probability_table(X, truth)
        if scored := column_names(X):
            truth = read_label_names(Y, names, scored)
    is_listed = isinstance(X, Detections)
    require_same_order(index if is_listed else row_index(X), Y=as_given)
    may_lack = is_listed and names is not None
    ancestry = ancestry_of(parts.label_space, truth, X if is_scores and not may_lack else None)
    given = ancestry.names[: ancestry.n_given] if ancestry else truth
    if is_scores:
        if not ancestry and (is_listed or truth != numbered(len(truth))):
            _require_same_labels(X, truth, may_lack)
        X = X.table(given) if is_listed else X
        X = X if parts.takes_sparse else densified(X, "This model")
    is_sparse = is_scores and sparse.issparse(X)
    rows = Sample.read(
        X, Y, truth, *beside, missing=missing, is_sparse=is_sparse, ancestry=ancestry
    )
    schema = Schema.of(rows.X, given, is_scores).with_keys(*beside[:2])
    if is_scores:  # Before the split, so that an error gives the row as the user knows it.
        read_probabilities(rows.X, schema.columns or given)
    return rows, attrs.evolve(schema, ancestry=ancestry)


def _require_same_labels(X: Data, truth: tuple[str, ...], may_lack: bool) -> None:
    if order_by_name(column_names(X) or truth, truth):
        return
    scored = _scored_labels(X, truth) if column_names(X) else truth
    only_x, only_y = sorted(set(scored) - set(truth)), sorted(set(truth) - set(scored))
    if only_x or (only_y and not may_lack):
        left = (f"only {s} has {shown(own)}" for s, own in [("X", only_x), ("Y", only_y)] if own)
        keep = " To keep a label that never has a score, name every label in label_names=."
        raise GuaranteeError(
            f"The labels differ: {', and '.join(left)}. If they are spelt otherwise, rename them. "
            f"Take out what is no label.{keep * isinstance(X, Detections)}"
        )


def ancestry_of(spec: object, truth: tuple[str, ...], scores: Data) -> Ancestry | None:
    """None unless the space offers `hierarchy`. `scores` are the precomputed ones, or None."""
    if spec is None or not hasattr(space := make_component("label_space", spec), "hierarchy"):
        return None
    scored = _scored_labels(scores, truth)
    parents = space.hierarchy(scored)
    if not isinstance(parents, Mapping) or str in set(map(type, parents.values())):
        raise PluginError(
            f"{describe('label_space', space)} must return {{label: list of its parents}} from "
            "hierarchy."
        )
    if meant := respellings(parents, (*scored, *truth)):
        raise ValueError(
            f"The hierarchy has the parents {shown(list(meant))}, which would count apart from "
            f"{shown(list(meant.values()))}. Spell them alike, with whole numbers and not floats."
        )
    ancestry = Ancestry.of(parents, scored)
    if unscored := sorted(set(truth).difference(ancestry.names)):
        raise ValueError(
            f"The labels {shown(unscored)} have no probabilities, and nor has any label below "
            "them in the hierarchy. Give them a column, or take them out of Y."
        )
    named = zip(scored, ancestry.is_parent.tolist(), strict=False)
    unplaced = [name for name, is_parent in named if not is_parent and name not in parents]
    if unplaced := sorted(unplaced and set(unplaced).difference(*parents.values())):
        warn(
            f"The hierarchy never mentions the labels {shown(unplaced)}, so they have no parent. "
            "Check their spelling. If they stand alone, list them with no parent.",
            LabelsureWarning,
        )
    return ancestry


def _scored_labels(X: Data, truth: tuple[str, ...]) -> tuple[str, ...]:
    """The labels of precomputed scores, which in a hierarchy may be more or fewer than Y's."""
    if not (columns := column_names(X)):
        return truth[: X.shape[1]] if len(getattr(X, "shape", ())) == 2 else truth
    header = Header(truth)
    ways = ([(header.find(name), name) for name in own] for own in stems(columns))
    best = max(ways, key=lambda way: sum(j is not None for j, _ in way))
    n_found = sum(j is not None for j, _ in best)
    if len(columns) == len(truth) and (n_found == len(truth) or not n_found):
        return truth
    return tuple(name if j is None else truth[j] for j, name in best)
