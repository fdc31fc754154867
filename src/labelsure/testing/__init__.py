"""The conformance kit. It needs Hypothesis, which the `testing` extra installs.

Each check takes a plugin name or an unfitted object. It raises `AssertionError` with the broken
rule and a small example.
"""

from labelsure._runtime.extras import import_extra

import_extra("hypothesis", "testing")

from labelsure.testing._checks import (  # noqa: E402
    check_aggregator,
    check_classifier,
    check_label_space,
    check_loss,
    check_measure,
)
from labelsure.testing._strategies import Case, cases  # noqa: E402

__all__ = [
    "Case",
    "cases",
    "check_aggregator",
    "check_classifier",
    "check_label_space",
    "check_loss",
    "check_measure",
]
