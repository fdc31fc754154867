"""For the tests that need a newer library than pyproject.toml asks for."""

from importlib import metadata

import pytest
from packaging.version import Version


def is_older(package, version):
    return Version(metadata.version(package)) < Version(version)


def needs(package, version, reason):
    """A mark that skips the test under an older version of the package."""
    return pytest.mark.skipif(
        is_older(package, version), reason=f"needs {package} {version}: {reason}"
    )
