"""The commands and their options."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from labelsure._registry.kinds import COMPARED_MEASURES, RECALIBRATOR

BUILT_IN_DATA = "digits"


class Once(argparse.Action):
    """By itself, argparse drops the first of two values in silence."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if self.dest == "labels" and self.dest in given:
            value = f"{given[self.dest]},{value}"
        elif given.get(self.dest, value) != value:
            if self.dest == "groups":
                parser.error("--groups is given twice; name the column of the largest groups")
            print(f"labelsure: warning: {flag} is given twice; {value} is used", file=sys.stderr)
        given[self.dest] = value
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"labelsure: error: {message} (see {self.prog} --help)\n")


def level(text: str) -> float:
    if not 0 < float(text) < 1:
        hint = "; write 10% as 0.1" if float(text) >= 1 else ""
        raise argparse.ArgumentTypeError(f"must be above 0 and below 1, got {text}{hint}")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def confidence(text: str) -> float | str:
    return "none" if text.lower() == "none" else level(text)


def calibration_size(text: str) -> float | str:
    return text if text == "out-of-fold" else level(text)


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE in JSON, got {text}") from None


def jobs(text: str) -> int:
    return -1 if text == "-1" else count(text)


def kind(text: str) -> str:
    from labelsure._storage.schema import estimators  # Slow, so only where it is needed.

    if text not in estimators():
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(estimators())}, got {text}")
    return text


_NAMES: dict[str, Any] = {"type": names, "action": "extend", "metavar": "A,B,C"}


def parser() -> Parser:
    root = Parser(
        prog="labelsure", description="Conformal prediction for multi-label classification."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> Callable[..., object]:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"Example: {example}",
            allow_abbrev=False,
        )
        sub.add_argument("--json", action="store_true", help="print JSON (for predict, JSON Lines)")
        sub.add_argument("--traceback", action="store_true", help="show where an error came from")
        return sub.add_argument

    add = command(
        "evaluate",
        "Cross-validate any kind of answer: what it keeps, and how large it is.",
        "labelsure evaluate yeast.arff --measure likelihood mahalanobis --plot sizes.png",
    )
    _training_options(add)
    _model_options(add)
    add(
        "--measure",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"those to compare (default for regions: {' '.join(COMPARED_MEASURES)}); for "
        "selective, the ways without a measure are shown beside them",
    )
    add(
        "--significance",
        nargs="+",
        action="extend",
        type=level,
        metavar="LEVEL",
        help="default: 0.05 0.1 0.2",
    )
    add("--folds", type=count, default=5, help="default: 5")
    add(
        "--search-budget",
        type=count,
        metavar="STEPS",
        help="per row (default: 10000000)",
    )
    add("--plot", metavar="FILE", help="draw the size of answers against significance")

    add = command(
        "fit",
        "Train and calibrate a model, and save it.",
        "labelsure fit scores.csv --labels truth.csv --probabilities -o model.labelsure",
    )
    _training_options(add)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("--measure", metavar="NAME", help="for regions, rakel and selective")
    _model_options(add)
    _policy_options(add)

    add = command(
        "calibrate",
        "Renew a saved model's calibration on fresh rows, without training.",
        "labelsure calibrate model.labelsure fresh.csv --labels truth.csv -o renewed.labelsure",
    )
    _labelled_options(add)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    _policy_options(add)

    add = command(
        "tradeoff",
        "For selection: the error that can be promised for each share of rows reviewed.",
        "labelsure tradeoff model.labelsure --plot tradeoff.png",
    )
    add("model", metavar="MODEL", help="a file from labelsure fit --kind selective")
    add("--review", nargs="+", action="extend", type=level, metavar="SHARE", help="those to show")
    add("--plot", metavar="FILE", help="draw the table")

    add = command(
        "export",
        "Write a policy as an ONNX graph, which runs without Python.",
        "labelsure export policy.labelsure -o model.onnx",
    )
    add("model", metavar="POLICY", help="a policy, or a model if a flag gives the level")
    add("-o", "--output", required=True, metavar="FILE", help="the ONNX file to write")
    _policy_options(add)

    add = command(
        "audit",
        "Check a model on new labelled rows. The exit status is 3 unless it passes.",
        "labelsure audit model.labelsure test.csv --labels truth.csv --by sex --html report.html",
    )
    _labelled_options(add)
    _level_options(add)
    add("--by", action="append", default=[], metavar="COLUMN", help="subgroups; repeat to cross")
    add(
        "--margin", type=level, help="pass only if the loss is shown to be within this of the level"
    )
    add("--title", metavar="TEXT", help="the heading of the report")
    add("--row-name", metavar="WORD", help="what it calls the rows, such as studies")
    add("--html", metavar="FILE", help="write the full report as one page")

    add = command(
        "predict",
        "Write each row's answer, as CSV or JSON Lines.",
        "labelsure predict model.labelsure new.csv --significance 0.05 -o regions.csv",
    )
    add("model", metavar="MODEL", help="a file from labelsure fit")
    add("data", metavar="DATA", help="a file with the model's columns; CSV is streamed")
    _reading_options(add)
    add("-o", "--output", metavar="FILE", help="default: standard output")
    _level_options(add)
    add("--split-undecided", action="store_true", help="write 'neither' if no value conforms")
    add("--best", type=count, metavar="K", help="write the K best label-sets instead of the region")
    add("--limit", type=count, metavar="N", help="write only the N best label-sets of each region")
    add("--keep-best", action="store_true", help="never return an empty region")
    add("--search-budget", type=count, metavar="STEPS", help="per row (default: the model's)")

    add = command(
        "monitor",
        "Watch new rows for drift. The exit status is 4 once the alarm has rung.",
        "labelsure monitor model.labelsure state.labelsure tonight.csv",
    )
    _labelled_options(add, with_state=True)
    add("--start", action="store_true", help="begin a new STATE, with DATA as its reference rows")
    add("--false-alarm", type=level, metavar="CHANCE", help="with --start (default: 0.01)")
    add("--late", action="store_true", help="the rows were given before; their labels are new")
    add("--plot", metavar="FILE", help="draw the evidence over time")

    command(
        "compile",
        "Compile the search now, as when building an image, so that no later run waits for it.",
        "labelsure compile",
    )
    command(
        "plugins",
        "List the installed components, and the plugins that failed.",
        "labelsure plugins",
    )
    return root


def _model_options(add: Callable[..., object]) -> None:
    kinds = "regions (default), rakel, verdicts, risk or selective"
    add("--kind", type=kind, default="regions", help=kinds)
    add("--label-space", metavar="NAME", help="the candidates (default: every label-set)")
    add("--hierarchy", metavar="FILE", help="labels' parents: a table, OBO, Mulan XML or ARFF")
    add("--hierarchy-separator", metavar="TEXT", help="for labels that are paths: / in animal/cat")
    add("--recalibrator", metavar="NAME", help=f"such as {RECALIBRATOR}; not for regions or rakel")
    add(
        "--guarantee",
        choices=["joint", "per-label", "expected", "pac"],
        help="for verdicts, joint (default) or per-label; for risk, expected or pac",
    )
    add("--tolerance", type=int, metavar="N", help="wrong labels allowed per row (default: 0)")
    add(
        "--risk", metavar="NAME", help="the loss, for risk: see labelsure plugins (default: recall)"
    )
    add("--risk-option", type=option, action="append", metavar="NAME=VALUE", help="as in budget=2")
    add("--per-label", action="store_true", help="for risk: each label's own recall or precision")
    add("--empty-only", action="store_true", help="for selective: clear rows as having no label")
    add(
        "--confidence",
        type=confidence,
        help="default: 0.9; for selective, none bounds the false discovery rate of each file",
    )
    add(
        "--calibration-size",
        type=calibration_size,
        metavar="SHARE",
        help="of the rows (default: 0.25), or out-of-fold for all, with an approximate guarantee",
    )
    add("--difficulty-bands", type=count, metavar="K", help="keep the level on hard rows too")
    add("--no-cross-strata", action="store_true", help="take each column of strata by itself")


def _policy_options(add: Callable[..., object]) -> None:
    """Any of these makes the file a policy."""
    _level_options(add)
    add("--review", type=level, metavar="SHARE", help="for selective, in place of a level")
    add("--spot-check", type=level, metavar="SHARE", help="flag so many of all rows at random")


def _level_options(add: Callable[..., object]) -> None:
    add("--significance", type=level, metavar="LEVEL", help="default: a policy's own, or 0.1")
    add(
        "--false-alarms",
        type=level,
        metavar="LEVEL",
        help="their own level, for per-label verdicts",
    )
    add(
        "--levels",
        metavar="FILE",
        help="per label: label and significance, or misses and false_alarms",
    )


def _labelled_options(add: Callable[..., object], with_state: bool = False) -> None:
    add("model", metavar="MODEL", help="a file from labelsure fit")
    if with_state:
        add("state", metavar="STATE", help="the monitor's file, which each run rewrites")
    add("data", metavar="DATA", help="a file with the model's columns")
    _label_options(add)
    _reading_options(add)


def _training_options(add: Callable[..., object]) -> None:
    add(
        "data",
        metavar="DATA",
        help=f"a file of features or probabilities, or {BUILT_IN_DATA!r} for a built-in set",
    )
    _label_options(add)
    add(
        "--probabilities",
        action="store_true",
        help="DATA holds a model's probabilities, for rows new to it",
    )
    add(
        "--classifier",
        metavar="NAME",
        help="see labelsure plugins (default: a forest, or for free text TF-IDF)",
    )
    add("--features", **_NAMES, help="the columns to use (default: all the others)")
    add("--seed", type=int, default=0, help="default: 0")
    _reading_options(add)


def _label_options(add: Callable[..., object]) -> None:
    add(
        "--labels",
        help="a file of labels, label columns as a,b,c, or one column of tags; for ARFF also an "
        "XML file, or a count (n for the first n, -n for the last); by default what the file says",
    )
    add("--label-columns", **_NAMES, help="which columns of a file of labels hold them")
    add("--label-separator", metavar="TEXT", help="what parts the tags in a cell")
    add("--missing-labels", choices=["refuse", "ignore"], help="ignore: a blank label is unknown")
    add("--unknown-value", action="append", metavar="TEXT", help="also unknown (default: -1, -100)")
    add(
        "--unscored",
        choices=["zero", "drop"],
        help="rows of the truth with no score: give them 0 for every label, or leave them out",
    )
    add("--groups", metavar="COLUMN", help="rows that belong together, such as one patient's")


def _reading_options(add: Callable[..., object]) -> None:
    add(
        "--strata",
        action="append",
        default=[],
        metavar="COLUMN",
        help="keep the guarantee within each of its values; repeat it to cross columns",
    )
    add("--columns", **_NAMES, help="the names of all columns, if DATA has no header")
    add("--id", metavar="COLUMN", help="the identifier (default: 'id', or a first column of names)")
    add("--encoding", default="utf-8", help="of the input files (default: utf-8)")
    add("--jobs", type=jobs, default=-1, metavar="N", help="cores to use (default: all)")
