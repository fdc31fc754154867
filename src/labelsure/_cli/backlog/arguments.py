"""The steps of `labelsure backlog`, and their options. It imports nothing slow."""

from labelsure._cli import shared_options
from labelsure._cli.argument_types import count, label_target, level, names
from labelsure._cli.parsing import Commands, Parser, add_command
from labelsure._plugins.kinds import LABEL_MEASURES

_JOB = "a file from labelsure backlog start"


def add_backlog(commands: Commands) -> None:
    summary = "Tag a fixed set of rows through spreadsheets, with the least work by people."
    backlog = commands.add_parser(
        "backlog",
        help=summary,
        description=summary,
        epilog="Start a job, repeat next and record until it is done, and then write its result.",
        allow_abbrev=False,
    )
    steps = backlog.add_subparsers(dest="step", required=True, metavar="STEP")
    _add_start(steps)

    step = _add_step(steps, "next", "Write a sheet of rows for people to tag.", "-o sheet.xlsx")
    step.add("JOB", _JOB)
    step.add("--rows N", "the most rows on the sheet (default: 200)", count, default=200)
    step.add("-o --output SHEET", "the sheet to write: .xlsx or .csv", required=True)
    _add_encoding(step)

    step = _add_step(steps, "record", "Take in the checked lines of sheets.", "sheet.xlsx")
    step.add("JOB", _JOB)
    step.add_argument("sheets", metavar="SHEET", nargs="+", help="a sheet that people filled in")
    _add_encoding(step)

    step = _add_step(steps, "status", "Say how far the job has come.", "--html record.html")
    step.add("JOB", _JOB)
    step.add("--html FILE", "write the record for whoever signs, as one page")
    step.add("--title TEXT", "the heading of that page")
    step.add("--row-name WORD", "what that page calls the rows, such as tickets")

    step = _add_step(steps, "result", "Write every row's final tags.", "-o tags.csv")
    step.add("JOB", _JOB)
    step.add("-o --output FILE", "the table, in the format that its name says", required=True)


def _add_step(steps: Commands, name: str, summary: str, example: str) -> Parser:
    if name != "start":
        example = f"job.labelsure {example}"
    function = f"backlog.commands:run_{name}"
    return add_command(
        steps, name, function=function, summary=summary, example=example, json_help="print JSON"
    )


def _add_encoding(step: Parser) -> None:
    step.add(
        "--encoding ENCODING", "of a CSV sheet that people saved (default: utf-8)", default="utf-8"
    )


def _add_start(steps: Commands) -> None:
    step = _add_step(
        steps,
        "start",
        "Say what the finished table must meet, and save a job.",
        "scores.csv --precision 0.95 --recall 0.9 --show text -o job.labelsure",
    )
    step.add("data SCORES", "a file of your model's scores, for the rows to tag")
    step.add("-o --output JOB", "the job's file to write", required=True)
    step.add("--show A,B", "the columns that people need to see, such as a text", names)
    step.add("--show-from FILE", "the file that has those columns (default: SCORES)")
    _add_requirements(step)
    step.add(
        "--policy POLICY",
        "in place of requirements: people tag what it sends to review, and its spot checks",
        dest="model",
    )
    step.add("--groups COLUMN", "with --policy: rows that belong together (default: the policy's)")

    chosen = "auto (the default), none, or several names to choose from"
    step.add("--recalibrator NAME...", f"what adjusts the probabilities first: {chosen}")
    step.add("--measure NAME...", f"what scores a whole label-set: {chosen}")
    shared_options.add_train_on(step)
    step.add("--label-columns A,B,C", "the columns of TRUTH that hold its labels or tags", names)
    step.add("--label-separator TEXT", "what separates the tags in a cell of TRUTH")
    shared_options.add_seed(step)
    shared_options.add_hierarchy(step)
    step.add("--features A,B,C", "the columns of scores (default: all that hold numbers)", names)
    shared_options.add_file_reading(step)

    # The readers of `certify` ask for these too.
    step.set_defaults(
        probabilities=True,
        label_space=None,
        max_loss=[],
        unit=None,
        missing_labels=None,
        unknown_value=None,
        unscored=None,
    )


def _add_requirements(step: Parser) -> None:
    """Unlike those of `certify`, these are about the finished table, with the people's tags."""
    step.add("--precision SHARE", "of all tags in the finished table, this share is true", level)
    step.add("--recall SHARE", "of all true tags, this share is in the finished table", level)
    for measure in LABEL_MEASURES:
        step.add(
            f"--label-{measure} NAME=SHARE",
            f"the {measure} of one label; repeat it for others, or give one number for every label",
            label_target,
            action="append",
            default=[],
        )
    step.add("--accuracy SHARE", "of the rows of the finished table, this share is right", level)
    step.add("--tolerance N", "wrong labels that a right row may have (default: 0)", int, default=0)
    step.add("--confidence CHANCE", "that all of these hold (default: 0.9)", level, default=0.9)
