"""Prints constraints for pip that hold each requirement of pyproject.toml at its lower bound."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
# The dev extra asks for newer versions, so that no test skips there.
extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
for requirements in [project["dependencies"], *extras]:
    for requirement in requirements:
        if ">=" in requirement:
            print(requirement.replace(">=", "=="))

# The lowest matplotlib calls pyparsing by names of which later versions warn.
print("pyparsing<3.3")
