"""`labelsure audit`."""

import os
from argparse import Namespace

from labelsure._cli.labelled import labelled
from labelsure._cli.levels import significance
from labelsure._cli.models import fitted, holding, require_strata
from labelsure._cli.writing import digest, json_text, require_new_output
from labelsure._policy.policy import served
from labelsure._reports.audit import audit
from labelsure._reports.report import as_json, of_files
from labelsure._runtime.progress import showing
from labelsure._runtime.warning import listening

NOT_PASSED = 3


def run(arguments: Namespace) -> int:
    paths = {name: getattr(arguments, name) for name in ("model", "data", "labels", "levels")}
    require_new_output(arguments.html, *paths.values())
    held, model = fitted(arguments)
    require_strata(arguments, model, may_add=True)
    served(held, level := significance(arguments, model))
    options = {
        name: getattr(arguments, name) for name in ("margin", "title", "row_name", "fair_sample")
    }
    with showing(f"auditing {arguments.data}"):
        with listening(quiet=True) as notes:  # The report holds them.
            model, X, Y, keys, reading = labelled(arguments, model)
            # The labels may have turned out to be columns.
            paths = {role: path for role, path in paths.items() if getattr(arguments, role)}
            files = {
                f"SHA-256 of the {role}, {os.path.basename(path)}": digest(path)
                for role, path in paths.items()
            }
            files["How the files were read"] = " ".join(reading) or "As they are."
            report = audit(holding(held, model), X, Y, level, **options, **keys)
        named = ", ".join(
            f"{os.path.basename(path)} for the {role}" for role, path in paths.items()
        )
        report = of_files(report, f"The files were {named}.", files, notes)
        if arguments.html:
            report.to_html(arguments.html)
        text = json_text(as_json(report)) if arguments.json else repr(report)
    print(text)
    return 0 if report.passed else NOT_PASSED
