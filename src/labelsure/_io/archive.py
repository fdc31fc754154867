"""Saving and loading models.

A model file is a zip archive. Its manifest holds the versions, and the model as a tree of JSON.
Arrays and scikit-learn estimators are further members, to which the tree refers (`encoding.py`).
"""

import json
import os
import zipfile
from collections.abc import Callable, Iterable
from importlib import metadata
from typing import Any

import sklearn

from labelsure._estimators.base import require_fitted
from labelsure._io.decoding import Decoder
from labelsure._io.encoding import Encoder
from labelsure._io.file_format import FORMAT, VERSION, ModelFileError, stored_classes
from labelsure._io.migrations import migrate
from labelsure._io.sklearn_parts import names_of, require_runnable
from labelsure._plugins.exceptions import LabelsureWarning
from labelsure._runtime.atomic import replacing, require_writable
from labelsure._runtime.warning import warn

_MANIFEST = "model.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write any fitted estimator, monitor or controller to a versioned file, without pickle.

    What cannot be stored raises `ModelFileError`. A failure leaves an earlier file whole.

    Parameters
    ----------
    model : labelsure estimator, Policy, Backlog, DriftMonitor or OnlineController
    path : path-like

    Examples
    --------
    >>> from labelsure import RiskController
    >>> model = RiskController("precomputed").fit([[0.9], [0.2]], [[1], [0]], label_names=["cat"])
    >>> save(model, "model.labelsure")
    >>> load("model.labelsure").label_names_
    ('cat',)
    """
    write_model(model, path)


def write_model(
    model: Any, path: str | os.PathLike[str], last_check: Callable[[], None] | None = None
) -> None:
    """As `save`. `last_check` runs just before an old file is replaced, and raises to keep it."""
    if type(model) not in stored_classes().values() or not hasattr(model, "get_params"):
        raise ModelFileError(f"save takes a labelsure estimator, got {type(model).__name__}.")
    require_fitted(model)
    require_writable(path)

    # Everything is encoded first, so that what cannot be saved is found before any writing.
    encoder = Encoder()
    manifest = {
        "format": FORMAT,
        "format_version": VERSION,
        "labelsure_version": metadata.version("labelsure"),
        "sklearn_version": sklearn.__version__,
        "model": encoder.encode(model, "model"),
    }
    with (
        replacing(path, "wb", last_check) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
        for name, data in encoder.files.items():
            archive.writestr(name, data)
    if encoder.foreign:
        warn(f"To load this file, pass trusted= with {sorted(encoder.foreign)}.", LabelsureWarning)


def load(path: str | os.PathLike[str], *, trusted: Iterable[object] = ()) -> Any:
    """Read a model that `save` wrote. Load only files from a source that you trust.

    Parameters
    ----------
    path : path-like
        The file.
    trusted : iterable of types
        Classes from outside scikit-learn that its classifier holds. No module is ever imported
        because the file names it.

    Returns
    -------
    labelsure estimator, Policy, Backlog, DriftMonitor or OnlineController

    Examples
    --------
    >>> from labelsure import RiskController
    >>> save(RiskController("precomputed").fit([[0.9], [0.2]], [[1], [0]]), "model.labelsure")
    >>> load("model.labelsure")
    RiskController(estimator='precomputed')
    """
    running_version = sklearn.__version__
    saved_version = running_version
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
            _require_known_format(manifest)
            saved_version = manifest["sklearn_version"]

            decoder = Decoder(archive.read, names_of(trusted))
            migrate(manifest["model"], manifest["format_version"], decoder.decode)
            model = decoder.decode(manifest["model"])
            require_fitted(model)
            if saved_version != running_version:
                require_runnable(list(decoder.sklearn_parts.values()))
        except (ModelFileError, ImportError, MemoryError, Warning):
            # These name their cause already, and are no sign of damage.
            raise
        except Exception as error:
            if saved_version == running_version:
                raise ModelFileError(
                    f"{path} is damaged, or is not a labelsure model file: {error!r}."
                ) from error
            raise ModelFileError(
                f"{path} is from scikit-learn {saved_version}, and does not work under "
                f"{running_version}: {error}. Install scikit-learn=={saved_version}, or fit the "
                "model again."
            ) from error

    if saved_version != running_version and decoder.sklearn_parts:
        warn(
            f"{path}: It is from scikit-learn {saved_version}, not {running_version}. If its "
            "classifier now predicts differently, calibrate it again.",
            LabelsureWarning,
        )
    return model


def _require_known_format(manifest: dict[str, Any]) -> None:
    if manifest["format"] != FORMAT or manifest["format_version"] < 1:
        raise ValueError(f"format {manifest['format']} {manifest['format_version']}")
    if manifest["format_version"] > VERSION:
        raise ModelFileError(
            f"The file has the newer format version {manifest['format_version']}, and this "
            f"labelsure reads up to version {VERSION}. Upgrade labelsure."
        )
