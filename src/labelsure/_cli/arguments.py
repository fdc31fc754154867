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
    return text if text in ("auto", "out-of-fold") else level(text)


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must be NAME=VALUE, with the value in JSON, as in budget=2, got {text}"
        ) from None


def jobs(text: str) -> int:
    return -1 if text == "-1" else count(text)


def kind(text: str) -> str:
    from labelsure._storage.schema import estimators  # Slow, so only where it is needed.

    if text not in estimators():
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(estimators())}, got {text}")
    return text


_NAMES: dict[str, Any] = {"type": names, "action": "extend", "metavar": "A,B,C"}
_FAIR_SAMPLE = "the rows were drawn at random, though their mix of easy and hard ones has changed"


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
        "Cross-validate any kind of answer: how often it is right, and how large it is.",
        "labelsure evaluate yeast.arff --measure likelihood mahalanobis --plot sizes.png",
    )
    _training_options(add)
    _model_options(add)
    add(
        "--measure",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the measures to compare, which score how odd a label-set is for a row (default for "
        f"regions: {' '.join(COMPARED_MEASURES)}); for selective, selection without a measure is "
        "shown too",
    )
    add(
        "--significance",
        nargs="+",
        action="extend",
        type=level,
        metavar="LEVEL",
        help="the error rates to allow (default: 0.05 0.1 0.2)",
    )
    add("--folds", type=count, default=5, help="parts to split the rows into (default: 5)")
    add(
        "--search-budget",
        type=count,
        metavar="STEPS",
        help="the most steps of search per row (default: 10000000)",
    )
    add("--plot", metavar="FILE", help="draw the size of answers against significance")

    add = command(
        "fit",
        "Train and calibrate a model, and save it.",
        "labelsure fit scores.csv --labels truth.csv --probabilities -o model.labelsure",
    )
    _training_options(add)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add(
        "--measure",
        metavar="NAME",
        help="how to score a label-set, for regions, rakel and selective",
    )
    _model_options(add)
    _policy_options(add)

    add = command(
        "calibrate",
        "Renew a saved model's calibration on fresh rows, without training.",
        "labelsure calibrate model.labelsure fresh.csv --labels truth.csv -o renewed.labelsure",
    )
    _labelled_options(add)
    add("--fair-sample", action="store_true", help=_FAIR_SAMPLE)
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    _policy_options(add)

    add = command(
        "tradeoff",
        "Show the error rate that a selective model can promise for each share of rows reviewed.",
        "labelsure tradeoff model.labelsure --plot tradeoff.png",
    )
    add("model", metavar="MODEL", help="a file from labelsure fit --kind selective")
    add(
        "--review",
        nargs="+",
        action="extend",
        type=level,
        metavar="SHARE",
        help="the shares of rows reviewed to show",
    )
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
    add("--fair-sample", action="store_true", help=_FAIR_SAMPLE)
    _level_options(add)
    add(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also report on each of its values; repeat to combine",
    )
    add(
        "--margin",
        type=level,
        help="pass only if the rows show that the error rate is at most the significance plus this",
    )
    add("--title", metavar="TEXT", help="the heading of the report")
    add("--row-name", metavar="WORD", help="what the report calls the rows, such as studies")
    add("--html", metavar="FILE", help="write the full report as one page")

    add = command(
        "predict",
        "Write each row's answer, as CSV or JSON Lines.",
        "labelsure predict model.labelsure new.csv --significance 0.05 -o regions.csv",
    )
    add("model", metavar="MODEL", help="a file from labelsure fit")
    add("data", metavar="DATA", help="a file with the model's columns; CSV is streamed")
    _reading_options(add)
    add("--groups", metavar="COLUMN", help="spot checks flag these whole (default: the model's)")
    add("-o", "--output", metavar="FILE", help="the file to write (default: standard output)")
    _level_options(add)
    add(
        "--split-undecided",
        action="store_true",
        help="write 'neither' if both values are ruled out",
    )
    add("--best", type=count, metavar="K", help="write the K best label-sets instead of the region")
    add("--limit", type=count, metavar="N", help="write only the N best label-sets of each region")
    add("--keep-best", action="store_true", help="never return an empty region")
    add(
        "--search-budget",
        type=count,
        metavar="STEPS",
        help="the most steps of search per row (default: the model's)",
    )

    add = command(
        "monitor",
        "Watch new rows for drift, which is a change in the data. The exit status is 4 once the "
        "alarm has rung.",
        "labelsure monitor model.labelsure state.labelsure tonight.csv",
    )
    _labelled_options(add, with_state=True)
    add("--start", action="store_true", help="begin a new STATE, with DATA as its reference rows")
    add(
        "--false-alarm",
        type=level,
        metavar="CHANCE",
        help="with --start: the chance of a false alarm (default: 0.01)",
    )
    add("--late", action="store_true", help="the rows were given before; their labels are new")
    add("--plot", metavar="FILE", help="draw the evidence of a change over time")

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
    kinds = (
        "the kind of answer: regions (the default) or rakel list the label-sets that may be true; "
        "verdicts calls each label present, absent or undecided; risk gives one label-set that "
        "keeps a target such as recall; selective accepts a row or sends it to review"
    )
    add("--kind", type=kind, default="regions", help=kinds)
    add("--label-space", metavar="NAME", help="the label-sets to consider (default: all of them)")
    add("--hierarchy", metavar="FILE", help="labels' parents: a table, OBO, Mulan XML or ARFF")
    add("--hierarchy-separator", metavar="TEXT", help="for labels that are paths: / in animal/cat")
    add(
        "--recalibrator",
        metavar="NAME",
        help=f"adjusts the probabilities first, such as {RECALIBRATOR}; not for regions or rakel",
    )
    add(
        "--guarantee",
        choices=["joint", "per-label", "expected", "pac"],
        help="for verdicts, joint (all of a row's labels at once, the default) or per-label; for "
        "risk, expected (on average) or pac (with the chance in --confidence)",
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
        help="the chance that the guarantee holds (default: 0.9, or for a risk such as recall "
        "on average); for selective, none bounds the average share of wrong rows among a file's "
        "accepted rows instead",
    )
    add(
        "--calibration-size",
        type=calibration_size,
        metavar="SHARE",
        help="the share of rows kept out of training to calibrate; auto (the default) is every row "
        "if nothing learns, and else a share that suits what learns; out-of-fold uses all rows for "
        "both, with an approximate guarantee",
    )
    add("--difficulty-bands", type=count, metavar="K", help="keep the guarantee on hard rows too")
    add(
        "--no-cross-strata",
        action="store_true",
        help="keep the guarantee per --strata column, not per combination",
    )


def _policy_options(add: Callable[..., object]) -> None:
    """Any of these makes the file a policy."""
    _level_options(add)
    add(
        "--review",
        type=level,
        metavar="SHARE",
        help="for selective: the share of rows to review, in place of --significance",
    )
    add(
        "--spot-check",
        type=level,
        metavar="SHARE",
        help="flag this share of all rows at random, for a person to check",
    )


def _level_options(add: Callable[..., object]) -> None:
    add(
        "--significance",
        type=level,
        metavar="LEVEL",
        help="the error rate to allow (default: the one saved in the model file, or 0.1)",
    )
    add(
        "--false-alarms",
        type=level,
        metavar="LEVEL",
        help="for per-label verdicts: how often an absent label may be called present",
    )
    add(
        "--levels",
        metavar="FILE",
        help="a table of error rates per label, with the columns label and significance, or "
        "label, misses and false_alarms",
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
        help="the classifier to train: see labelsure plugins (default: a forest, or for free text "
        "TF-IDF)",
    )
    add("--features", **_NAMES, help="the columns to use (default: all the others)")
    add("--seed", type=int, default=0, help="fixes the random choices (default: 0)")
    _reading_options(add)


def _label_options(add: Callable[..., object]) -> None:
    add(
        "--labels",
        help="a file of labels, label columns as a,b,c, or one column of tags; for ARFF also an "
        "XML file, or a count (n for the first n, -n for the last); by default what the file says",
    )
    add("--label-columns", **_NAMES, help="which columns of a file of labels hold them")
    add("--label-separator", metavar="TEXT", help="what separates the tags in a cell")
    add("--missing-labels", choices=["refuse", "ignore"], help="ignore: a blank label is unknown")
    add(
        "--unknown-value",
        action="append",
        metavar="TEXT",
        help="what marks an unknown label, beside a blank (default: -1, -100)",
    )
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
        help="keep the guarantee for each value of this column; repeat it to combine columns",
    )
    add("--columns", **_NAMES, help="the names of all columns, if DATA has no header")
    add("--id", metavar="COLUMN", help="the identifier (default: 'id', or a first column of names)")
    add("--encoding", default="utf-8", help="the input files' encoding (default: utf-8)")
    add("--jobs", type=jobs, default=-1, metavar="N", help="cores to use (default: all)")
