"""Stopping in good order when asked to, so that no draft of an output is left behind."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

# By default these end Python at once. Windows has no SIGHUP.
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


class Stopped(KeyboardInterrupt):
    """A signal asked the command to stop. It unwinds the stack as Ctrl-C does."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def stopping_in_order() -> Iterator[None]:
    """A signal that the caller handles or ignores, as nohup does, is left to the caller."""

    def stop(signal_number: int, frame: object) -> NoReturn:
        raise Stopped(signal_number)

    taken = []
    if threading.current_thread() is threading.main_thread():  # No other may set a handler.
        taken = [number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
