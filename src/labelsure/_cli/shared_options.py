"""The options that several commands share."""

from labelsure._cli.argument_types import (
    ALL_CORES,
    calibration_size,
    confidence,
    count,
    jobs,
    kind,
    label_target,
    level,
    loss_level,
    names,
    risk_option,
    share,
)
from labelsure._cli.parsing import Parser
from labelsure._plugins.kinds import LABEL_MEASURES, RECALIBRATOR

BUILT_IN_DATA = "digits"


def add_requirements(command: Parser) -> None:
    command.add(
        "--precision SHARE", "of the tags applied without a person, this share is true", level
    )
    command.add(
        "--recall SHARE", "of the true tags, this share is applied or shown to a person", level
    )
    command.add(
        "--review SHARE",
        "at most this share goes to a person, and 0 means nobody; alone, it is the budget to spend",
        share,
    )
    add_further_requirements(command)


def add_further_requirements(command: Parser) -> None:
    """Those that `explore` takes too, since its grid does not vary them."""
    for measure in LABEL_MEASURES:
        command.add(
            f"--label-{measure} NAME=SHARE",
            f"the {measure} of one label; repeat it for others, or give one number for every label",
            label_target,
            action="append",
            default=[],
        )
    command.add(
        "--max-loss NAME=LEVEL",
        "the most that the mean of a loss may be, after review: see labelsure plugins",
        loss_level,
        action="append",
        default=[],
    )
    command.add("--accuracy SHARE", "of the rows that skip review, this share is right", level)
    command.add(
        "--tolerance N", "wrong labels that a right row may have (default: 0)", int, default=0
    )
    command.add("--unit {rows,tags}", "what a person checks (default: rows)", default="rows")
    command.add("--confidence CHANCE", "that all of these hold (default: 0.9)", level, default=0.9)


def add_hierarchy(command: Parser) -> None:
    command.add("--hierarchy FILE", "labels' parents: a table, OBO, Mulan XML or ARFF")
    command.add("--hierarchy-separator TEXT", "for labels that are paths: / in animal/cat")


def add_estimator_settings(command: Parser) -> None:
    kinds = (
        "the kind of answer: regions (the default) or rakel list the label-sets that may be true; "
        "verdicts calls each label present, absent or undecided; risk gives one label-set that "
        "keeps a target such as recall; selective accepts a row or sends it to review"
    )
    command.add("--kind KIND", kinds, kind, default="regions")
    command.add("--label-space NAME", "the label-sets to consider (default: all of them)")
    add_hierarchy(command)
    command.add(
        "--recalibrator NAME",
        f"adjusts the probabilities first, such as {RECALIBRATOR}; not for regions or rakel",
    )
    command.add(
        "--guarantee {joint,per-label,expected,pac}",
        "for verdicts, joint (all of a row's labels at once, the default) or per-label; for "
        "risk, expected (on average) or pac (with the chance in --confidence)",
    )
    command.add("--tolerance N", "wrong labels allowed per row (default: 0)", int)
    command.add("--risk NAME", "the loss, for risk: see labelsure plugins (default: recall)")
    command.add(
        "--risk-option NAME=VALUE", "as in budget=2", risk_option, action="append", default=[]
    )
    command.add("--per-label", "for risk: each label's own recall or precision")
    command.add("--empty-only", "for selective: clear rows as having no label")
    command.add(
        "--confidence CONFIDENCE",
        "the chance that the guarantee holds (default: 0.9, or for a risk such as recall "
        "on average); for selective, none bounds the average share of wrong rows among a file's "
        "accepted rows instead",
        confidence,
    )
    command.add(
        "--calibration-size SHARE",
        "the share of rows kept out of training to calibrate; auto (the default) is every row "
        "if nothing learns, and else a share that suits what learns; out-of-fold uses all rows for "
        "both, with an approximate guarantee",
        calibration_size,
    )
    command.add("--difficulty-bands K", "keep the guarantee on hard rows too", count)
    command.add("--no-cross-strata", "keep the guarantee per --strata column, not per combination")


def add_policy_settings(command: Parser) -> None:
    """Any of these makes the file a policy."""
    add_levels(command)
    command.add(
        "--review SHARE",
        "for selective: the share of rows to review, in place of --significance",
        level,
    )
    add_spot_check(command)


def add_levels(command: Parser) -> None:
    command.add(
        "--significance LEVEL",
        "the error rate to allow (default: the one saved in the model file, or 0.1)",
        level,
    )
    command.add(
        "--false-alarms LEVEL",
        "for per-label verdicts: how often an absent label may be called present",
        level,
    )
    command.add(
        "--levels FILE",
        "a table of error rates per label, with the columns label and significance, or "
        "label, misses and false_alarms",
    )


def add_later_data(command: Parser) -> None:
    """Labelled rows for a model that is already fitted."""
    command.add("DATA", "a file with the model's columns")
    add_truth(command)
    add_file_reading(command)


def add_training_data(command: Parser) -> None:
    command.add(
        "DATA", f"a file of features or probabilities, or {BUILT_IN_DATA!r} for a built-in set"
    )
    add_truth(command)
    command.add("--probabilities", "DATA holds a model's probabilities, for rows new to it")
    command.add(
        "--classifier NAME",
        "the classifier to train: see labelsure plugins (default: a forest, or for free text "
        "TF-IDF)",
    )
    add_features(command)
    add_seed(command)
    add_file_reading(command)


def add_truth(command: Parser) -> None:
    command.add(
        "--labels LABELS",
        "a file of labels, label columns as a,b,c, or one column of tags; for ARFF also an "
        "XML file, or a count (n for the first n, -n for the last); by default what the file says",
    )
    command.add(
        "--label-columns A,B,C",
        "the labels to keep, or the column of a file of labels that holds the tags",
        names,
    )
    command.add("--label-separator TEXT", "what separates the tags in a cell")
    command.add("--missing-labels {refuse,ignore}", "ignore: a blank label is unknown")
    command.add(
        "--unknown-value TEXT",
        "what marks an unknown label, beside a blank (default: -1, -100)",
        action="append",
    )
    command.add(
        "--unscored {zero,drop}",
        "rows of the truth with no score: give them 0 for every label, or leave them out",
    )
    command.add("--groups COLUMN", "rows that belong together, such as one patient's")


def add_file_reading(command: Parser) -> None:
    command.add(
        "--strata COLUMN",
        "keep the guarantee for each value of this column; repeat it to combine columns",
        action="append",
        default=[],
    )
    command.add(
        "--embeddings FILE",
        "features to learn from beside the scores: a table with the rows' identifiers, or a .npy "
        "file in the order of the scores",
    )
    command.add("--columns A,B,C", "the names of all columns, if DATA has no header", names)
    command.add("--id A,B", "the identifier's columns (default: 'id', or a first column of names)")
    command.add("--ignore A,B", "columns that have no bearing on the labels or scores", names)
    command.add(
        "--encoding ENCODING", "the input files' encoding (default: utf-8)", default="utf-8"
    )
    command.add("--jobs N", "cores to use (default: all)", jobs, default=ALL_CORES)


def add_features(command: Parser) -> None:
    command.add("--features A,B,C", "the columns to use (default: all the others)", names)


def add_train_on(command: Parser) -> None:
    command.add_argument(
        "--train-on",
        nargs=2,
        metavar=("SCORES", "TRUTH"),
        help="more labelled rows of any origin, which teach the scorer and never test it",
    )
    command.add("--train-embeddings FILE", "the embeddings of the rows of --train-on")


def add_seed(command: Parser) -> None:
    command.add("--seed SEED", "fixes the random choices (default: 0)", int, default=0)


def add_spot_check(command: Parser) -> None:
    command.add("--spot-check SHARE", "flag this share of all rows at random, for checking", level)


def add_verified(command: Parser) -> None:
    command.add(
        "--verified",
        "a person checked every label, though they show far fewer errors than expected",
    )


def add_fair_sample(command: Parser) -> None:
    command.add(
        "--fair-sample",
        "the rows were drawn at random, though their mix of easy and hard ones has changed",
    )
