"""`labelsure predict`."""

import sys
from argparse import Namespace

import attrs

from labelsure._cli.progress import progress
from labelsure._cli.queries import batches
from labelsure._cli.writing import require_new_output, write_lines, write_records, writing
from labelsure._estimators.base import ask, kind_of
from labelsure._storage.archive import load

_OPTIONS = ("best", "limit", "keep_best", "search_budget")


def run(arguments: Namespace) -> None:
    require_new_output(arguments.output, arguments.model, arguments.data)
    model = load(arguments.model)
    stratified = hasattr(model, "calibration_") and model.calibration_.is_stratified
    if arguments.strata and hasattr(model, "calibration_") and not stratified:
        raise ValueError("The model was calibrated without strata, so leave --strata out.")
    if stratified and not arguments.strata:
        raise ValueError("The model was calibrated within strata: name their column with --strata.")
    if arguments.best and (arguments.limit or arguments.keep_best):
        raise ValueError("--limit and --keep-best are for regions, so they do not go with --best.")
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=arguments.jobs)
    kind = kind_of(model)
    for name in _OPTIONS:
        if value := getattr(arguments, name):
            if not hasattr(kind, name):
                raise ValueError(f"--{name.replace('_', '-')} needs a model that gives regions.")
            kind = attrs.evolve(kind, **{name: value})
    live, done = arguments.output is not None or not sys.stdout.isatty(), 0
    with writing(arguments.output) as file, progress("predicting", live) as status:
        for batch in batches(arguments, model):
            answer = ask(model, batch.X, arguments.significance, batch.strata, kind)
            if arguments.json:
                write_records(file, batch.ids, kind.records(answer))
            else:  # The header waits for the first answer, so an early error leaves no output.
                write_lines(file, None if done else kind.header(), batch.ids, kind.lines(answer))
            status.text = f"{(done := done + len(batch.ids)):,} rows predicted"
