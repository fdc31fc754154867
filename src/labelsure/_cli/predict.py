"""`labelsure predict`."""

import sys
from argparse import Namespace

import attrs

from labelsure._cli.later import batches
from labelsure._cli.models import fitted, significance
from labelsure._cli.writing import write_answer, writing
from labelsure._estimators.base import calibrated
from labelsure._policy.policy import Policy, served, spot_checks
from labelsure._runtime.progress import showing

_OPTIONS = dict.fromkeys(["best", "limit", "keep_best", "search_budget"], "regions")
_OPTIONS["split_undecided"] = "verdicts"


def run(arguments: Namespace) -> None:
    held, model = fitted(arguments)
    if arguments.best and (arguments.limit or arguments.keep_best):
        raise ValueError("--limit and --keep-best are for regions, so they do not go with --best.")
    rule = served(held, significance(arguments, model)).rule
    options = {name: value for name in _OPTIONS if (value := getattr(arguments, name))}
    for name in (name for name in options if not hasattr(rule, name)):
        raise ValueError(f"--{name.replace('_', '-')} needs a model that gives {_OPTIONS[name]}.")
    groups = model.schema_.groups if isinstance(held, Policy) and held.spot_check else None
    live, done = arguments.output is not None or not sys.stdout.isatty(), 0
    with writing(arguments.output) as file, showing("predicting", live) as status:
        for batch in batches(
            arguments, model, rule.table_form().needs_whole_file, usual_groups=groups
        ):
            if not done:  # The file may have brought new labels.
                rule = attrs.evolve(rule, label_names=batch.model.label_names_, **options)
            answer = attrs.evolve(calibrated(batch.model), rule=rule).answer(batch.X, batch.strata)
            form = "json" if arguments.json else batch.form
            extras = {}
            if isinstance(held, Policy) and hasattr(answer, "doubts"):
                extras["doubt"] = answer.doubts.tolist()
            if isinstance(held, Policy) and held.spot_check:
                flags = spot_checks(held, len(batch.ids), batch.groups)
                extras["spot_check"] = (flags if arguments.json else 1 * flags).tolist()
            # The header waits for the first answer, so an early error leaves no output.
            write_answer(file, form, rule.table_form(), answer, batch.ids, extras, not done)
            status.text = f"{(done := done + len(batch.ids)):,} rows predicted"
