"""The manual's Python blocks and commands run, page by page, and so does every example."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from labelsure._cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A block marked as a file belongs to the tutorial, which .ci/install-check installs and runs.
BLOCK = re.compile(r"(?<!-->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text())))
    runpy.run_path(str(script), run_name="__main__")
    if page.name == "command-line.md":
        for command in re.findall(r"^labelsure (.*)", page.read_text(), re.MULTILINE):
            assert main(shlex.split(command)) == 0, command


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_the_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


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
