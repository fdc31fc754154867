"""The rules that every kind of component must keep."""

import copy
import json
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import NamedTuple, TypeVar

import attrs
import numpy as np

from labelsure._io.decoding import Decoder
from labelsure._io.encoding import Encoder
from labelsure._plugins.components import FunctionMeasure, describe, make_component, seeded
from labelsure._plugins.exceptions import PluginError
from labelsure._plugins.kinds import Kind
from labelsure._plugins.optional import HasFitKnown, offers
from labelsure._tables.shapes import Bools, Component, Floats
from labelsure.testing._strategies import Case

Result = TypeVar("Result")

# Two answers count as the same within these, since a sum's rounding depends on its order.
_RELATIVE_TOLERANCE = 1e-6
_ABSOLUTE_TOLERANCE = 1e-9
# `fit_known` is tried with few cells known, or with most.
_KNOWN_SHARES = (0.3, 0.9)
# In the other cases, no cell of the last label is known.
_CHANCE_OF_LAST_LABEL_KNOWN = 0.7

RULES = {
    "methods": "it has the methods of its protocol",
    "runs": "it accepts any valid input",
    "features": "it declares needs_features = True if it cannot work without features",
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


class CheckedFit(NamedTuple):
    """A fitted component that keeps the common rules, and the subject that fitted it."""

    subject: "Subject"
    fitted: Component


@attrs.frozen
class Subject:
    """A component under test, and how to use it.

    Attributes
    ----------
    kind : str
    component : object
        Unfitted. Only copies of it are fitted.
    fit : function
        `fit(component, case)` returns the fitted component.
    answer : function
        `answer(fitted, case)` returns an array with an entry for each row.
    context : str
        Words that follow the component's name in a failure.
    """

    kind: Kind
    component: Component
    fit: Callable[[Component, Case], Component]
    answer: Callable[[Component, Case], Floats]
    context: str = ""

    def broken(self, rule: str, detail: str, case: Case | None = None) -> AssertionError:
        """The error which says that this component breaks a rule."""
        culprit = describe(self.kind, self.component) + self.context
        return broken_rule(culprit, rule, detail, case)

    @contextmanager
    def blaming(self, rule: str, case: Case) -> Iterator[None]:
        """Turn whatever the component raises into a broken rule."""
        try:
            yield
        except AssertionError:
            raise
        except Exception as error:
            detail = f"{type(error).__name__}: {error}"
            raise self.broken(_rule_broken_by(error, rule), detail, case) from error

    def check(self, training: Case, query: Case) -> Component:
        """Check the common rules, and return the fitted component."""
        with self.blaming("runs", query):
            component = copy.deepcopy(self.component)
            fitted = self._call_guarding_input(self.fit, component, training, example=query)
            expected = self._call_guarding_input(self.answer, fitted, query, example=query)

        require_same = partial(self._require_same, expected, query)
        require_same("repeatable", lambda: self.answer(fitted, query))
        require_same("batch", lambda: self._answer_row_by_row(fitted, query))
        require_same("batch", lambda: self._answer_behind(training, fitted, query))
        # Again, in case those other rows have left a trace.
        require_same("repeatable", lambda: self.answer(fitted, query))
        require_same("cloning", lambda: self.answer(self._fitted_clone(training), query))
        require_same("pickling", lambda: self.answer(_pickled(fitted), query))
        is_function = isinstance(self.component, FunctionMeasure | FunctionType)
        if not is_function:
            require_same("saving", lambda: self.answer(_saved(fitted), query))
        return fitted

    def check_each_fit(
        self, training: Case, query: Case, batch_of: Callable[[Case], object]
    ) -> list[CheckedFit]:
        """Check after `fit`, and after any `fit_known`, whose first argument `batch_of` makes."""
        fitted = self.check(training, query)
        fits = [CheckedFit(self, fitted)]
        if self.kind == "aggregator" or not offers(self.component, HasFitKnown):
            return fits

        # With some labels hidden, the common rules must hold again.
        known = _draw_known_cells(training)
        partly_known = self._using_fit_known(known, batch_of, example=query)
        hidden_training = attrs.evolve(training, Y=training.Y * known)
        fits.append(CheckedFit(partly_known, partly_known.check(hidden_training, query)))

        # With none hidden, `fit_known` must learn what `fit` does.
        all_known = self._using_fit_known(np.ones_like(known), batch_of, example=query)
        with all_known.blaming("runs", query):
            twin = all_known._fitted_clone(_copy_of(training))
        expected = self.answer(fitted, query)
        all_known._require_same(expected, query, "known", lambda: self.answer(twin, query))
        return fits

    def _using_fit_known(
        self, known: Bools, batch_of: Callable[[Case], object], example: Case
    ) -> "Subject":
        """This subject, fitted by `fit_known` with these cells known."""

        def fit(component: Component, case: Case) -> Component:
            given = known.copy()
            component.fit_known(batch_of(case), case.Y, given)
            if not np.array_equal(given, known):
                raise subject.broken("input", "known was changed", example)
            return component

        subject = attrs.evolve(self, fit=fit, context=", fitted with fit_known,")
        return subject

    def _fitted_clone(self, training: Case) -> Component:
        clone = make_component(self.kind, self.component)
        return self.fit(clone, training)

    def _answer_row_by_row(self, fitted: Component, query: Case) -> Floats:
        answers = []
        for row in range(len(query.Y)):
            alone = query.take(np.array([row]))
            answers.append(self.answer(fitted, alone))
        return np.concatenate(answers)

    def _answer_behind(self, others: Case, fitted: Component, query: Case) -> Floats:
        """The answer for the query's rows, when they come after other rows in one batch."""
        features = None
        if others.features is not None and query.features is not None:
            features = np.vstack([others.features, query.features])
        batch = Case(
            X=np.vstack([others.X, query.X]),
            proba=np.vstack([others.proba, query.proba]),
            Y=np.vstack([others.Y, query.Y]),
            label_names=query.label_names,
            features=features,
        )
        answers = self.answer(fitted, batch)
        return answers[len(others.Y) :]

    def _require_same(
        self, expected: Floats, query: Case, rule: str, ask: Callable[[], Floats]
    ) -> None:
        with self.blaming(rule, query):
            answer = ask()
        if not np.allclose(answer, expected, rtol=_RELATIVE_TOLERANCE, atol=_ABSOLUTE_TOLERANCE):
            detail = f"{answer.round(6).tolist()} instead of {expected.round(6).tolist()}"
            raise self.broken(rule, detail, query)

    def _call_guarding_input(
        self,
        call: Callable[[Component, Case], Result],
        component: Component,
        case: Case,
        example: Case,
    ) -> Result:
        """`call(component, case)`, which must leave the case's arrays as they were."""
        given = _copy_of(case)
        result = call(component, given)
        for name in ("X", "proba", "Y", "features"):
            if not np.array_equal(getattr(given, name), getattr(case, name)):
                raise self.broken("input", f"{name} was changed", example)
        return result


def broken_rule(culprit: str, rule: str, detail: str, case: Case | None = None) -> AssertionError:
    message = f"{culprit} breaks the rule {rule!r}: {RULES[rule]}.\n{detail}"
    if case is not None:
        message += f"\nExample: {case}"
    return AssertionError(message)


def _rule_broken_by(error: Exception, rule_under_test: str) -> str:
    """Some errors point to a more precise rule than the one that was being tested."""
    if "read-only" in str(error):
        return "input"
    if rule_under_test != "runs" or not isinstance(error, PluginError):
        return rule_under_test
    if "returned NaN" in str(error):
        return "nan"
    return "shape"


def unfitted(kind: Kind, spec: object) -> Component:
    """The seeded component to test, from a plugin name, an object or a function."""
    try:
        component = make_component(kind, spec)
    except PluginError as error:
        raise broken_rule(f"The {kind}", "methods", str(error)) from error
    except (RuntimeError, AttributeError, TypeError) as error:
        raise broken_rule(describe(kind, spec), "cloning", str(error)) from error

    # The user's own object where possible, so that a clone can be compared with it.
    if type(component) is type(spec):
        component = spec
    return seeded(kind, component, 0)


def _draw_known_cells(case: Case) -> Bools:
    """(n, d): few or most cells, and perhaps none of one label."""
    # Seeded by the case, so that Hypothesis can repeat a failure.
    seed = case.X.view(np.uint64)[0]
    rng = np.random.default_rng(seed)
    known: Bools = rng.random(case.Y.shape) < rng.choice(_KNOWN_SHARES)
    if rng.random() >= _CHANCE_OF_LAST_LABEL_KNOWN:
        known[:, -1] = False

    # The core never passes a row with no known label.
    is_blank = ~known.any(axis=1)
    known[is_blank, 0] = True
    return known


def _copy_of(case: Case) -> Case:
    return case.take(slice(None))


def _pickled(fitted: Component) -> Component:
    """The component after pickling and unpickling."""
    definition: object
    if isinstance(fitted, FunctionMeasure):
        definition = fitted.function
    elif isinstance(fitted, FunctionType):
        definition = fitted
    else:
        definition = type(fitted)

    if _is_importable(definition):
        return pickle.loads(pickle.dumps(fitted))
    # What is defined inside a function has no name to pickle by. deepcopy takes the same steps.
    return copy.deepcopy(fitted)


def _is_importable(definition: object) -> bool:
    module = sys.modules.get(getattr(definition, "__module__", ""))
    name = getattr(definition, "__qualname__", "")
    return getattr(module, name, None) is definition


def _saved(fitted: Component) -> Component:
    """The component after it is written as a model file would hold it, and read back."""
    cls = type(fitted)
    if cls.__module__.startswith(("sklearn.", "labelsure.")):
        return fitted  # These are no third party's, and are saved in ways of their own.

    encoder = Encoder()
    text = json.dumps(encoder.contents(fitted, cls.__name__))
    decoder = Decoder(encoder.files.__getitem__, encoder.foreign)
    return decoder.build(cls, {"type": "component"} | json.loads(text))
