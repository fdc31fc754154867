"""Progress on standard error: a live line in a terminal, and an occasional one in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LOG_SECONDS = 10


class Status:
    def __init__(self, text: str) -> None:
        self.text = text


@contextmanager
def progress(text: str, live: bool = True) -> Iterator[Status]:
    """Report `status.text` and the time spent until the block ends. Quick work prints nothing."""
    status, done, start = Status(text), threading.Event(), time.monotonic()
    live = live and sys.stderr.isatty()

    def report() -> None:
        while not done.wait(1 if live else _LOG_SECONDS):
            line = f"labelsure: {status.text} ({time.monotonic() - start:.0f} s)"
            print(f"\x1b[K{line}" if live else line, end="\r" if live else "\n", file=sys.stderr)
        if live:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield status
    finally:
        done.set()
        reporter.join()
