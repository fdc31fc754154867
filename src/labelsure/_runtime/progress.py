"""Progress on standard error: a live line in a terminal, and an occasional one in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Work that ends within the first wait prints nothing to a log. Later lines come less often.
_FIRST_SECONDS = 3
_LOG_SECONDS = 10
# A live line is redrawn whenever its count of seconds changes.
_LIVE_SECONDS = 1
_ERASE_LINE = "\x1b[K"


class Status:
    """`text` names the job, and `step` the part of it that is under way."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.step = ""
        self._start = time.monotonic()

    def line(self) -> str:
        parts = [part for part in (self.text, self.step) if part]
        activity = ": ".join(parts) or "working"
        seconds = time.monotonic() - self._start
        return f"labelsure: {activity} ({seconds:.0f} s)"


# The jobs that are being shown. It is global, since worker threads report their steps too.
_shown: list[Status] = []


def report_step(step: str) -> None:
    """Name the step that is under way, in every job that is being shown."""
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
    """Show a job while the block runs. Without `live`, a terminal gets the lines of a log.

    A thread does the printing, since one step, such as a classifier's fit, may take minutes.
    """
    if live and sys.stderr.isatty():
        show = _show_live
    else:
        show = _show_in_log

    status = Status(text)
    done = threading.Event()
    reporter = threading.Thread(target=show, args=(status, done), daemon=True)
    reporter.start()
    _shown.append(status)
    try:
        yield status
    finally:
        _shown.remove(status)
        done.set()
        reporter.join()


def _show_live(status: Status, done: threading.Event) -> None:
    while not done.wait(_LIVE_SECONDS):
        print(_ERASE_LINE + status.line(), end="\r", file=sys.stderr)
    print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _show_in_log(status: Status, done: threading.Event) -> None:
    wait = min(_FIRST_SECONDS, _LOG_SECONDS)
    while not done.wait(wait):
        print(status.line(), file=sys.stderr)
        wait = _LOG_SECONDS
