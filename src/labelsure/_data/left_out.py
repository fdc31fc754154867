"""The one place where a column is left out, be it of a file or of a data frame."""

from collections.abc import Iterable

import pandas as pd


def leave_out(frame: pd.DataFrame, used: Iterable[str]) -> list[str]:
    """The names of the columns of `frame` that nothing reads."""
    used = set(used)
    return [name for name in frame.columns if name not in used]
