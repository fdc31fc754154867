"""Making a fresh component from a name, an object or a function."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Self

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
    if spec is None:
        spec = KINDS[kind].default
    if isinstance(spec, str):
        component = from_factory(kind, spec)
    elif isinstance(spec, type):
        raise PluginError(f"The {kind} must be an object, not a class: write {spec.__name__}().")
    elif kind == "measure" and callable(spec) and not hasattr(spec, "fit"):
        component = FunctionMeasure(spec)
    else:
        component = clone(spec, safe=False)
    if params:
        component = _with_parameters(component, params)
    if kind == "loss" and callable(component):
        return component
    lacking = [[m for m in methods if not _has(component, m)] for methods in KINDS[kind].methods]
    if missing := min(lacking, key=len):
        needed = "; or ".join(map(", ".join, KINDS[kind].methods))
        raise PluginError(
            f"{describe(kind, component)} has no {missing[0]} method. It needs: {needed}."
        )
    return component


def _has(component: object, method: str) -> bool:
    # A scikit-learn wrapper may hide a method of its class until it is fitted.
    is_hidden = method == "predict_proba" and hasattr(type(component), method)
    return is_hidden or callable(getattr(component, method, None))


def seeded(kind: Kind, component: Component, seed: int) -> Component:
    """Seed every unset `random_state`, to repeat results and spare the global generator."""
    unset = list(_unset_seeds(component))
    return make_component(kind, component, **dict.fromkeys(unset, seed)) if unset else component


def _unset_seeds(component: Component) -> Iterator[str]:
    params = (
        component.get_params() if hasattr(component, "get_params") else parameters_of(component)
    )
    for name, value in params.items():
        if name.split("__")[-1] == "random_state" and value is None:
            yield name
        elif name == "measure" and _is_opaque_measure(value):
            inner = make_component("measure", value)
            yield from (f"{name}__{path}" for path in _unset_seeds(inner))


def _is_opaque_measure(value: object) -> bool:
    """A wrapped measure whose parameters `get_params` cannot reach."""
    if isinstance(value, str):
        return value in registry().names("measure")
    return hasattr(value, "fit") and not hasattr(value, "get_params")


def from_factory(kind: Kind, name: str) -> Component:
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


def group_nested(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Split {"a": 1, "b__c": 2} into {"a": 1} and {"b": {"c": 2}}."""
    own: dict[str, Any] = {}
    nested: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in params.items():
        name, separator, rest = key.partition("__")
        if separator:
            nested[name][rest] = value
        else:
            own[name] = value
    return own, nested


def _with_parameters(component: Component, params: dict[str, Any]) -> Component:
    current = parameters_of(component)
    own, nested = group_nested(params)
    for name in nested.keys() & KIND_OF_PARAMETER.keys() & current.keys():
        inner = own.get(name, current[name])
        # A scikit-learn wrapper's `estimator` need not be a classifier of ours: it may be an SVM.
        if name == "estimator" and all(hasattr(part, "set_params") for part in (component, inner)):
            continue
        own[name] = make_component(KIND_OF_PARAMETER[name], inner, **nested.pop(name))
    own |= {f"{name}__{key}": value for name in nested for key, value in nested[name].items()}
    if hasattr(component, "set_params"):
        component.set_params(**own)
        return component
    if unknown := sorted(own.keys() - current.keys()):
        raise ValueError(
            f"{type(component).__name__} has no parameter {unknown[0]!r}. It has {list(current)}."
        )
    for name, value in own.items():
        object.__setattr__(component, name, value)  # It is our own copy, and may be frozen.
    return component


def describe(kind: Kind, component: object) -> str:
    """How an error message names a component."""
    noun = kind.replace("_", " ")
    if isinstance(component, FunctionMeasure) or inspect.isroutine(component):
        function = getattr(component, "function", component)
        return f"The {noun} {getattr(function, '__name__', function)}"
    described = f"The {noun} {type(component).__name__}"
    if key := registry().key_of(type(component)):
        described += f" ({key[1]!r}, from plugin {registry().entries[key].source})"
    return described


def option_of(component: object, name: str, default: Any = None, method: str = "fit") -> Any:
    """An optional attribute that speaks for a method, unless a subclass has since replaced that."""
    for owner in component, *type(component).__mro__:
        if name in (own := getattr(owner, "__dict__", {})):
            return getattr(component, name)
        if method in own:
            break
    return default
