"""`labelsure plugins`."""

import json
from argparse import Namespace

import attrs

from labelsure._registry.discovery import list_plugins


def run(arguments: Namespace) -> None:
    installed = list_plugins()
    print(json.dumps(attrs.asdict(installed)) if arguments.json else installed)
