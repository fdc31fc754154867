"""The command line parses, calls the public API, and prints. These are its only exceptions."""

import ast
from pathlib import Path

import pytest

import labelsure

MODULES = sorted((Path(labelsure.__file__).parent / "_cli").glob("*.py"))

# Any command may use these to meet its process, to word a message, or to name a type.
FOR_ALL = {
    "_runtime.atomic",
    "_runtime.extras",
    "_runtime.options",
    "_runtime.progress",
    "_runtime.warning",
    "_plugins.kinds",  # The names of the default plugins.
    "_tables.cells",
    "_tables.shapes",
    "_estimators.base",  # The type of every estimator.
    "_estimators.table_form",  # How answers are written.
}
FOR_ONE = {
    # `--kind` takes the names under which estimators are saved.
    "argument_types.py": {"_io.file_format"},
    "models.py": {"_io.file_format", "_certify.policy", "_estimators.calibrating"},
    # It reads the file of `--levels`.
    "levels.py": {"_data.numbers", "_data.pairing", "datasets._formats", "datasets._table"},
    # It pairs the rows of two files by their identifiers, with who tagged each, and names the
    # files on the page.
    "compare.py": {
        "_audit.comparison",
        "_data.embeddings",
        "_data.finished_table",
        "_data.pairing",
        "datasets._identifiers",
    },
    # Spot checks and the sizes of groups span the blocks of a file, and so do failed rows.
    "predict.py": {
        "_certify.policy",
        "_data.failed_rows",
        "_data.keys",
        "_data.pairing",
        "_estimators.calibrated",
        "_estimators.rule",
    },
    # A model remembers how its file was read, and never replaces one that changed meanwhile.
    "saving.py": {"_certify.policy", "_data.embeddings", "_data.schema", "_io.archive"},
    # These word a result, or give it as JSON.
    "reports.py": {"_audit.report", "_estimators.wording"},
    "monitor.py": {"_monitor.monitor", "_monitor.repeats"},
    "table_files.py": {"datasets._text"},
    # These commands have no function in the public API.
    "evaluate.py": {"_audit.cross_validation", "_drawing"},
    "installation.py": {"_scoring.search.precompile"},
}
# They turn files into data frames, and so may use the readers but none of the statistics.
READERS = {"training_rows.py", "later_rows.py", "embeddings.py", "agreement.py"}
FOR_READERS = {"datasets", "_data", "_estimators", "_plugins"}


def private_imports(path):
    modules = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            modules.add(node.module)
        elif isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
    ours = {name.removeprefix("labelsure.") for name in modules if name.startswith("labelsure.")}
    private = {name for name in ours if name.startswith("_") or "._" in name}
    return {name for name in private if not name.startswith("_cli")}


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.name)
def test_it_imports_only_the_listed_private_modules(path):
    imported = private_imports(path) - FOR_ALL
    if path.name in READERS:
        assert {name.partition(".")[0] for name in imported} <= FOR_READERS
    else:
        assert imported <= FOR_ONE.get(path.name, set())
