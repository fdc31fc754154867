"""The commands about the installation itself: `compile` and `plugins`."""

import json
from argparse import Namespace

import attrs

from labelsure import list_plugins
from labelsure._runtime.progress import showing
from labelsure._scoring.search.precompile import compile_search


def compile(arguments: Namespace) -> None:
    with showing("compiling"):
        folder = compile_search()
    if arguments.json:
        print(json.dumps({"folder": folder}))
    else:
        print(f"Compiled into {folder}.")


def plugins(arguments: Namespace) -> None:
    installed = list_plugins()
    if arguments.json:
        print(json.dumps(attrs.asdict(installed)))
    else:
        print(installed)
