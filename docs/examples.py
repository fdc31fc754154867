"""Run the manual's examples. `python docs/examples.py [PAGE ...]` writes in what they print.

A `python` block that prints is followed by a `text` block with its output. In a `console` block,
each `$` line is followed by its own. A block after an HTML comment is not run.
"""

import contextlib
import functools
import io
import re
import runpy
import shlex
import shutil
import sys
import tempfile
import types
import warnings
from pathlib import Path

from labelsure._cli.main import main

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r"(?<!-->\n)^```(python|console)\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL
)
NOTES = re.compile(
    r"^labelsure: (?!warning|error).*\n", re.MULTILINE
)  # Progress, and what was read.
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text())
]


def printed(call, *arguments):
    output = io.StringIO()
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda text, kind, *_: print(f"{kind.__name__}: {text}")
        call(*arguments)
    return "".join(f"{line.rstrip()}\n" for line in NOTES.sub("", output.getvalue()).splitlines())


def command(line):
    program, *arguments = shlex.split(line)
    if program == "head":
        print(*Path(arguments[1]).read_text().splitlines()[: -int(arguments[0])], sep="\n")
    elif status := main(arguments):
        print(f"(exit status {status})")


@functools.cache
def example_files():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        printed(runpy.run_path, str(ROOT / "examples" / "make_files.py"))
        return {file.name: file.read_bytes() for file in Path().iterdir()}


def write_example_files():
    for name, content in example_files().items():
        Path(name).write_bytes(content)


def with_outputs(page, pictures=None):
    """The page as it should read. Its blocks share one namespace, and the example files.

    The pictures that it both draws and shows are copied to the folder `pictures`.
    """
    module = sys.modules["manual"] = types.ModuleType("manual")

    def run(block):
        language, code, _ = block.groups()
        if language == "console":
            lines = re.findall(r"^\$ (.*)", code, re.MULTILINE)
            return (
                "```console\n" + "".join(f"$ {c}\n{printed(command, c)}" for c in lines) + "```\n"
            )
        output = printed(exec, compile(code, page.name, "exec"), vars(module))
        return f"```python\n{code}```\n" + (f"\n```text\n{output}```\n" if output else "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_example_files()
        text = BLOCK.sub(run, page.read_text())
        for picture in Path().glob("*.png"):
            if pictures and f"images/{picture.name}" in text:
                shutil.copy(picture, pictures)
        return text


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(with_outputs(page, ROOT / "docs" / "images"))
