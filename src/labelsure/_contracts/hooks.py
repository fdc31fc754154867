"""The hooks. Each returns {name: factory}; a factory takes no arguments and returns an unfitted
component, so a class whose parameters all have defaults is one.
"""

from collections.abc import Callable, Mapping
from typing import Protocol

import pluggy

from labelsure._contracts.protocols import (
    Aggregator,
    BaseClassifier,
    LabelSpace,
    Loss,
    NonconformityMeasure,
)

hookimpl = pluggy.HookimplMarker("labelsure")
"""Marks a function as a plugin's implementation of the hook with the same name."""

hookspec = pluggy.HookspecMarker("labelsure")


class Hooks(Protocol):
    @hookspec
    def labelsure_measures(self) -> Mapping[str, Callable[[], NonconformityMeasure]]:
        """Names for `measure=`."""

    @hookspec
    def labelsure_label_spaces(self) -> Mapping[str, Callable[[], LabelSpace]]:
        """Names for `label_space=`."""

    @hookspec
    def labelsure_classifiers(self) -> Mapping[str, Callable[[], BaseClassifier]]:
        """Names for `estimator=`."""

    @hookspec
    def labelsure_aggregators(self) -> Mapping[str, Callable[[], Aggregator]]:
        """Names for `aggregator=`."""

    @hookspec
    def labelsure_losses(self) -> Mapping[str, Callable[[], Loss]]:
        """Names for `risk=`."""
