"""Whether the scores and tags of a later file agree with those that a model was calibrated on."""

from collections.abc import Sequence
from itertools import compress

import attrs
import numpy as np
from scipy import sparse

from labelsure._cli.reading import hierarchy_of
from labelsure._data.pairing import Header, loosely, shown
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.schema import FEWEST_ROWS_TO_DOUBT
from labelsure._plugins.exceptions import GuaranteeError, LabelsureWarning
from labelsure._runtime.warning import warn
from labelsure._tables.shapes import Cells, Data
from labelsure.datasets._labels import ancestors
from labelsure.datasets._scores import in_columns
from labelsure.datasets._table import Matrix, Table

_CURE = (
    "If a tag was renamed, its rows would count as not having it, so give it its old name. If it "
    "is new, take it out of the file, or fit a new model."
)


def take_top_scores(
    model: CalibratedEstimator,
    table: Table,
    may_widen: bool,
    true_labels: Sequence[str] = (),
    is_renewal: bool = False,
) -> None:
    """A model of top scores gains the labels that are new to it, if it treats labels alike.

    Thresholds that were found on all scores cannot answer top scores, but may be renewed on them.
    """
    if not (
        model.schema_.is_scores and (matrix := table.matrix) and hasattr(model, "calibration_")
    ):
        return
    if not model.calibration_.is_sparse:
        is_cut = matrix.is_sparse and matrix.values.nnz < len(table) * len(model.schema_.labels)
        if is_cut and not is_renewal:
            raise GuaranteeError(
                f"{table.path} leaves out some scores, and the model was calibrated on all of "
                "them. They would count as 0, which voids the promise. Give all the scores, or fit "
                "on a file that is cut in the same way."
            )
        return
    if table.form == "long":  # A short file may have every cell of its few labels.
        matrix = table.matrix = Matrix(sparse.csr_array(matrix.values), matrix.names)
    if not (may_widen and matrix.is_sparse):
        return
    find = Header(model.label_names_).find
    scored = [matrix.shown_names[j] for j in np.unique(matrix.values.indices).tolist()]
    new = {loosely(name): name for name in [*true_labels, *scored] if find(name) is None}.values()
    is_foreign = scored and all(find(name) is None for name in scored)
    takes_new = calibrated(model).rule.table_form().takes_new_labels and not model.schema_.ancestry
    if new and takes_new and not is_foreign:
        labels, columns = (*model.label_names_, *new), (*model.source_.columns, *new)
        own = (*model.schema_.columns, *new) if model.schema_.columns else ()
        model.source_ = attrs.evolve(model.source_, label_names=labels, columns=columns)
        model.schema_ = attrs.evolve(model.schema_, labels=labels, columns=own)
        model.label_names_, model.n_features_in_ = labels, len(columns)
        if hasattr(model, "feature_names_in_"):
            model.feature_names_in_ = np.array([*model.feature_names_in_, *new], dtype=object)


def refuse_hard_scores(model: CalibratedEstimator, X: Data, path: object) -> None:
    """Only 0 and 1, where the calibration rows were graded, is the truth or a rounded answer."""
    if not (model.schema_.is_scores and hasattr(model, "calibration_")):
        return
    gaps, spread = model.calibration_.gaps, model.calibration_.mix.get("least sure")
    was_graded = gaps.fewest == len(model.schema_.labels) and not gaps.has_blank
    if spread and not getattr(model, "recalibrator", None):  # That would grade hard scores too.
        was_graded |= bool(np.median(spread.edges[0]) > 0)
    cells = X.data if sparse.issparse(X) else np.asarray(X)
    if was_graded and X.shape[0] >= FEWEST_ROWS_TO_DOUBT and cells.any() and not (cells % 1).any():
        raise GuaranteeError(
            f"The scores in {path} hold only 0 and 1, and the model was calibrated on graded ones. "
            "They may be the true labels, or rounded. Give the probabilities instead."
        )


def check_new_tags(command: str, model: CalibratedEstimator, tags: Matrix, Y: Cells) -> None:
    """`calibrate` takes none. `audit` and `compare` take one only if no label has vanished.

    Those that `fit` left out are not new, nor those that count for their ancestors.
    """
    names, ancestry = model.label_names_, model.schema_.ancestry
    hierarchy = hierarchy_of(getattr(model, "label_space", None))
    known = [*names, *model.schema_.reading.get("left_out", ())]
    known += hierarchy(names) if hierarchy else ()
    lacking = in_columns(tags, list(dict.fromkeys(known)))[1]
    leaves = set(compress(names, ~ancestry.is_parent) if ancestry else names)
    if not (new := [tag for tag in lacking if leaves.isdisjoint(ancestors([tag], hierarchy))]):
        return
    unused = list(compress(model.label_names_, Y.sum(axis=0) == 0))
    never = f", and never the model's {shown(unused)}" if unused else ""
    message = f"The truth has the tags {shown(new)}, which the model lacks{never}. {_CURE}"
    if command == "calibrate" or (command in ("audit", "compare") and unused):
        raise GuaranteeError(message)
    warn(message, LabelsureWarning)
