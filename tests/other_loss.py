"""A loss as a third party writes one: a plain dataclass, which cannot be the key of a dict."""

import sys
from dataclasses import dataclass

import pytest

from labelsure import hookimpl, register, unregister


@dataclass
class MissedLabels:
    allowed: int = 0

    binary = True

    def loss(self, predicted, Y):
        return 1.0 * ((predicted < Y).sum(axis=1) > self.allowed)


@hookimpl
def labelsure_losses():
    return {"missed-labels": MissedLabels}


@pytest.fixture(autouse=True, scope="module")
def registered_loss():
    register(sys.modules[__name__])
    yield
    unregister(sys.modules[__name__])
