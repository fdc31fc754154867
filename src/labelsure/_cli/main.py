"""Running a command. Nothing heavy is imported until the arguments are known to be good."""

import atexit
import gc
import io
import os
import pkgutil
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from labelsure._cli.arguments import parser
from labelsure._cli.outputs import require_separate_outputs
from labelsure._cli.signals import Stopped, stopping_in_order
from labelsure._runtime.options import naming_flags

_FAILED = 1
# A shell reports a program that a signal ended as this plus the signal's number.
_ENDED_BY_SIGNAL = 128
_SIGPIPE = 13  # `signal` lacks it on Windows.
# These come from the user's input or installation, and their text names the cause.
_EXPECTED_ERRORS = (ValueError, OSError, ImportError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Without `argv`, it is the whole program."""
    arguments = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label's name may not fit the terminal.
        sys.stdout.reconfigure(errors="backslashreplace")

    try:
        return _run(arguments, is_whole_program=argv is None)
    except BrokenPipeError:
        return _end_for_closed_pipe()
    except KeyboardInterrupt as interrupt:
        return _end_for_interrupt(interrupt)
    except Exception as error:
        if arguments.traceback:
            raise
        return _end_for_error(error)


def _run(arguments: Namespace, is_whole_program: bool) -> int:
    with stopping_in_order(), naming_flags(), _printing_each_warning_once():
        require_separate_outputs(arguments)
        with _keeping_new_objects() if is_whole_program else nullcontext():
            command = pkgutil.resolve_name(f"labelsure._cli.{arguments.function}")
        status = command(arguments)
    sys.stdout.flush()
    return status or 0


@contextmanager
def _keeping_new_objects() -> Iterator[None]:
    """Imports make a great many objects that last, which the garbage collector can skip."""
    atexit.register(gc.freeze)  # Later imports make more, and its last pass would visit them.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _printing_each_warning_once() -> Iterator[None]:
    printed = set()

    def print_once(message: Warning | str, *_: object, **__: object) -> None:
        text = _one_line(str(message))
        if text not in printed:
            printed.add(text)
            print(f"labelsure: warning: {text}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = print_once
        yield


def _end_for_closed_pipe() -> int:
    """The reader, such as head, has seen enough. Python's last flush must not fail again."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stdout.fileno())
    return _ENDED_BY_SIGNAL + _SIGPIPE


def _end_for_interrupt(interrupt: KeyboardInterrupt) -> int:
    signal_number: int = signal.SIGINT
    if isinstance(interrupt, Stopped):
        signal_number = interrupt.signal_number
    status = _ENDED_BY_SIGNAL + signal_number

    print("labelsure: interrupted", file=sys.stderr, flush=True)
    if threading.active_count() > 1:  # Python would wait for the folds that are under way.
        os._exit(status)
    return status


def _end_for_error(error: Exception) -> int:
    message = str(error) if isinstance(error, _EXPECTED_ERRORS) else repr(error)
    print(f"labelsure: error: {_one_line(message)}", file=sys.stderr)
    return _FAILED


def _one_line(text: str) -> str:
    return " ".join(text.split())
