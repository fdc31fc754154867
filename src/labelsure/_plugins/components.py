"""Making a fresh component from a name, an object or a function."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import attrs
from sklearn.base import clone

from labelsure._plugins.discovery import registry
from labelsure._plugins.evidence import Evidence
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.kinds import KIND_OF_PARAMETER, KINDS, Kind
from labelsure._tables.shapes import Component, Floats, Ints


@attrs.frozen
class FunctionMeasure:
    """A plain function as a measure that learns nothing."""

    function: Callable[[Evidence, Ints], Floats]

    needs_rows = False

    def fit(self, evidence: Evidence, Y: Ints) -> Self:
        return self

    def score(self, evidence: Evidence, Y: Ints) -> Floats:
        return self.function(evidence, Y)


def make_component(kind: Kind, spec: object = None, /, **params: Any) -> Any:
    """Make a new component, ready to fit. `spec` itself is never changed.

    Parameters
    ----------
    kind : str
        "measure", "label_space", "classifier", "aggregator" or "loss".
    spec : object, optional
        A plugin name, an object to copy, None for the default, or for a measure or a loss, a
        function.
    **params
        Parameters to change; `a__b` reaches into a nested component.

    Examples
    --------
    >>> make_component("loss", "false-positives", budget=2)
    FalsePositives(budget=2)
    """
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {list(KINDS)}, got {kind!r}.")

    component = _from_spec(kind, spec)
    if params:
        component = _with_parameters(component, params)
    _require_methods(kind, component)
    return component


def _from_spec(kind: Kind, spec: object) -> Component:
    if spec is None:
        return from_factory(kind, KINDS[kind].default)
    if isinstance(spec, str):
        return from_factory(kind, spec)
    if isinstance(spec, type):
        raise PluginError(f"The {kind} must be an object, not a class: write {spec.__name__}().")
    if kind == "measure" and callable(spec) and not hasattr(spec, "fit"):
        return FunctionMeasure(spec)
    return clone(spec, safe=False)


def _require_methods(kind: Kind, component: object) -> None:
    """Refuse a component that has none of its kind's sets of methods in full."""
    if kind == "loss" and callable(component):
        return

    alternatives = KINDS[kind].methods
    missing_from_each = []
    for methods in alternatives:
        missing = [method for method in methods if not _has_method(component, method)]
        if not missing:
            return
        missing_from_each.append(missing)

    # The set that the component comes closest to is likely the one that its author meant.
    fewest_missing = min(missing_from_each, key=len)
    needed = "; or ".join(", ".join(methods) for methods in alternatives)
    raise PluginError(
        f"{describe(kind, component)} has no {fewest_missing[0]} method. It needs: {needed}."
    )


def _has_method(component: object, method: str) -> bool:
    # A scikit-learn wrapper may hide this method of its class until it is fitted.
    if method == "predict_proba" and hasattr(type(component), method):
        return True
    return callable(getattr(component, method, None))


def seeded(kind: Kind, component: Component, seed: int) -> Component:
    """Seed every unset `random_state`, to repeat results and spare the global generator."""
    seeds = dict.fromkeys(_unset_seeds(component), seed)
    if not seeds:
        return component
    return make_component(kind, component, **seeds)


def _unset_seeds(component: Component) -> Iterator[str]:
    """The path, such as `measure__random_state`, of each `random_state` that is None."""
    if hasattr(component, "get_params"):
        params = component.get_params()
    else:
        params = parameters_of(component)

    for path, value in params.items():
        name = path.split("__")[-1]
        if name == "random_state" and value is None:
            yield path
        elif path == "measure" and _is_opaque_measure(value):
            wrapped = make_component("measure", value)
            for wrapped_path in _unset_seeds(wrapped):
                yield f"{path}__{wrapped_path}"


def _is_opaque_measure(value: object) -> bool:
    """A wrapped measure whose parameters `get_params` cannot reach."""
    if isinstance(value, str):
        return value in registry().names("measure")
    return hasattr(value, "fit") and not hasattr(value, "get_params")


def from_factory(kind: Kind, name: str) -> Component:
    """A new component from the factory that is registered under this name."""
    entry = registry().lookup(kind, name)
    try:
        # Copied, since a factory that hands out one object would share it between models.
        component = clone(entry.factory(), safe=False)
    except Exception as error:
        raise PluginError(
            f"The factory of {kind} {name!r}, from plugin {entry.source}, failed when called "
            f"with no arguments: {error!r}"
        ) from error
    entry.made.add(type(component))
    return component


def parameters_of(component: object) -> dict[str, Any]:
    """The arguments of the constructor, read from the attributes of the same names."""
    if hasattr(component, "get_params"):
        return dict(component.get_params(deep=False))
    arguments = inspect.signature(type(component)).parameters
    return {name: getattr(component, name) for name in arguments if hasattr(component, name)}


class GroupedParameters(NamedTuple):
    """A component's direct parameters, and those of each component that is nested in it."""

    direct: dict[str, Any]
    nested: dict[str, dict[str, Any]]


def group_nested(params: dict[str, Any]) -> GroupedParameters:
    """Split {"a": 1, "b__c": 2} into {"a": 1} and {"b": {"c": 2}}."""
    direct: dict[str, Any] = {}
    nested: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, value in params.items():
        name, separator, nested_path = path.partition("__")
        if separator:
            nested[name][nested_path] = value
        else:
            direct[name] = value
    return GroupedParameters(direct, nested)


def _with_parameters(component: Component, params: dict[str, Any]) -> Component:
    """Set parameters on a component that is already our own copy, and return it."""
    current = parameters_of(component)
    changes = _with_nested_components_made(component, current, params)
    if hasattr(component, "set_params"):
        component.set_params(**changes)
        return component

    unknown = sorted(changes.keys() - current.keys())
    if unknown:
        raise ValueError(
            f"{type(component).__name__} has no parameter {unknown[0]!r}. It has {list(current)}."
        )
    for name, value in changes.items():
        object.__setattr__(component, name, value)  # The component may be frozen.
    return component


def _with_nested_components_made(
    component: object, current: dict[str, Any], params: dict[str, Any]
) -> dict[str, Any]:
    """`params`, in which `measure__a=1` has become `measure=<the measure, with a=1>`.

    A nested component may be given by name, and `set_params` cannot reach into a name.
    """
    grouped = group_nested(params)
    changes = dict(grouped.direct)
    for name, nested_params in grouped.nested.items():
        if name in KIND_OF_PARAMETER and name in current:
            nested = changes.get(name, current[name])
            if not _is_sklearn_wrapping(component, name, nested):
                changes[name] = make_component(KIND_OF_PARAMETER[name], nested, **nested_params)
                continue
        for path, value in nested_params.items():
            changes[f"{name}__{path}"] = value
    return changes


def _is_sklearn_wrapping(component: object, parameter: str, nested: object) -> bool:
    """A scikit-learn wrapper's `estimator` need not be a classifier of ours: it may be an SVM."""
    if parameter != "estimator":
        return False
    return hasattr(component, "set_params") and hasattr(nested, "set_params")


def describe(kind: Kind, component: object) -> str:
    """How an error message names a component."""
    noun = kind.replace("_", " ")
    if isinstance(component, FunctionMeasure) or inspect.isroutine(component):
        function = getattr(component, "function", component)
        function_name = getattr(function, "__name__", function)
        return f"The {noun} {function_name}"

    description = f"The {noun} {type(component).__name__}"
    key = registry().key_of(type(component))
    if key is None:
        return description
    source = registry().lookup(key.kind, key.name).source
    return f"{description} ({key.name!r}, from plugin {source})"
