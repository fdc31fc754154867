"""What the columns of X hold."""

import numpy as np
import pandas as pd

from labelsure._tables.shapes import Data

_SAMPLE = 1000
_TYPE_OF_KIND = {"f": "number", "i": "integer", "u": "integer", "b": "boolean", "M": "date"}


def holds_words(X: Data) -> bool:
    if hasattr(X, "iloc"):
        X = pd.DataFrame(X).select_dtypes(exclude=["number", "bool"]).iloc[:_SAMPLE]
    elif not hasattr(X, "__array__") and not isinstance(X, list | tuple):
        return False
    cells = np.asarray(X[:_SAMPLE], dtype=object).ravel()
    texts = [cell for cell in cells if isinstance(cell, str)]
    return bool(texts) and bool(pd.isna(pd.to_numeric(texts, errors="coerce")).any())


def frame_types(frame: Data) -> list[str]:
    """For each column, how the command line must read it for a model fitted on this frame."""

    def type_of(values: pd.Series | pd.Index) -> str:
        if isinstance(values.dtype, pd.CategoricalDtype):
            return f"{type_of(values.dtype.categories)} category"
        return _TYPE_OF_KIND.get(values.infer_objects().dtype.kind, "words")

    if not hasattr(frame, "iloc"):
        return [_TYPE_OF_KIND.get(np.asarray(frame[n]).dtype.kind, "words") for n in frame.columns]
    return [type_of(column) for _, column in frame.items()]
