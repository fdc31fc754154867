"""The commands and their options."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from labelsure._plugins.kinds import COMPARED_MEASURES, RECALIBRATOR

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

    def add(self, usage: str, help: str, type: Any = None, **options: Any) -> None:
        """Declare an argument as it is used: FILE, --switch, -f --flag VALUE or --flag VALUE..."""
        *flags, value = usage.split()
        if value.startswith("-"):
            flags, options = [value], {"action": "store_true"}
        elif value.startswith("{"):
            options["choices"] = value.strip("{}").split(",")
        else:
            options |= {"type": type, "metavar": value.removesuffix("...")}
        if value.endswith("...") or type is names:
            options |= {"action": "extend", "nargs": None if type is names else "+"}
        self.add_argument(*flags or [value.lower()], help=help, **options)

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


def share(text: str) -> float:
    return level(text) if float(text) else 0


def label_target(text: str) -> tuple[str, float]:
    name, _, target = text.rpartition("=")
    return name, level(target)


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
    from labelsure._io.file_format import estimators  # Slow, so only where it is needed.

    kinds = [name for name in estimators() if name != "triage"]  # That is `certify`.
    if text not in kinds:
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(kinds)}, got {text}")
    return text


_REPEATED = {"action": "append", "default": []}
_MODEL = "MODEL", "a file from labelsure certify or fit"
_OUTPUT = "-o --output MODEL", "the model file to write"
_FEATURES = "--features A,B,C", "the columns to use (default: all the others)", names
_SEED = "--seed SEED", "fixes the random choices (default: 0)", int
_SPOT_CHECK = "--spot-check SHARE", "flag this share of all rows at random, for checking", level
_FAIR_SAMPLE = "the rows were drawn at random, though their mix of easy and hard ones has changed"
_VERIFIED = "a person checked every label, though they show far fewer errors than expected"


def parser() -> Parser:
    root = Parser(
        prog="labelsure", description="Conformal prediction for multi-label classification."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(place: str, summary: str, example: str = "") -> Callable[..., None]:
        """`place` is "module:name", or just the name of a module that has the function `run`."""
        name = place.rpartition(":")[2]
        epilog = f"Example: labelsure {name} {example}"
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        sub.set_defaults(function=f"{name}:run" if name == place else place)
        sub.add("--json", "print JSON (for predict, JSON Lines)")
        sub.add("--traceback", "show where an error came from")
        return sub.add

    add = command(
        "saving:certify",
        "Say what you require, and save the policy that meets it with the least review.",
        "scores.csv --labels truth.csv --precision 0.95 --recall 0.9 -o policy.labelsure",
    )
    add("DATA", "a file of your model's probabilities, for rows that it was not trained on")
    add("-o --output POLICY", "the policy file to write", required=True)
    _requirement_options(add)
    add("--verified", _VERIFIED)
    add(*_SPOT_CHECK)
    chosen = "auto (the default), none, or several names to choose from"
    add("--recalibrator NAME...", f"what adjusts the probabilities first: {chosen}")
    add("--measure NAME...", f"what scores a whole label-set: {chosen}")
    add(*_SEED, default=0)
    _hierarchy_options(add)
    _label_options(add)
    add(*_FEATURES)
    _reading_options(add)

    add = command(
        "evaluate",
        "Cross-validate any kind of answer: how often it is right, and how large it is.",
        "yeast.arff --measure likelihood mahalanobis --plot sizes.png",
    )
    _training_options(add)
    _model_options(add)
    add(
        "--measure NAME...",
        "the measures to compare, which score how odd a label-set is for a row (default for "
        f"regions: {' '.join(COMPARED_MEASURES)}); for selective, selection without a measure is "
        "shown too",
    )
    add("--significance LEVEL...", "the error rates to allow (default: 0.05 0.1 0.2)", level)
    add("--folds FOLDS", "parts to split the rows into (default: 5)", count, default=5)
    add("--search-budget STEPS", "the most steps of search per row (default: 10000000)", count)
    add("--plot FILE", "draw the size of answers against significance")

    add = command(
        "saving:fit",
        "Train and calibrate a model, and save it.",
        "scores.csv --labels truth.csv --probabilities -o model.labelsure",
    )
    _training_options(add)
    add(*_OUTPUT, required=True)
    add("--measure NAME", "how to score a label-set, for regions, rakel and selective")
    _model_options(add)
    _policy_options(add)

    add = command(
        "saving:calibrate",
        "Renew a saved model's calibration on fresh rows, without training.",
        "model.labelsure fresh.csv --labels truth.csv -o renewed.labelsure",
    )
    _labelled_options(add)
    add("--fair-sample", _FAIR_SAMPLE)
    add("--verified", _VERIFIED)
    add(*_OUTPUT, required=True)
    _policy_options(add)

    add = command(
        "reports:tradeoff",
        "Show the error rate that a selective model can promise for each share of rows reviewed.",
        "model.labelsure --plot tradeoff.png",
    )
    add("MODEL", "a file from labelsure fit --kind selective")
    add("--review SHARE...", "the shares of rows reviewed to show", level)
    add("--plot FILE", "draw the table")

    add = command(
        "saving:export",
        "Write a policy as an ONNX graph, which runs without Python.",
        "policy.labelsure -o model.onnx",
    )
    add("model POLICY", "a policy, or a model if a flag gives the level")
    add("-o --output FILE", "the ONNX file to write", required=True)
    _policy_options(add)

    add = command(
        "reports:audit",
        "Check a model on new labelled rows. The exit status is 3 unless it passes.",
        "model.labelsure test.csv --labels truth.csv --by sex --html report.html",
    )
    _labelled_options(add)
    add("--fair-sample", _FAIR_SAMPLE)
    add("--verified", _VERIFIED)
    _level_options(add)
    add("--by COLUMN", "also report on each of its values; repeat to combine", **_REPEATED)
    add(
        "--margin MARGIN",
        "pass only if the rows show that the error rate is at most the significance plus this",
        level,
    )
    add("--title TEXT", "the heading of the report")
    add("--row-name WORD", "what the report calls the rows, such as studies")
    add("--html FILE", "write the full report as one page")

    add = command(
        "compare",
        "Say whether a new policy can replace the old one. The exit status is 3 if it is worse.",
        "old.labelsure old.csv new.labelsure new.csv --labels truth.csv --html comparison.html",
    )
    add("OLD", "the policy in service")
    add("OLD_DATA", "its model's probabilities, for rows that are new to both policies")
    add("NEW", "a policy with the same requirements and labels")
    add("NEW_DATA", "its own model's probabilities for the same rows")
    _label_options(add)
    _reading_options(add)
    add("--verified", _VERIFIED)
    add("--html FILE", "write the comparison as one page")
    add("-o --output FILE", "write the rows whose answer changed, in the format that its name says")

    add = command(
        "predict",
        "Write each row's answer, as CSV or in the format that the output's name says.",
        "model.labelsure new.csv --significance 0.05 -o regions.csv",
    )
    add(*_MODEL)
    add("DATA", "a file with the model's columns; CSV is streamed")
    _reading_options(add)
    add(
        "--groups COLUMN",
        "rows that belong together: a group larger than the promise covers goes to a person, and "
        "spot checks flag whole groups (default: the model's)",
    )
    add(
        "-o --output FILE",
        "the file to write, such as .csv, .xlsx or .parquet (default: standard output)",
    )
    _level_options(add)
    add("--split-undecided", "write 'neither' if both values are ruled out")
    add("--best K", "write the K best label-sets instead of the region", count)
    add("--limit N", "write only the N best label-sets of each region", count)
    add("--keep-best", "never return an empty region")
    add("--search-budget STEPS", "the most steps of search per row (default: the model's)", count)

    add = command(
        "monitor",
        "Watch new rows for drift, which is a change in the data. The exit status is 4 once the "
        "alarm has rung.",
        "model.labelsure state.labelsure tonight.csv",
    )
    _labelled_options(add, with_state=True)
    add("--start", "begin a new STATE, with DATA as its reference rows")
    add("--false-alarm CHANCE", "with --start: the chance of a false alarm (default: 0.01)", level)
    add("--late", "the rows were given before; their labels are new")
    add("--plot FILE", "draw the evidence of a change over time")

    command(
        "installation:compile",
        "Compile the search now, as when building an image, so that no later run waits for it.",
    )
    command("installation:plugins", "List the installed components, and the plugins that failed.")
    return root


def _requirement_options(add: Callable[..., None]) -> None:
    add("--precision SHARE", "of the tags applied without a person, this share is true", level)
    add("--recall SHARE", "of the true tags, this share is applied or shown to a person", level)
    add(
        "--label-recall NAME=SHARE",
        "the same for one label; repeat it for others, or give one number for every label",
        label_target,
        **_REPEATED,
    )
    add("--accuracy SHARE", "of the rows that skip review, this share is right", level)
    add("--tolerance N", "wrong labels that a right row may have (default: 0)", int, default=0)
    add(
        "--review SHARE",
        "at most this share goes to a person, and 0 means nobody; alone, it is the budget to spend",
        share,
    )
    add("--unit {rows,tags}", "what a person checks (default: rows)", default="rows")
    add("--confidence CHANCE", "that all of these hold (default: 0.9)", level, default=0.9)


def _hierarchy_options(add: Callable[..., None]) -> None:
    add("--hierarchy FILE", "labels' parents: a table, OBO, Mulan XML or ARFF")
    add("--hierarchy-separator TEXT", "for labels that are paths: / in animal/cat")


def _model_options(add: Callable[..., None]) -> None:
    kinds = (
        "the kind of answer: regions (the default) or rakel list the label-sets that may be true; "
        "verdicts calls each label present, absent or undecided; risk gives one label-set that "
        "keeps a target such as recall; selective accepts a row or sends it to review"
    )
    add("--kind KIND", kinds, kind, default="regions")
    add("--label-space NAME", "the label-sets to consider (default: all of them)")
    _hierarchy_options(add)
    add(
        "--recalibrator NAME",
        f"adjusts the probabilities first, such as {RECALIBRATOR}; not for regions or rakel",
    )
    add(
        "--guarantee {joint,per-label,expected,pac}",
        "for verdicts, joint (all of a row's labels at once, the default) or per-label; for "
        "risk, expected (on average) or pac (with the chance in --confidence)",
    )
    add("--tolerance N", "wrong labels allowed per row (default: 0)", int)
    add("--risk NAME", "the loss, for risk: see labelsure plugins (default: recall)")
    add("--risk-option NAME=VALUE", "as in budget=2", option, **_REPEATED)
    add("--per-label", "for risk: each label's own recall or precision")
    add("--empty-only", "for selective: clear rows as having no label")
    add(
        "--confidence CONFIDENCE",
        "the chance that the guarantee holds (default: 0.9, or for a risk such as recall "
        "on average); for selective, none bounds the average share of wrong rows among a file's "
        "accepted rows instead",
        confidence,
    )
    add(
        "--calibration-size SHARE",
        "the share of rows kept out of training to calibrate; auto (the default) is every row "
        "if nothing learns, and else a share that suits what learns; out-of-fold uses all rows for "
        "both, with an approximate guarantee",
        calibration_size,
    )
    add("--difficulty-bands K", "keep the guarantee on hard rows too", count)
    add("--no-cross-strata", "keep the guarantee per --strata column, not per combination")


def _policy_options(add: Callable[..., None]) -> None:
    """Any of these makes the file a policy."""
    _level_options(add)
    add(
        "--review SHARE",
        "for selective: the share of rows to review, in place of --significance",
        level,
    )
    add(*_SPOT_CHECK)


def _level_options(add: Callable[..., None]) -> None:
    add(
        "--significance LEVEL",
        "the error rate to allow (default: the one saved in the model file, or 0.1)",
        level,
    )
    add(
        "--false-alarms LEVEL",
        "for per-label verdicts: how often an absent label may be called present",
        level,
    )
    add(
        "--levels FILE",
        "a table of error rates per label, with the columns label and significance, or "
        "label, misses and false_alarms",
    )


def _labelled_options(add: Callable[..., None], with_state: bool = False) -> None:
    add(*_MODEL)
    if with_state:
        add("STATE", "the monitor's file, which each run rewrites")
    add("DATA", "a file with the model's columns")
    _label_options(add)
    _reading_options(add)


def _training_options(add: Callable[..., None]) -> None:
    add("DATA", f"a file of features or probabilities, or {BUILT_IN_DATA!r} for a built-in set")
    _label_options(add)
    add("--probabilities", "DATA holds a model's probabilities, for rows new to it")
    add(
        "--classifier NAME",
        "the classifier to train: see labelsure plugins (default: a forest, or for free text "
        "TF-IDF)",
    )
    add(*_FEATURES)
    add(*_SEED, default=0)
    _reading_options(add)


def _label_options(add: Callable[..., None]) -> None:
    add(
        "--labels LABELS",
        "a file of labels, label columns as a,b,c, or one column of tags; for ARFF also an "
        "XML file, or a count (n for the first n, -n for the last); by default what the file says",
    )
    add("--label-columns A,B,C", "which columns of a file of labels hold them", names)
    add("--label-separator TEXT", "what separates the tags in a cell")
    add("--missing-labels {refuse,ignore}", "ignore: a blank label is unknown")
    add(
        "--unknown-value TEXT",
        "what marks an unknown label, beside a blank (default: -1, -100)",
        action="append",
    )
    add(
        "--unscored {zero,drop}",
        "rows of the truth with no score: give them 0 for every label, or leave them out",
    )
    add("--groups COLUMN", "rows that belong together, such as one patient's")


def _reading_options(add: Callable[..., None]) -> None:
    add(
        "--strata COLUMN",
        "keep the guarantee for each value of this column; repeat it to combine columns",
        **_REPEATED,
    )
    add("--columns A,B,C", "the names of all columns, if DATA has no header", names)
    add("--id A,B", "the identifier's columns (default: 'id', or a first column of names)")
    add("--encoding ENCODING", "the input files' encoding (default: utf-8)", default="utf-8")
    add("--jobs N", "cores to use (default: all)", jobs, default=-1)
