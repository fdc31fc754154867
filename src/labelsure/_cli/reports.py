"""The commands that report on a saved model: `audit` and `tradeoff`."""

from argparse import Namespace
from collections.abc import Sequence
from os.path import basename

import labelsure
from labelsure import Audit
from labelsure._audit.report import as_json, with_files
from labelsure._cli.later_rows import labelled
from labelsure._cli.levels import asked_level
from labelsure._cli.models import fitted
from labelsure._cli.writing import blank_figure, digest, json_text
from labelsure._estimators.wording import confidence_phrase
from labelsure._runtime.progress import showing
from labelsure._runtime.warning import listening
from labelsure.plots import plot_tradeoff

NOT_PASSED = 3
_FILE_ROLES = ("model", "data", "labels", "levels")
_JSON_DIGITS = 15  # The most that pandas writes.


def audit(arguments: Namespace) -> int:
    content, model = fitted(arguments)
    level = asked_level(arguments, model)
    with showing(f"auditing {arguments.data}"):
        with listening(quiet=True) as warnings:  # The report shows them.
            rows = labelled(arguments, model)
            report = labelsure.audit(
                content,
                rows.X,
                rows.Y,
                level,
                margin=arguments.margin,
                fair_sample=arguments.fair_sample,
                verified=arguments.verified,
                title=arguments.title,
                row_name=arguments.row_name,
                **rows.keys,
            )
        report = _naming_its_files(report, arguments, rows.notes, warnings)
        if arguments.html:
            report.to_html(arguments.html)
        text = json_text(as_json(report)) if arguments.json else repr(report)
    print(text)
    return 0 if report.passed else NOT_PASSED


def _naming_its_files(
    report: Audit, arguments: Namespace, reading_notes: list[str], warnings: Sequence[Warning]
) -> Audit:
    """The files must have been read, since `--labels` may turn out to name columns."""
    descriptions = []
    facts = {}
    for role in _FILE_ROLES:
        path = getattr(arguments, role)
        if path:
            descriptions.append(f"{basename(path)} for the {role}")
            facts[f"SHA-256 of the {role}, {basename(path)}"] = digest(path)
    facts["How the files were read"] = " ".join(reading_notes) or "As they are."
    return with_files(report, f"The files were {', '.join(descriptions)}.", facts, warnings)


def tradeoff(arguments: Namespace) -> None:
    figure = blank_figure(arguments.plot)
    model = fitted(arguments).model
    if not hasattr(model, "tradeoff"):
        raise ValueError("A review budget needs a model that was fitted with --kind selective.")

    table = model.tradeoff(arguments.review)
    if arguments.json:
        print(table.to_json(orient="records", double_precision=_JSON_DIGITS))
    else:
        print(table.to_string(index=False, na_rep="-", formatters=[str, "{:.3f}".format]))
        print(
            f"{confidence_phrase(model.confidence)}, all of these hold: if that share of rows is "
            "reviewed, at most that share of the others is wrong."
        )
    if figure:
        plot_tradeoff(model, arguments.review, ax=figure.subplots())
        figure.savefig(arguments.plot)
