"""`--embeddings`: the features that go beside a file of scores."""

from argparse import Namespace

import pandas as pd

from labelsure._data.embeddings import with_features
from labelsure._tables.shapes import Data
from labelsure.datasets._embeddings import EmbeddingsFile
from labelsure.datasets._table import Table


def open_embeddings(
    arguments: Namespace, scores: Table, id_name: str | None, are_scores: bool
) -> EmbeddingsFile | None:
    """None if the flag was not given. `scores` is the file of scores, or its first block."""
    path = getattr(arguments, "embeddings", None)
    if path is None:
        return None
    if not are_scores:
        raise ValueError(
            "--embeddings go beside your own model's scores, as with --probabilities. A classifier "
            "reads its features from DATA."
        )
    return EmbeddingsFile.open(path, arguments.encoding, scores, id_name)


def with_embeddings(
    arguments: Namespace,
    X: Data,
    scores: Table,
    index: pd.Index,
    id_name: str | None,
    are_scores: bool,
) -> Data:
    """X, which was read from the whole table of `scores`, with any embeddings."""
    embeddings = open_embeddings(arguments, scores, id_name, are_scores)
    if embeddings is None:
        return X
    embeddings.require_all_used(len(scores))
    scores.notes.append(embeddings.note)
    return with_features(X, embeddings.rows_for(scores, index))
