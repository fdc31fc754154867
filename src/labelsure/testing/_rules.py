"""The rules that every kind of component must keep."""

import copy
import json
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import TypeVar

import attrs
import numpy as np

from labelsure._io.encoding import Decoder, Encoder
from labelsure._plugins.components import (
    FunctionMeasure,
    describe,
    make_component,
    option_of,
    seeded,
)
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.kinds import Kind
from labelsure._tables.shapes import Bools, Component, Floats
from labelsure.testing._strategies import Case

T = TypeVar("T")

RULES = {
    "methods": "it has the methods of its protocol",
    "runs": "it accepts any valid input",
    "shape": "it returns numbers of the documented shape",
    "nan": "it never returns NaN",
    "input": "it never changes its input",
    "repeatable": "asking twice gives the same answer",
    "batch": "a row's answer does not depend on the rest of its batch",
    "stages": "its fast paths agree with its plain method",
    "known": "with every label known, fit_known gives the same answers as fit",
    "selection": "the search finds its best label-set, and any probabilities add up to 1",
    "hierarchy": "it holds just the label-sets in which each label has its ancestors",
    "monotone": "if it claims to be monotone, adding labels only lowers it, or only raises it",
    "bijection": "names, rows of 0 and 1, and codes convert to each other with nothing lost",
    "cloning": "a clone, fitted to the same rows, gives the same answers",
    "pickling": "it gives the same answers after pickling",
    "saving": "its whole state is storable parameters and trailing-underscore attributes",
}


@attrs.frozen
class Subject:
    """A component under test. `fit` returns what `answer` takes; `answer` has a line per row."""

    kind: Kind
    component: Component
    fit: Callable[[Component, Case], Component]
    answer: Callable[[Component, Case], Floats]
    context: str = ""

    def broken(self, rule: str, detail: str, case: Case | None = None) -> AssertionError:
        return broken(describe(self.kind, self.component) + self.context, rule, detail, case)

    @contextmanager
    def blaming(self, rule: str, case: Case) -> Iterator[None]:
        """Turn whatever the component raises into a broken rule."""
        try:
            yield
        except AssertionError:
            raise
        except Exception as error:
            if "read-only" in str(error):
                rule = "input"
            elif rule == "runs" and isinstance(error, PluginError):
                rule = "nan" if "returned NaN" in str(error) else "shape"
            raise self.broken(rule, f"{type(error).__name__}: {error}", case) from error

    def check(self, training: Case, query: Case) -> Component:
        """Check the common rules, and return the fitted component."""
        with self.blaming("runs", query):
            fitted = self._untouched(self.fit, copy.deepcopy(self.component), training, query)
            expected = self._untouched(self.answer, fitted, query, query)

        same = partial(self._require_same, expected, query)
        same("repeatable", lambda: self.answer(fitted, query))
        alone = [query.take(np.array([row])) for row in range(len(query.Y))]
        same("batch", lambda: np.concatenate([self.answer(fitted, row) for row in alone]))
        crowd = _joined(training, query)
        same("batch", lambda: self.answer(fitted, crowd)[len(training.Y) :])
        same("repeatable", lambda: self.answer(fitted, query))
        same("cloning", lambda: self.answer(self.fit(self._clone(), training), query))
        same("pickling", lambda: self.answer(_pickled(fitted), query))
        if not isinstance(self.component, FunctionMeasure | FunctionType):
            same("saving", lambda: self.answer(_saved(fitted), query))
        return fitted

    def check_each_fit(
        self, training: Case, query: Case, batch_of: Callable[[Case], object]
    ) -> list[tuple["Subject", Component]]:
        """Check after `fit`, and after any `fit_known`, which takes `batch_of` the rows."""
        fitted = self.check(training, query)
        if self.kind == "aggregator" or not option_of(self.component, "fit_known"):
            return [(self, fitted)]

        def knowing(known: Bools) -> Subject:
            def fit(component: Component, case: Case) -> Component:
                component.fit_known(batch_of(case), case.Y, given := known.copy())
                if not np.array_equal(given, known):
                    raise subject.broken("input", "known was changed", query)
                return component

            subject = attrs.evolve(self, fit=fit, context=", fitted with fit_known,")
            return subject

        known = _some_cells(training)
        partly, wholly = knowing(known), knowing(np.ones_like(known))
        partly_fitted = partly.check(attrs.evolve(training, Y=training.Y * known), query)
        with wholly.blaming("runs", query):
            twin = wholly.fit(self._clone(), training.take(slice(None)))
        expected = self.answer(fitted, query)
        wholly._require_same(expected, query, "known", lambda: self.answer(twin, query))
        return [(self, fitted), (partly, partly_fitted)]

    def _require_same(
        self, expected: Floats, query: Case, rule: str, answer: Callable[[], Floats]
    ) -> None:
        with self.blaming(rule, query):
            got = answer()
        if not np.allclose(got, expected, rtol=1e-6, atol=1e-9):
            detail = f"{got.round(6).tolist()} instead of {expected.round(6).tolist()}"
            raise self.broken(rule, detail, query)

    def _clone(self) -> Component:
        return make_component(self.kind, self.component)

    def _untouched(
        self, call: Callable[[Component, Case], T], on: Component, case: Case, shown: Case
    ) -> T:
        given = case.take(slice(None))
        result = call(on, given)
        for name in "X", "proba", "Y":
            if not np.array_equal(getattr(given, name), getattr(case, name)):
                raise self.broken("input", f"{name} was changed", shown)
        return result


def broken(who: str, rule: str, detail: str, case: Case | None = None) -> AssertionError:
    example = "" if case is None else f"\nExample: {case}"
    return AssertionError(f"{who} breaks the rule {rule!r}: {RULES[rule]}.\n{detail}{example}")


def unfitted(kind: Kind, spec: object) -> Component:
    """The user's own object where possible, so that a clone can be compared with it."""
    try:
        component = make_component(kind, spec)
    except PluginError as error:
        raise broken(f"The {kind}", "methods", str(error)) from error
    except (RuntimeError, AttributeError, TypeError) as error:
        raise broken(describe(kind, spec), "cloning", str(error)) from error
    if type(component) is type(spec):
        component = spec
    return seeded(kind, component, 0)


def _some_cells(case: Case) -> Bools:
    """Few or most cells are known, and perhaps none of one label. Each row has one, as in `fit`."""
    rng = np.random.default_rng(case.X.view(np.uint64)[0])
    known: Bools = rng.random(case.Y.shape) < rng.choice([0.3, 0.9])
    known[:, -1] &= rng.random() < 0.7
    known[~known.any(axis=1), 0] = True
    return known


def _joined(first: Case, second: Case) -> Case:
    X, proba = np.vstack([first.X, second.X]), np.vstack([first.proba, second.proba])
    return Case(X, proba, np.vstack([first.Y, second.Y]), first.label_names)


def _pickled(fitted: Component) -> Component:
    """What is defined inside a function has no name to pickle by. deepcopy takes the same steps."""
    owner = fitted.function if isinstance(fitted, FunctionMeasure) else type(fitted)
    owner = fitted if isinstance(fitted, FunctionType) else owner
    module = sys.modules.get(getattr(owner, "__module__", ""))
    if getattr(module, getattr(owner, "__qualname__", ""), None) is not owner:
        return copy.deepcopy(fitted)
    return pickle.loads(pickle.dumps(fitted))


def _saved(fitted: Component) -> Component:
    if type(fitted).__module__.startswith(("sklearn.", "labelsure.")):
        return fitted
    encoder = Encoder()
    contents = json.loads(json.dumps(encoder.contents(fitted, type(fitted).__name__)))
    decoder = Decoder(encoder.files.__getitem__, encoder.foreign)
    return decoder.build(type(fitted), {"type": "component"} | contents)
