"""Checking the files that a command will write, before its work, which may be long."""

import itertools
import os
from argparse import Namespace

from labelsure._runtime.atomic import require_writable

# The arguments, of any command, that may name a file.
_INPUTS = ("data", "old", "old_data", "new", "new_data", "labels", "hierarchy", "levels")
_INPUTS_OF_FEATURES = ("embeddings", "new_embeddings", "train_embeddings")
_INPUTS_OF_A_BACKLOG = ("job", "show_from")
_OUTPUTS = ("output", "html", "state", "plot")


def require_separate_outputs(arguments: Namespace) -> None:
    """No output may replace an input or another output, but `calibrate` may replace its model."""
    plot = getattr(arguments, "plot", None)
    if plot is not None and not extension_of(plot):
        arguments.plot = plot.rstrip(".") + ".png"  # The file that matplotlib would write.

    inputs = _paths(arguments, _INPUTS + _INPUTS_OF_FEATURES + _INPUTS_OF_A_BACKLOG)
    inputs += getattr(arguments, "train_on", None) or []
    if arguments.command != "calibrate":
        inputs += _paths(arguments, ("model",))
    inputs = [path for path in inputs if os.path.exists(path)]

    outputs = _paths(arguments, _OUTPUTS)
    for output in outputs:
        require_writable(output)
        if os.path.exists(output) and any(os.path.samefile(path, output) for path in inputs):
            raise ValueError(f"{output} is an input, and would be overwritten. Name another file.")
    for one, other in itertools.combinations(outputs, 2):
        if is_same_file(one, other):
            raise ValueError(
                f"{one} and {other} are the same file, so one output would replace the other. "
                "Give each its own name."
            )


def extension_of(path: str) -> str:
    """Without its dot."""
    _, extension = os.path.splitext(path)
    return extension.removeprefix(".")


def is_same_file(one: str, other: str) -> bool:
    """Whether writing one replaces the other. A device, such as /dev/null, is never replaced."""
    if os.path.exists(one) and os.path.exists(other):
        return os.path.isfile(one) and os.path.samefile(one, other)
    # Whether a folder tells letter cases apart cannot be asked of files that do not exist.
    return os.path.realpath(one).casefold() == os.path.realpath(other).casefold()


def _paths(arguments: Namespace, names: tuple[str, ...]) -> list[str]:
    paths = (getattr(arguments, name, None) for name in names)
    return [path for path in paths if path is not None]
