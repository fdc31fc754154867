"""The door of `fit`: the user's tables are read once, as `Sample` and a `Schema` for later ones."""

from collections.abc import Mapping, Sequence

import attrs
import pandas as pd
from scipy import sparse

from labelsure._data.ancestry import Ancestry
from labelsure._data.any_scores import read_as_given
from labelsure._data.embeddings import read_evidence, read_features
from labelsure._data.failed_rows import failed_rows, refuse_failed_batch
from labelsure._data.labels import Truth, read_label_names
from labelsure._data.pairing import column_names, row_index
from labelsure._data.probabilities import read_probabilities
from labelsure._data.sample import Sample
from labelsure._data.schema import Schema
from labelsure._data.score_shapes import Detections, as_probability_table
from labelsure._data.scored_labels import checked_ancestry, require_same_labels, scored_labels
from labelsure._data.tables import numbered, plain
from labelsure._estimators.unread_columns import first_tables, judge_labels_never_listed
from labelsure._plugins.components import describe, make_component
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.optional import HasHierarchy, offers
from labelsure._scoring.learning import Parts
from labelsure._scoring.training import is_precomputed
from labelsure._tables.cells import densified
from labelsure._tables.shapes import Data


@attrs.frozen(eq=False)
class _Inputs:
    """X in the form that the model takes, and the labels that go with it."""

    X: Data
    index: pd.Index | None
    true_labels: tuple[str, ...]
    ancestry: Ancestry | None


def read_first(
    X: Data,
    Y: Data,
    label_names: Sequence[str] | None,
    parts: Parts,
    *,
    strata: Data,
    groups: Data,
    weights: Data,
    missing: str,
    ignored: tuple[str, ...],
) -> tuple[Sample, Schema]:
    """The checked rows, and the schema that later rows must keep to."""
    is_scores = is_precomputed(parts.estimator)
    given_index = row_index(X)
    X, given_features = read_evidence(X, is_scores)
    X, Y = first_tables(X, Y, ignored, is_scores, parts.label_space is not None)
    truth = Truth.of(Y)
    if is_scores:
        inputs = _read_scores(X, truth, label_names, parts)
    else:
        true_labels = read_label_names(truth, label_names)
        ancestry = ancestry_of(parts.label_space, true_labels, None)
        inputs = _Inputs(X, row_index(X), true_labels, ancestry)

    features = None
    index = inputs.index
    if given_features is not None:
        features = read_features(given_features, X)
        if given_index is not None:  # The features may have it, and the scores not.
            index = given_index

    rows = Sample.read(
        inputs.X,
        truth,
        inputs.true_labels,
        strata,
        groups,
        weights,
        missing=missing,
        is_sparse=is_scores and sparse.issparse(inputs.X),
        ancestry=inputs.ancestry,
        index=index,
        features=features,
    )
    labels = _labels_of_model(inputs.true_labels, inputs.ancestry)
    schema = Schema.of(rows.X, labels, is_scores).with_keys(strata, groups)
    schema = attrs.evolve(schema, feature_columns=column_names(given_features) or ())

    # These come before the split, so that an error gives the row as the user knows it, and no item
    # falls on both sides.
    if is_scores and label_names is None and not truth.is_table(len(inputs.true_labels)):
        judge_labels_never_listed(plain(X), rows.Y, inputs.true_labels)
    if is_scores:
        read = read_as_given if parts.takes_any_scale else read_probabilities
        read(rows.X, schema.columns or labels)
    refuse_failed_batch(rows.inputs, failed_rows(rows.inputs, is_scores), labels)
    rows.refuse_repeats()
    return rows, attrs.evolve(schema, ancestry=inputs.ancestry, ignored=ignored)


def _read_scores(X: Data, truth: Truth, label_names: Sequence[str] | None, parts: Parts) -> _Inputs:
    true_labels = read_label_names(truth, label_names)
    scores = as_probability_table(X, true_labels)
    columns = column_names(scores)
    if columns:  # They may name the labels, or put tags in order.
        true_labels = read_label_names(truth, label_names, columns)

    # Lists of detections need not mention every label that the user has named.
    is_listed = isinstance(scores, Detections)
    may_lack_scores = is_listed and label_names is not None
    ancestry = ancestry_of(parts.label_space, true_labels, None if may_lack_scores else scores)
    are_named = true_labels != numbered(len(true_labels))
    if ancestry is None and (is_listed or are_named):
        require_same_labels(scores, true_labels, may_lack_scores)

    index = row_index(X if is_listed else scores)
    if is_listed:
        scores = scores.table(_labels_of_model(true_labels, ancestry))
    if not parts.takes_sparse:
        scores = densified(scores, "This model")
    return _Inputs(scores, index, true_labels, ancestry)


def _labels_of_model(true_labels: tuple[str, ...], ancestry: Ancestry | None) -> tuple[str, ...]:
    """Those that the user's model scores, without the ancestors that a hierarchy adds."""
    if ancestry is None:
        return true_labels
    return ancestry.names[: ancestry.n_given]


def ancestry_of(spec: object, truth: tuple[str, ...], scores: Data) -> Ancestry | None:
    """None unless the space offers `hierarchy`. `scores` are the precomputed ones, or None."""
    if spec is None:
        return None
    space = make_component("label_space", spec)
    if not offers(space, HasHierarchy):
        return None

    scored = scored_labels(scores, truth)
    parents = space.hierarchy(scored)
    if not isinstance(parents, Mapping) or str in set(map(type, parents.values())):
        raise PluginError(
            f"{describe('label_space', space)} must return {{label: list of its parents}} from "
            "hierarchy."
        )
    return checked_ancestry(parents, scored, truth)
