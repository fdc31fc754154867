"""The rules that keep the core and its plugins apart."""

import ast
import functools
import graphlib
import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import labelsure
import labelsure_plugins
from labelsure._plugins.discovery import registry
from labelsure._plugins.kinds import KINDS
from labelsure._plugins.protocols import Hooks

ROOT = Path(__file__).parents[1]
CORE = ROOT / "src" / "labelsure"
# Each may import only those before it.
LAYERS = [
    "_tables",
    "_runtime",
    "_plugins",
    "_stats",
    "_data",
    "_calibration",
    "_scoring",
    "datasets",
    "_estimators",
    "_certify",
    "_conformal",
    "_audit",
    "_monitor",
    "_io",
]
# `Policy.to_onnx` calls it, and it needs nothing beyond `_estimators`.
ONNX_EXPORT = "labelsure._io.onnx_export"
# `Backlog.to_html` calls it, so that its page has the audit's template.
BACKLOG_PAGE = "labelsure._audit.wording.backlog_page"


@functools.cache
def nodes(folder):
    paths = [folder] if folder.is_file() else sorted(folder.rglob("*.py"))
    assert paths
    return [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_text()))]


def imports(folder):
    for path, node in nodes(folder):
        if isinstance(node, ast.Import):
            yield from ((path, alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((path, node.module, alias.name) for alias in node.names)


def test_the_core_imports_no_plugin():
    assert not [path for path, module, _ in imports(CORE) if module.startswith("labelsure_")]


def test_the_core_names_no_plugin_but_in_its_defaults():
    names = {name for _, name in registry().entries} | set(labelsure_plugins.__all__)
    names.remove("hierarchy")  # An optional method of every label space has that name too.
    names -= {"precision", "recall"}  # So have two arguments of `certify`, which messages name.
    defaults = CORE / "_plugins" / "kinds.py"
    everything = nodes(CORE)
    # matplotlib has a layout called "constrained".
    layouts = {
        node.value
        for _, node in everything
        if getattr(node, "arg", None) == "layout" and isinstance(node, ast.keyword)
    }
    found = [
        (path.name, node.value)
        for path, node in everything
        if isinstance(node, ast.Constant) and node.value in names
        if path != defaults and node not in layouts
        if (path.parent.name, node.value) != ("datasets", "text")  # A kind of column.
        if (path.parent.name, node.value) != ("_audit", "observed")  # A field of a line.
    ]
    assert not found


def test_plugins_import_only_public_names():
    for path, module, name in imports(ROOT / "plugins"):
        if module.split(".")[0] == "labelsure":
            assert "._" not in module, path
            assert name is None or name in importlib.import_module(module).__all__, path


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for path, module, _ in imports(CORE / layer):
        if module.startswith("labelsure") and module not in (ONNX_EXPORT, BACKLOG_PAGE):
            assert module.partition(".")[2].split(".")[0] in allowed, path


def test_every_public_name_resolves():
    assert all(getattr(labelsure, name) is not None for name in labelsure.__all__)


def test_importing_every_name_needs_no_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    packages = {re.match(r"[\w-]+", line)[0] for lines in extras.values() for line in lines}
    absent = sorted(packages - {"labelsure", "scikit-learn", "scipy"} | {"arff"})
    assert {"hypothesis", "matplotlib"} < set(absent)
    program = f"""
import sys
from importlib.machinery import PathFinder

class WithoutExtras(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in {absent} else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutExtras
from labelsure import *
Policy, plots.plot_drift
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_plugin_kind_has_its_protocol_hook_check_and_default(kind):
    assert hasattr(getattr(labelsure, kind.protocol), kind.methods[0][0])
    assert hasattr(Hooks, kind.hook)
    assert kind.check in labelsure.testing.__all__
    assert kind.default in {name for _, name in registry().entries}


@pytest.mark.parametrize("package", ["_audit", "_monitor", "plots.py", "_cli"])
def test_readers_of_answers_neither_switch_on_a_model_nor_call_its_private_methods(package):
    for path, node in nodes(CORE / package):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "model":
            assert not node.attr.startswith("_"), path
        if isinstance(node, ast.Call) and ast.unparse(node).startswith("isinstance(model"):
            assert ast.unparse(node.args[1]) in ("CalibratedEstimator", "Policy"), path


def test_no_modules_import_each_other():
    graph = {}
    for path, module, name in imports(CORE):
        own = ".".join(path.relative_to(CORE.parent).with_suffix("").parts)
        graph.setdefault(own.removesuffix(".__init__"), set()).update([module, f"{module}.{name}"])
    assert "labelsure._estimators.calibrated" in graph["labelsure._estimators.base"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "package", [path.parent for path in sorted(CORE.glob("*/__init__.py"))], ids=lambda p: p.name
)
def test_no_package_reads_the_private_attributes_of_another(package):
    everything = [node for _, node in nodes(package)]
    own = {
        "_asdict",
        "_fields",
        "_make",
        "_replace",
        "_current_line",
        "_exit",
    }  # Those of libraries.
    own |= {node.name for node in everything if isinstance(node, ast.FunctionDef)}
    own |= {ast.unparse(node.target) for node in everything if isinstance(node, ast.AnnAssign)}
    own |= {ast.unparse(node.targets[0]) for node in everything if isinstance(node, ast.Assign)}
    read = {
        node.attr
        for node in everything
        if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr)
        if ast.unparse(node.value) not in ("self", "super()", "labelsure")
    }
    assert read <= own


@pytest.mark.parametrize("package", ["_io/onnx_export.py", "_audit", "_monitor", "_cli"])
def test_readers_of_answers_ask_the_rule_and_know_no_kind(package):
    kinds = re.compile(
        r"_conformal\.(risk|verdicts|rakel)\.|_certify\.(?!policy|spot_checks|backlog\.tally)"
    )
    assert not [path for path, module, _ in imports(CORE / package) if kinds.search(module)]
