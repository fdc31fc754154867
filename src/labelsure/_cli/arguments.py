"""The commands and their options. It imports nothing slow, so that `--help` is quick."""

from labelsure._cli import shared_options
from labelsure._cli.argument_types import count, level
from labelsure._cli.backlog.arguments import add_backlog
from labelsure._cli.parsing import Commands, Parser, add_command
from labelsure._plugins.kinds import COMPARED_MEASURES


def parser() -> Parser:
    root = Parser(
        prog="labelsure", description="Conformal prediction for multi-label classification."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_certify(commands)
    _add_explore(commands)
    add_backlog(commands)
    _add_evaluate(commands)
    _add_fit(commands)
    _add_calibrate(commands)
    _add_tradeoff(commands)
    _add_export(commands)
    _add_audit(commands)
    _add_compare(commands)
    _add_predict(commands)
    _add_monitor(commands)
    _add_installation_commands(commands)
    return root


def _add_certify(commands: Commands) -> None:
    command = add_command(
        commands,
        "certify",
        function="saving:certify",
        summary="Say what you require, and save the policy that meets it with the least review.",
        example="scores.csv --labels truth.csv --precision 0.95 --recall 0.9 -o policy.labelsure",
    )
    command.add("-o --output POLICY", "the policy file to write", required=True)
    shared_options.add_requirements(command)
    shared_options.add_verified(command)
    shared_options.add_spot_check(command)
    _add_rows_to_certify(command)


def _add_explore(commands: Commands) -> None:
    command = add_command(
        commands,
        "explore",
        function="explore:run",
        summary="Show the review that certify would need, for a grid of precisions and recalls.",
        example="scores.csv --labels truth.csv --plot review.png",
    )
    command.add("-o --output FILE", "write the table, in the format that its name says")
    command.add("--plot FILE", "draw the table")
    shared_options.add_further_requirements(command)
    _add_rows_to_certify(command)


def _add_rows_to_certify(command: Parser) -> None:
    """`certify` and `explore` must read, split and score the rows alike."""
    command.add("DATA", "a file of your model's scores, for rows that it was not trained on")
    # The files are read as for `fit --probabilities`.
    command.set_defaults(probabilities=True, classifier=None, label_space=None)
    chosen = "auto (the default), none, or several names to choose from"
    command.add("--recalibrator NAME...", f"what adjusts the probabilities first: {chosen}")
    command.add("--measure NAME...", f"what scores a whole label-set: {chosen}")
    shared_options.add_train_on(command)
    shared_options.add_seed(command)
    shared_options.add_hierarchy(command)
    shared_options.add_truth(command)
    shared_options.add_features(command)
    shared_options.add_file_reading(command)


def _add_evaluate(commands: Commands) -> None:
    command = add_command(
        commands,
        "evaluate",
        function="evaluate:run",
        summary="Cross-validate any kind of answer: how often it is right, and how large it is.",
        example="yeast.arff --measure likelihood mahalanobis --plot sizes.png",
    )
    shared_options.add_training_data(command)
    shared_options.add_estimator_settings(command)
    command.add(
        "--measure NAME...",
        "the measures to compare, which score how odd a label-set is for a row (default for "
        f"regions: {' '.join(COMPARED_MEASURES)}); for selective, selection without a measure is "
        "shown too",
    )
    command.add(
        "--significance LEVEL...", "the error rates to allow (default: 0.05 0.1 0.2)", level
    )
    command.add("--folds FOLDS", "parts to split the rows into (default: 5)", count, default=5)
    command.add(
        "--search-budget STEPS", "the most steps of search per row (default: 10000000)", count
    )
    command.add("--plot FILE", "draw the size of answers against significance")
    shared_options.add_verified(command)


def _add_fit(commands: Commands) -> None:
    command = add_command(
        commands,
        "fit",
        function="saving:fit",
        summary="Train and calibrate a model, and save it.",
        example="scores.csv --labels truth.csv --probabilities -o model.labelsure",
    )
    shared_options.add_training_data(command)
    command.add("-o --output MODEL", "the model file to write", required=True)
    command.add("--measure NAME", "how to score a label-set, for regions, rakel and selective")
    shared_options.add_estimator_settings(command)
    shared_options.add_policy_settings(command)
    shared_options.add_verified(command)


def _add_calibrate(commands: Commands) -> None:
    command = add_command(
        commands,
        "calibrate",
        function="saving:calibrate",
        summary="Renew a saved model's calibration on fresh rows, without training.",
        example="model.labelsure fresh.csv --labels truth.csv -o renewed.labelsure",
    )
    command.add("MODEL", "a file from labelsure certify or fit")
    shared_options.add_later_data(command)
    shared_options.add_fair_sample(command)
    shared_options.add_verified(command)
    command.add("-o --output MODEL", "the model file to write", required=True)
    shared_options.add_policy_settings(command)


def _add_tradeoff(commands: Commands) -> None:
    command = add_command(
        commands,
        "tradeoff",
        function="reports:tradeoff",
        summary="Show the error rate that a selective model can promise for each share of rows "
        "reviewed.",
        example="model.labelsure --plot tradeoff.png",
    )
    command.add("MODEL", "a file from labelsure fit --kind selective")
    command.add("--review SHARE...", "the shares of rows reviewed to show", level)
    command.add("--plot FILE", "draw the table")


def _add_export(commands: Commands) -> None:
    command = add_command(
        commands,
        "export",
        function="saving:export",
        summary="Write a policy as an ONNX graph, which runs without Python.",
        example="policy.labelsure -o model.onnx",
    )
    command.add("model POLICY", "a policy, or a model if a flag gives the level")
    command.add("-o --output FILE", "the ONNX file to write", required=True)
    shared_options.add_policy_settings(command)


def _add_audit(commands: Commands) -> None:
    command = add_command(
        commands,
        "audit",
        function="reports:audit",
        summary="Check a model on new labelled rows. The exit status is 3 unless it passes.",
        example="model.labelsure test.csv --labels truth.csv --by sex --html report.html",
    )
    command.add("MODEL", "a file from labelsure certify or fit")
    shared_options.add_later_data(command)
    shared_options.add_fair_sample(command)
    shared_options.add_verified(command)
    shared_options.add_levels(command)
    command.add(
        "--by COLUMN",
        "also report on each of its values; repeat to combine",
        action="append",
        default=[],
    )
    command.add(
        "--margin MARGIN",
        "pass only if the rows show that the error rate is at most the significance plus this",
        level,
    )
    command.add("--title TEXT", "the heading of the report")
    command.add("--row-name WORD", "what the report calls the rows, such as studies")
    command.add("--html FILE", "write the full report as one page")


def _add_compare(commands: Commands) -> None:
    command = add_command(
        commands,
        "compare",
        function="compare:run",
        summary="Say whether a new policy can replace the old one. The exit status is 3 if it is "
        "worse.",
        example="old.labelsure old.csv new.labelsure new.csv --labels truth.csv --html "
        "comparison.html",
    )
    command.add("OLD", "the policy in service")
    command.add("OLD_DATA", "its model's probabilities, for rows that are new to both policies")
    command.add("NEW", "a policy with the same requirements and labels")
    command.add("NEW_DATA", "its own model's probabilities for the same rows")
    shared_options.add_truth(command)
    shared_options.add_file_reading(command)
    shared_options.add_verified(command)
    command.add(
        "--new-embeddings FILE", "those of NEW_DATA, if they differ from --embeddings, OLD_DATA's"
    )
    command.add("--title TEXT", "the heading of the report")
    command.add("--row-name WORD", "what the report calls the rows, such as tickets")
    command.add("--old-name TEXT", "what the report calls OLD (default: the names of its files)")
    command.add("--new-name TEXT", "what the report calls NEW (default: the names of its files)")
    command.add("--html FILE", "write the comparison as one page")
    command.add(
        "-o --output FILE", "write the rows whose answer changed, in the format that its name says"
    )


def _add_predict(commands: Commands) -> None:
    command = add_command(
        commands,
        "predict",
        function="predict:run",
        summary="Write each row's answer, as CSV or in the format that the output's name says.",
        example="model.labelsure new.csv --significance 0.05 -o regions.csv",
    )
    command.add("MODEL", "a file from labelsure certify or fit")
    command.add("DATA", "a file with the model's columns; CSV is streamed")
    shared_options.add_file_reading(command)
    command.add(
        "--groups COLUMN",
        "rows that belong together: a group larger than the promise covers goes to a person, and "
        "spot checks flag whole groups (default: the model's)",
    )
    command.add(
        "-o --output FILE",
        "the file to write, such as .csv, .xlsx or .parquet (default: standard output)",
    )
    shared_options.add_levels(command)
    command.add("--split-undecided", "write 'neither' if both values are ruled out")
    command.add("--best K", "write the K best label-sets instead of the region", count)
    command.add("--limit N", "write only the N best label-sets of each region", count)
    command.add("--keep-best", "never return an empty region")
    command.add(
        "--search-budget STEPS", "the most steps of search per row (default: the model's)", count
    )


def _add_monitor(commands: Commands) -> None:
    command = add_command(
        commands,
        "monitor",
        function="monitor:run",
        summary="Watch new rows for drift, which is a change in the data. The exit status is 4 "
        "once the "
        "alarm has rung.",
        example="model.labelsure state.labelsure tonight.csv",
    )
    command.add("MODEL", "a file from labelsure certify or fit")
    command.add("STATE", "the monitor's file, which each run rewrites")
    shared_options.add_later_data(command)
    command.add("--start", "begin a new STATE, with DATA as its reference rows")
    command.add(
        "--false-alarm CHANCE", "with --start: the chance of a false alarm (default: 0.01)", level
    )
    command.add("--late", "the rows were given before; their labels are new")
    command.add("--plot FILE", "draw the evidence of a change over time")


def _add_installation_commands(commands: Commands) -> None:
    add_command(
        commands,
        "compile",
        function="installation:compile",
        summary="Compile the search now, as when building an image, so that no later run waits "
        "for it.",
    )
    add_command(
        commands,
        "plugins",
        function="installation:plugins",
        summary="List the installed components, and the plugins that failed.",
    )
