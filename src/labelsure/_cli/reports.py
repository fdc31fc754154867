"""The commands that report on a saved model: `audit` and `tradeoff`."""

from argparse import Namespace
from os.path import basename

from labelsure._audit.audit import audit as audited
from labelsure._audit.report import as_json, of_files
from labelsure._certify.policy import served
from labelsure._cli.later import labelled
from labelsure._cli.models import fitted, significance
from labelsure._cli.writing import blank_figure, digest, json_text
from labelsure._estimators.wording import sureness
from labelsure._runtime.progress import showing
from labelsure._runtime.warning import listening
from labelsure.plots import plot_tradeoff

NOT_PASSED = 3
_FILES = "model", "data", "labels", "levels"
_OPTIONS = "margin", "title", "row_name", "fair_sample", "verified"


def audit(arguments: Namespace) -> int:
    held, model = fitted(arguments)
    served(held, level := significance(arguments, model))
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    with showing(f"auditing {arguments.data}"):
        with listening(quiet=True) as notes:  # The report holds them.
            X, Y, keys, reading, _ = labelled(arguments, model)
            report = audited(held, X, Y, level, **options, **keys)
        # Only now, since the labels may have turned out to be columns.
        paths = {role: path for role in _FILES if (path := getattr(arguments, role))}
        files = {f"SHA-256 of the {role}, {basename(p)}": digest(p) for role, p in paths.items()}
        files["How the files were read"] = " ".join(reading) or "As they are."
        named = ", ".join(f"{basename(path)} for the {role}" for role, path in paths.items())
        report = of_files(report, f"The files were {named}.", files, notes)
        if arguments.html:
            report.to_html(arguments.html)
        text = json_text(as_json(report)) if arguments.json else repr(report)
    print(text)
    return 0 if report.passed else NOT_PASSED


def tradeoff(arguments: Namespace) -> None:
    figure, model = blank_figure(arguments.plot), fitted(arguments)[1]
    if not hasattr(model, "tradeoff"):
        raise ValueError("A review budget needs a model that was fitted with --kind selective.")
    table = model.tradeoff(arguments.review)
    if arguments.json:
        print(table.to_json(orient="records", double_precision=15))
    else:
        print(table.to_string(index=False, na_rep="-", formatters=[str, "{:.3f}".format]))
        print(
            f"{sureness(model.confidence)}, all of these hold: if that share of rows is reviewed, "
            "at most that share of the others is wrong."
        )
    if figure:
        plot_tradeoff(model, arguments.review, ax=figure.subplots())
        figure.savefig(arguments.plot)
