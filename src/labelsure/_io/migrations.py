"""Bringing a file of an older format up to the current one.

Whatever only such files need lives here: a module for each step, `older_tests.py` and
`older_monitors.py`. A step changes the tree of JSON in place, and may put finished objects into it.
"""

from labelsure._io.from_version_1 import from_version_1
from labelsure._io.from_version_2 import from_version_2
from labelsure._io.from_version_3 import from_version_3
from labelsure._io.from_version_4 import from_version_4
from labelsure._io.nodes import Decode, Node

# Each step, by the format version that it reads.
_STEPS = {1: from_version_1, 2: from_version_2, 3: from_version_3, 4: from_version_4}


def migrate(model: Node, version: int, decode: Decode) -> None:
    """Rewrite the tree of a model that was saved in that format version."""
    for step_version, step in _STEPS.items():
        if step_version >= version:
            step(model, decode)
