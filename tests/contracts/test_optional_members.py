"""Every optional member of a component is declared in `labelsure.typing`, and is as declared."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import labelsure
from labelsure import list_plugins, make_component, typing
from labelsure.typing import offers

ROOT = Path(__file__).parents[2]
CORE = ROOT / "src" / "labelsure"


def members_of(protocol):
    return {name for name in dir(protocol) if not name.startswith("_")}


PROTOCOLS = [getattr(typing, name) for name in typing.__all__ if name.startswith("Has")]
PROTOCOL_OF = {member: protocol for protocol in PROTOCOLS for member in members_of(protocol)}
MAIN_PROTOCOLS = [
    labelsure.BaseClassifier,
    labelsure.NonconformityMeasure,
    labelsure.LabelSpace,
    labelsure.JointAggregator,
    labelsure.VotingAggregator,
    labelsure.Loss,
]
REQUIRED = set().union(*map(members_of, MAIN_PROTOCOLS))
# scikit-learn's own conventions, which a component may follow too.
SKLEARN = {"get_params", "set_params", "classes_", "refit", "estimator", "best_estimator_"}


def probes():
    """Each `hasattr` or `getattr` of the core for a fixed name: its place, object and name."""
    for path in sorted(CORE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            is_probe = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("attr")
            if is_probe and len(node.args) > 1 and isinstance(node.args[1], ast.Constant):
                place = f"{path.relative_to(CORE)}:{node.lineno}"
                yield place, ast.unparse(node.args[0]), str(node.args[1].value)


def test_each_protocol_declares_one_member_of_its_own():
    assert len(PROTOCOL_OF) == len(PROTOCOLS) > 0
    assert not PROTOCOL_OF.keys() & REQUIRED


def test_whatever_the_core_looks_for_on_a_component_is_declared():
    is_component = re.compile(r"(component|measure|space|classifier|aggregator|loss|template)_?$")
    looked_for = {
        name: place
        for place, owner, name in probes()
        if is_component.search(owner) and not name.startswith("__")
    }
    assert "score" in looked_for
    # "function" is what the core's own wrapper of a plain function holds.
    known = PROTOCOL_OF.keys() | REQUIRED | SKLEARN | {"function"}
    assert {name: place for name, place in looked_for.items() if name not in known} == {}


def test_the_manual_describes_exactly_the_declared_members_and_names_their_protocols():
    page = (ROOT / "docs" / "plugins.md").read_text()
    described = re.findall(r"\*\*`(\w+)", page)
    assert sorted(described) == sorted(PROTOCOL_OF)
    assert set(re.findall(r"`(Has\w+)`", page)) == {protocol.__name__ for protocol in PROTOCOLS}


@pytest.mark.parametrize("member", sorted(PROTOCOL_OF))
def test_a_member_is_offered_by_having_it_unless_it_is_none(member):
    protocol = PROTOCOL_OF[member]
    offering = type("Offering", (), {member: False})
    assert offers(offering(), protocol)
    assert offers(type("Child", (offering,), {})(), protocol)
    assert not offers(type("Withdrawn", (offering,), {member: None})(), protocol)
    assert not offers(object(), protocol)


@pytest.mark.parametrize("method", ["fit", "score", "predict_proba"])
def test_a_subclass_that_replaces_a_method_loses_just_the_members_that_describe_it(method):
    describing = {
        "fit": {"fit_known", "needs_rows", "settled"},
        "score": {"log_probability"},
        "predict_proba": {"onnx_proba"},
    }
    everything = dict.fromkeys([*PROTOCOL_OF, method], print)
    parent = type("Parent", (), everything)
    replacing = type("Replacing", (parent,), {method: print})()
    repeating = type("Repeating", (parent,), everything)()

    lost = {member for member, protocol in PROTOCOL_OF.items() if not offers(replacing, protocol)}
    assert lost == describing[method]
    assert all(offers(repeating, protocol) for protocol in PROTOCOLS)


def test_the_built_in_plugins_have_the_declared_types_and_a_wrong_signature_does_not(tmp_path):
    lines = ["import labelsure_plugins", "from labelsure import typing"]
    checked = set()
    for info in list_plugins().components:
        cls = type(make_component(info.kind, info.name))
        if not cls.__module__.startswith("labelsure_plugins"):
            continue
        names = set(dir(cls)).union(*map(inspect.get_annotations, cls.__mro__))
        if info.kind != "loss":
            names.discard("measure")  # A wrapper's parameter has that name too.
        for member in sorted(names & PROTOCOL_OF.keys()):
            protocol = PROTOCOL_OF[member].__name__
            lines += [
                f"import {cls.__module__}",
                f"def f{len(lines)}(c: {cls.__module__}.{cls.__name__}) -> typing.{protocol}:",
                "    return c",
            ]
            checked.add(member)
    assert checked >= PROTOCOL_OF.keys() - {"decision_function"}

    lines += [
        "class Wrong:",
        "    def labelsets(self, limit: int) -> typing.Ints: raise NotImplementedError",
        "wrong: typing.HasLabelsets = Wrong()",
    ]
    program = tmp_path / "built_ins.py"
    program.write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", str(program)]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line for line in output.splitlines() if re.search(r"built_ins.py:\d+: error", line)]
    assert len(errors) == 1, output
    assert '"Wrong"' in errors[0]
