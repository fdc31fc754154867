"""Running a command. Nothing heavy is imported until the arguments are known to be good."""

import importlib
import io
import os
import sys
import threading
import warnings
from collections.abc import Sequence

from labelsure._cli.arguments import parser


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
            status = importlib.import_module(f"labelsure._cli.{arguments.command}").run(arguments)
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
        print(f"labelsure: error: {_one_line(error if expected else repr(error))}", file=sys.stderr)
        return 1
    return status or 0


def _one_line(message: object) -> str:
    return " ".join(str(message).split())
