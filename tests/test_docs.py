"""The manual's Python blocks and commands run, page by page, and so does every example."""

import doctest
import importlib
import inspect
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Protocol

import numpy as np
import pytest
from matplotlib.image import imread

import labelsure
import labelsure_plugins
from labelsure._cli.main import main
from versions import is_older

ROOT = Path(__file__).parents[1]
EXAMPLES = runpy.run_path(str(ROOT / "docs" / "examples.py"))
BLOCK = re.compile(r"(?<!-->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r" *(\d+(?:,\d{3})*(?:\.\d+)?)(?:e-\d+)?")
DATE = re.compile(r", \d{4}-\d\d-\d\d$", re.MULTILINE)  # An audit's title has the day of its run.


@pytest.mark.parametrize("page", EXAMPLES["PAGES"], ids=lambda page: page.name)
def test_the_page_shows_what_its_examples_print_and_draw(page, tmp_path):
    """Training rounds differently on other machines, so numbers may differ a little."""
    shown, actual = page.read_text(), EXAMPLES["with_outputs"](page, tmp_path)
    shown, actual = DATE.sub("", shown), DATE.sub("", actual)
    assert NUMBER.sub("#", actual) == NUMBER.sub("#", shown), "run python docs/examples.py"
    for ours, theirs in zip(NUMBER.findall(actual), NUMBER.findall(shown), strict=True):
        ours, theirs = (float(number.replace(",", "")) for number in (ours, theirs))
        assert ours == pytest.approx(theirs, rel=0.03, abs=0.01)
    for picture in tmp_path.iterdir():
        if is_older("matplotlib", "3.11"):
            pytest.skip("The text agrees, but the kept pictures are those of matplotlib 3.11.")
        drawn, kept = imread(picture), imread(ROOT / "docs" / "images" / picture.name)
        assert abs(drawn - kept).mean() < 0.5 * abs(1 - kept).mean()


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_the_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    EXAMPLES["write_example_files"]()
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


def readme_commands(program):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    assert {words[0] for words in commands} == {"pip", "make", "labelsure"}
    return [words[1:] for words in commands if words[0] == program]


def test_the_readmes_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "plugins" / "labelsure-example" / "src")
    EXAMPLES["write_example_files"]()
    plugin = labelsure.register(importlib.import_module("labelsure_example"))
    try:
        for arguments in readme_commands("labelsure"):
            assert not main(arguments), arguments
    finally:
        labelsure.unregister(plugin)
    assert "Passed" in Path("report.html").read_text(encoding="utf-8")
    assert len(Path("decisions.csv").read_text().splitlines()) == 4


def test_the_readme_installs_and_makes_what_exists():
    """`.ci/install-check` runs these lines, which takes too long here."""
    (_, ours), (_, plugin) = readme_commands("pip")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert ours in [f".[{extra}]" for extra in project["optional-dependencies"]]
    assert (ROOT / "demo" / plugin / "pyproject.toml").resolve().exists()
    makefile = (ROOT / "Makefile").read_text()
    for [target] in readme_commands("make"):
        assert f"\n{target}:" in makefile


def test_the_api_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "write_api.py"))["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text(), "run python docs/write_api.py"


def test_third_party_code_passes_strict_mypy_and_a_wrong_plugin_does_not(tmp_path):
    code = "\n".join(BLOCK.findall((ROOT / "docs" / "plugins.md").read_text()))
    code += "\nwrong: labelsure.NonconformityMeasure = WorstMember()\n"
    (tmp_path / "plugin.py").write_text(code)
    command = [sys.executable, "-m", "mypy", str(tmp_path / "plugin.py")]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    [error] = [line for line in output.splitlines() if ": error:" in line]
    assert '"WorstMember", variable has type "NonconformityMeasure"' in error


def documented(module):
    for thing in (getattr(module, name) for name in module.__all__):
        if inspect.ismodule(thing):
            yield from documented(thing)
        elif ">>>" in (thing.__doc__ or "") and thing.__module__.startswith("labelsure"):
            yield thing


def public(module):
    return [getattr(module, name) for name in module.__all__]


PROTOCOLS = [thing for thing in public(labelsure) if Protocol in getattr(thing, "__bases__", ())]
BUILT_INS = [*public(labelsure_plugins), labelsure_plugins.random_forest]


def test_every_protocol_metric_and_built_in_plugin_has_an_example_with_its_output():
    assert labelsure.Loss in PROTOCOLS
    for thing in [*PROTOCOLS, *public(labelsure.metrics), *BUILT_INS]:
        examples = doctest.DocTestParser().get_examples(thing.__doc__)
        assert any(example.want for example in examples), thing.__name__


@pytest.mark.parametrize("thing", [*documented(labelsure), *BUILT_INS], ids=lambda t: t.__name__)
def test_the_docstrings_example_prints_what_it_shows(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # By numpydoc's convention, an example may assume `np`.
    names = {"np": np} | vars(sys.modules[thing.__module__])
    test = doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__name__, None, None)
    assert not doctest.DocTestRunner().run(test).failed
