"""The parts of a report that are costly, and so are worked out only when they are asked for."""

import hashlib
import platform
from functools import cached_property
from importlib import metadata

import attrs
import numpy as np
import pandas as pd

from labelsure._audit.other_levels import CostAtLevel, costs_at_other_levels, n_rows_to_size
from labelsure._audit.sample import AnsweredRows
from labelsure._calibration.result import counts_by_stratum
from labelsure._data.fingerprints import score_digests
from labelsure._plugins.evidence import detached_copy
from labelsure._runtime.warning import listening
from labelsure._tables.shapes import Ints

_LIBRARIES = ("labelsure", "scikit-learn", "numpy")
_MOST_STRATA_IN_RECORD = 100
_RESULTS = ("costs", "n_sized", "thresholds", "label_paths", "record")


@attrs.frozen(eq=False, slots=False)
class Details:
    """The costly parts of one report. Its pickle holds those, but not the model or the rows."""

    _tested: AnsweredRows
    _row_digests: Ints
    _test_rows: str

    @classmethod
    def of(cls, tested: AnsweredRows, test_rows: str) -> "Details":
        """Copy and hash the scores at once, since the user may change them later."""
        row_digests = score_digests(tested.proba, tested.rows.Y)
        # The answer may be large, and each level needs its own anyway.
        kept = attrs.evolve(tested, evidence=detached_copy(tested.evidence), answer=None)
        return cls(kept, row_digests, test_rows)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _RESULTS}

    @cached_property
    def costs(self) -> list[CostAtLevel]:
        return costs_at_other_levels(self._tested)

    @cached_property
    def n_sized(self) -> int:
        """How many rows gave the sizes in `costs`."""
        return n_rows_to_size(self._tested)

    @cached_property
    def thresholds(self) -> pd.DataFrame | None:
        """None if no table of thresholds gives the model's answers."""
        with listening(quiet=True):
            try:
                return self._tested.model.thresholds()
            except ValueError:
                return None

    @cached_property
    def label_paths(self) -> dict[str, str]:
        """Each label with its place in the hierarchy, if there is one."""
        ancestry = self._tested.rows.ancestry
        if ancestry is None:
            return {}
        return {name: ancestry.shown(label) for label, name in enumerate(ancestry.names)}

    @cached_property
    def record(self) -> dict[str, str]:
        """What someone would need to repeat the audit."""
        model = self._tested.model
        rows = self._tested.rows
        calibrators = model.result.calibrators
        n_counted = {name: calibrator.n_rows for name, calibrator in calibrators.items()}
        record = {
            "Model": " ".join(repr(model.estimator).split()),
            "Labels": f"{len(rows.label_names):,}",
            "Calibration rows": model.result.describe_rows(),
            "Of those, counting toward the promise": counts_by_stratum(
                n_counted, _MOST_STRATA_IN_RECORD
            ),
            "Test rows": self._test_rows,
        }

        n_unknown = int(rows.n_unknown(1).sum())
        if n_unknown:
            record["Unknown test labels"] = f"{n_unknown:,} cells"

        versions = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
        record["Versions"] = ", ".join([*versions, f"Python {platform.python_version()}"])

        # Sorted, so that the order of the rows does not matter.
        digest = hashlib.sha256(np.sort(self._row_digests).tobytes())
        record["Digest of the test scores and labels"] = digest.hexdigest()
        return record
