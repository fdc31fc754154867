"""Progress on standard error: a live line in a terminal, and an occasional one in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_FIRST_SECONDS, _LOG_SECONDS = 3, 10


class Status:
    """`text` names the job, and `step` the part of it that is under way."""

    def __init__(self, text: str) -> None:
        self.text, self.step = text, ""


_shown: list[Status] = []


def report(step: str) -> None:
    for status in _shown:
        status.step = step


@contextmanager
def progress() -> Iterator[None]:
    """Within this block, long fits and searches say on standard error how far they are.

    Quick work prints nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from labelsure import ConformalClassifier
    >>> P = np.random.default_rng(0).random((100, 3))
    >>> with progress():
    ...     model = ConformalClassifier("precomputed").fit(P, P > P[::-1])
    """
    with showing(""):
        yield


@contextmanager
def showing(text: str, live: bool = True) -> Iterator[Status]:
    status, done, start = Status(text), threading.Event(), time.monotonic()
    live = live and sys.stderr.isatty()

    def show() -> None:
        wait = min(_FIRST_SECONDS, _LOG_SECONDS)
        while not done.wait(1 if live else wait):
            doing = ": ".join(filter(None, [status.text, status.step])) or "working"
            line, wait = f"labelsure: {doing} ({time.monotonic() - start:.0f} s)", _LOG_SECONDS
            print(f"\x1b[K{line}" if live else line, end="\r" if live else "\n", file=sys.stderr)
        if live:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=show, daemon=True)
    reporter.start()
    _shown.append(status)
    try:
        yield status
    finally:
        _shown.remove(status)
        done.set()
        reporter.join()
