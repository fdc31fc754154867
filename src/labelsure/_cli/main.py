"""Running a command. Nothing heavy is imported until the arguments are known to be good."""

import ast
import io
import os
import pkgutil
import re
import shlex
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Sequence

from labelsure._cli.arguments import parser
from labelsure._runtime.atomic import require_writable

_INPUTS = "data", "old", "old_data", "new", "new_data", "labels", "hierarchy", "levels"
_OUTPUTS = "output", "html", "state", "plot"
# How the library's refusals name the arguments of Python.
_ARGUMENT = re.compile(
    r"(?<!\S)((significance|review|calibration_size|precision|recall|accuracy|tolerance|unit"
    r"|recalibrator|measure)=\S+|strata=(?!\w| \()|label_recall(?= ))|(?<=Give )significance"
)
_REDUNDANT = re.compile(r" \(--recalibrator[^)]*\)|,(?= measure=)")  # Once those are flags.
_LABEL_RECALL = re.compile(r"""label_recall=(\{(['"]).*?\2: [\d.]+\}|[\d.]*\d)""")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    shown = set()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label's name may not fit the terminal.
        sys.stdout.reconfigure(errors="backslashreplace")

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if (text := _one_line(message)) not in shown:
            shown.add(text)
            print(f"labelsure: warning: {text}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_once
            _require_new_outputs(arguments)
            status = pkgutil.resolve_name(f"labelsure._cli.{arguments.function}")(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("labelsure: interrupted", file=sys.stderr, flush=True)
        if threading.active_count() > 1:  # Python would wait for the folds that are under way.
            os._exit(130)
        return 130
    except Exception as error:
        if arguments.traceback:
            raise
        expected = isinstance(error, ValueError | OSError | ImportError)
        message = _REDUNDANT.sub("", _one_line(error if expected else repr(error)))
        message = _LABEL_RECALL.sub(_as_label_flag, _ARGUMENT.sub(_as_flag, message))
        print(f"labelsure: error: {message}", file=sys.stderr)
        return 1
    return status or 0


def _require_new_outputs(arguments: Namespace) -> None:
    """Checked before the work, which may be long. `calibrate` may replace its model."""
    given = vars(arguments).get
    inputs = _INPUTS if arguments.command == "calibrate" else ("model", *_INPUTS)
    paths = list(filter(os.path.exists, filter(None, map(given, inputs))))
    for output in (own for own in map(given, _OUTPUTS) if own is not None):
        require_writable(output)
        if os.path.exists(output) and any(os.path.samefile(path, output) for path in paths):
            raise ValueError(f"{output} is an input, and would be overwritten. Name another file.")


def _as_flag(argument: re.Match[str]) -> str:
    name, _, value = argument[0].partition("=")
    value = re.sub("['\"]", "", value).replace("None", "none")
    return f"--{name.replace('_', '-')} {value}".rstrip()


def _as_label_flag(argument: re.Match[str]) -> str:
    targets = ast.literal_eval(argument[1])
    each = [f"{k}={v}" for k, v in targets.items()] if isinstance(targets, dict) else [str(targets)]
    return " ".join(f"--label-recall {shlex.quote(own)}" for own in each)


def _one_line(message: object) -> str:
    return " ".join(str(message).split())
