"""An argument parser that declares options as they are used, and never drops a value in silence."""

import argparse
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from labelsure._cli.argument_types import names

BAD_USAGE = 2


class StoreOnce(argparse.Action):
    """Stores the value of a flag. By itself, argparse drops the first of two in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        flag: str | None = None,
    ) -> None:
        given = vars(namespace).setdefault("given", {})
        if self.dest in given:
            value = self._second_value(parser, flag, given[self.dest], value)
        given[self.dest] = value
        setattr(namespace, self.dest, value)

    def _second_value(
        self, parser: argparse.ArgumentParser, flag: str | None, earlier: object, later: object
    ) -> object:
        if self.dest == "labels":
            return f"{earlier},{later}"
        if later != earlier:
            if self.dest == "groups":
                parser.error("--groups is given twice; name the column of the largest groups")
            print(f"labelsure: warning: {flag} is given twice; {later} is used", file=sys.stderr)
        return later


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, StoreOnce)

    def add(
        self, usage: str, help: str, type: Callable[[str], object] | None = None, **options: Any
    ) -> None:
        """Declare an argument by the way that it is used.

        `usage` has one of these forms:

            FILE                 a positional argument, stored as `file`
            --switch             true if it is given
            -f --flag VALUE      one value
            --flag {a,b}         one of these words
            --flag VALUE...      one or more values
        """
        *flags, value = usage.split()
        if value.startswith("-"):
            self.add_argument(value, help=help, action="store_true")
            return

        if value.startswith("{"):
            options["choices"] = value.strip("{}").split(",")
        else:
            options["type"] = type
            options["metavar"] = value.removesuffix("...")

        # A list that is given twice is joined.
        if type is names:
            options["action"] = "extend"
        elif value.endswith("..."):
            options["action"] = "extend"
            options["nargs"] = "+"

        if not flags:
            flags = [value.lower()]
        self.add_argument(*flags, help=help, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_USAGE, f"labelsure: error: {message} (see {self.prog} --help)\n")


Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


def add_command(
    commands: Commands,
    name: str,
    *,
    function: str,
    summary: str,
    example: str = "",
    json_help: str = "print JSON (for predict, JSON Lines)",
) -> Parser:
    """`function` runs the command. It is "module:name", and is imported only when it is needed."""
    command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    command.epilog = f"Example: {command.prog} {example}"
    command.set_defaults(function=function)
    command.add("--json", json_help)
    command.add("--traceback", "show where an error came from")
    return command
