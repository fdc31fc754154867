"""docs/messages.md lists the source's messages, and docs/command-line.md's commands run."""

import ast
import re
import runpy
import shlex
from pathlib import Path

from labelsure._cli.main import main

ROOT = Path(__file__).parents[1]
TREES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for folder in ("src", "plugins")
    for path in (ROOT / folder).rglob("*.py")
}
QUOTED = [
    words
    for cell in re.findall(r"^\| (`.*?) \|", (ROOT / "docs/messages.md").read_text(), re.MULTILINE)
    for words in re.findall("`(.*?)`", cell)
]
# These pass on words that are written elsewhere, and those have rows.
RELAYS = {
    ("shortage.py", "warn(' '.join(sentences), ShortageWarning)"),
    ("monitor.py", "warn(str(note), type(note))"),
    ("audit.py", "warn(sentence, GuaranteeWarning)"),
    ("thresholds.py", "warn(message, GuaranteeWarning)"),
    ("advice.py", "GuaranteeError(' '.join([cause, *too_few, *_advice(plan, advisor, cures)]))"),
    (
        "advice.py",
        "GuaranteeError(' '.join([cause, *too_few, untested, *_advice(plan, advisor, cures)]))",
    ),
    ("own_answers.py", "GuaranteeError(_refusal(errors, where))"),
    ("calibrating.py", "GuaranteeError(f'The calibration rows {fault}')"),
}


def texts(tree):
    """Its strings, with … for what is filled in. Docstrings are no messages."""
    if isinstance(tree, ast.JoinedStr):
        yield "".join(p.value if isinstance(p, ast.Constant) else "…" for p in tree.values)
    elif isinstance(tree, ast.Constant) and isinstance(tree.value, str):
        yield tree.value
    if not (isinstance(tree, ast.Expr) and isinstance(tree.value, ast.Constant)):
        for child in ast.iter_child_nodes(tree):
            yield from texts(child)


def messages(tree):
    """Each refusal or warning, with its strings and those last assigned to the names in it."""
    assignments = sorted(
        (node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AugAssign)),
        key=lambda node: node.lineno,
    )
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if ast.unparse(call.func) in ("GuaranteeError", "warn", "warn_of_unscored_labels"):
            names = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
            latest = {ast.unparse(a).split()[0]: a for a in assignments if a.lineno < call.lineno}
            parts = [call, *(latest[name] for name in names & latest.keys())]
            yield call, "\n".join(text for part in parts for text in texts(part))


def test_every_refusal_of_a_promise_and_every_warning_has_a_row():
    found = [(path, *own) for path, tree in TREES.items() for own in messages(tree)]
    assert len(found) > 80
    unlisted = [
        f"{path}:{call.lineno}"
        for path, call, text in found
        if (path.name, ast.unparse(call)) not in RELAYS
        and not any(words in text for words in QUOTED)
    ]
    assert unlisted == []


def test_every_row_quotes_words_of_a_message():
    source = "\n".join(text for tree in TREES.values() for text in texts(tree))
    assert [words for words in QUOTED if words not in source] == []


def test_the_commands_shown_without_their_output_succeed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "make_files.py"))
    page = (ROOT / "docs" / "command-line.md").read_text()
    lines = re.findall(r"^(?:\$ )?labelsure (.*)", page, re.MULTILINE)
    assert lines
    for line in lines:
        assert main(shlex.split(line)) == 0, line
