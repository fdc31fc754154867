"""Running a command. Nothing heavy is imported until the arguments are known to be good."""

import ast
import io
import os
import pkgutil
import re
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Sequence

from labelsure._cli.arguments import parser
from labelsure._cli.outputs import require_separate_outputs
from labelsure._cli.signals import Stopped, stopping_in_order
from labelsure._runtime.options import naming_flags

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
        with stopping_in_order(), naming_flags(), warnings.catch_warnings():
            warnings.showwarning = show_once
            require_separate_outputs(arguments)
            status = pkgutil.resolve_name(f"labelsure._cli.{arguments.function}")(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as interrupt:
        signal_number = interrupt.signal_number if isinstance(interrupt, Stopped) else signal.SIGINT
        exit_status = 128 + signal_number  # As a shell reports it.
        print("labelsure: interrupted", file=sys.stderr, flush=True)
        if threading.active_count() > 1:  # Python would wait for the folds that are under way.
            os._exit(exit_status)
        return exit_status
    except Exception as error:
        if arguments.traceback:
            raise
        expected = isinstance(error, ValueError | OSError | ImportError)
        message = _REDUNDANT.sub("", _one_line(error if expected else repr(error)))
        message = _LABEL_RECALL.sub(_as_label_flag, _ARGUMENT.sub(_as_flag, message))
        print(f"labelsure: error: {message}", file=sys.stderr)
        return 1
    return status or 0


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
