"""Write the files of the plugin tutorial into a folder, as a reader would."""

import re
import sys
from pathlib import Path

page = (Path(__file__).parents[1] / "docs" / "plugin-tutorial.md").read_text(encoding="utf-8")
folder = Path(sys.argv[1])
folder.mkdir()
for name, text in re.findall(r"<!-- file: (\S+) -->\n```\w+\n(.*?)```", page, re.DOTALL):
    (folder / name).write_text(text, encoding="utf-8")
