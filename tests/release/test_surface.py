"""Every name, argument, hook and flag of a release is still there, and is called as it was."""

import ast
import runpy
from pathlib import Path

import pytest

from labelsure import ConformalClassifier, RakelClassifier, RiskController, VerdictClassifier
from labelsure._cli.arguments import parser
from samples import problem

HERE = Path(__file__).parent


def arguments(signature):
    """The positional names in order, and the default of every name: None if it has none."""
    parsed = ast.parse(f"def f{signature}: ...").body[0].args
    positional = [argument.arg for argument in parsed.posonlyargs + parsed.args]
    defaults = [None] * (len(positional) - len(parsed.defaults)) + parsed.defaults
    names = positional + [argument.arg for argument in parsed.kwonlyargs]
    values = [node and ast.unparse(node) for node in defaults + parsed.kw_defaults]
    return positional, dict(zip(names, values, strict=True))


def accepts(now, then):
    if not then.startswith("("):
        return now == then
    (order, defaults), (old_order, old_defaults) = arguments(now), arguments(then)
    kept = all(n in defaults and old in (None, defaults[n]) for n, old in old_defaults.items())
    optional = all(defaults[name] for name in defaults.keys() - old_defaults.keys())
    return order[: len(old_order)] == old_order and kept and optional


@pytest.mark.parametrize("release", sorted(HERE.glob("*.txt")), ids=lambda path: path.stem)
def test_what_a_release_offered_is_still_offered(release):
    now = runpy.run_path(str(HERE / "surface.py"))["surface"]()
    then = dict(line.partition("\t")[::2] for line in release.read_text().splitlines())
    assert not then.keys() - now.keys()
    assert not {name: now[name] for name in then if not accepts(now[name], then[name])}


@pytest.mark.parametrize("now", ["(b=1, a=0)", "(a, b=2)", "(a, *, b=1)", "(a, b=1, *, c)", "(a)"])
def test_a_call_that_would_break_is_noticed(now):
    assert accepts("(a=0, b=1, c=2, *, d=3)", "(a, b=1)")
    assert not accepts(now, "(a, b=1)")


@pytest.mark.parametrize(
    "choice",
    [
        *(f"--kind {kind}" for kind in ("regions", "rakel", "verdicts", "risk")),
        *(f"--guarantee {guarantee}" for guarantee in ("joint", "per-label")),
        *(f"--risk {risk}" for risk in ("recall", "precision")),
    ],
)
def test_released_choices_are_accepted(choice):
    flag, value = choice.split()
    assert vars(parser().parse_args(["fit", "data", "-o", "model", flag, value]))[flag[2:]] == value


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (ConformalClassifier("precomputed", "euclidean"), "measure_ label_space_ classifier_"),
        (RakelClassifier("precomputed", "euclidean"), "aggregator_ label_space_ subsets_"),
        (VerdictClassifier("precomputed"), "classifier_"),
        (RiskController("precomputed"), "classifier_"),
    ],
)
def test_documented_fitted_attributes_are_kept(model, names):
    _, Y, P = problem(60)
    model.fit(P, Y)
    for name in [*names.split(), "label_names_", "classes_", "n_features_in_"]:
        assert hasattr(model, name), name
