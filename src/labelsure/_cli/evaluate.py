"""`labelsure evaluate`: cross-validating some models, and showing the results side by side."""

from argparse import Namespace
from operator import attrgetter
from typing import Any

from sklearn.base import clone

from labelsure._audit.cross_validation import (
    CrossValidation,
    Result,
    calibration_share,
    cross_validate,
)
from labelsure._cli.models import unfitted
from labelsure._cli.training_rows import read_hierarchy, training_data
from labelsure._cli.writing import blank_figure, json_text
from labelsure._drawing import draw_size_curves
from labelsure._estimators.base import CalibratedEstimator
from labelsure._plugins.kinds import COMPARED_MEASURES, RECALIBRATOR
from labelsure._runtime.progress import showing
from labelsure.datasets import Dataset

_DEFAULT_LEVELS = (0.05, 0.1, 0.2)
_DEFAULT_SEARCH_BUDGET = 10**7
_AS_GIVEN = "as given"
_NARROWEST_KEPT_COLUMN = len("coverage")
_SIZE_COLUMNS = "{mean_size:10,.2f}  {median_size:9,.0f}  {empty_share:6.1%}  {cut_share:6.1%}"


def run(arguments: Namespace) -> None:
    read_hierarchy(arguments)
    figure = blank_figure(arguments.plot)
    models = _models_to_compare(arguments)
    levels = sorted(set(arguments.significance or _DEFAULT_LEVELS))

    # The rows that choose a way to select must not calibrate it too, so those are left out.
    reserved_share = 0.0
    if _compares_ways_to_select(arguments):
        size = models[_AS_GIVEN].calibration_size
        reserved_share = calibration_share(size, trains_classifier=not arguments.probabilities)

    with showing(f"reading {arguments.data}") as status:
        data, keys, _ = training_data(arguments, *models.values())
        validation = cross_validate(
            models,
            data,
            keys,
            levels,
            n_folds=arguments.folds,
            reserved_share=reserved_share,
            seed=arguments.seed,
            verified=arguments.verified,
            n_jobs=arguments.jobs,
            status=status,
        )

    if arguments.json:
        print(json_text(_summary(validation, data)))
    else:
        _print_report(validation, data, reserved_share, arguments.seed)
    if figure:
        _draw(validation, levels, figure.subplots())
        figure.savefig(arguments.plot)


def _compares_ways_to_select(arguments: Namespace) -> bool:
    return arguments.kind == "selective" and bool(arguments.measure)


def _models_to_compare(arguments: Namespace) -> dict[str, CalibratedEstimator]:
    """By the names that the results show."""
    measures = arguments.measure
    if not measures and arguments.kind == "regions":
        measures = COMPARED_MEASURES
    if measures:
        models = {measure: unfitted(arguments, measure) for measure in measures}
    else:
        models = {arguments.kind: unfitted(arguments, None)}

    # A measure does not always win, so the two ways without one take part.
    if _compares_ways_to_select(arguments):
        plain = unfitted(arguments, None)
        recalibrator = arguments.recalibrator or RECALIBRATOR
        models = {
            _AS_GIVEN: clone(plain).set_params(recalibrator=None),
            recalibrator: plain.set_params(recalibrator=recalibrator),
            **models,
        }

    search_budget = arguments.search_budget or _DEFAULT_SEARCH_BUDGET
    for model in models.values():
        if hasattr(model, "search_budget"):  # The folds run side by side, so each gets one core.
            model.set_params(n_jobs=None, search_budget=search_budget)
    return models


def _summary(validation: CrossValidation, data: Dataset) -> dict[str, object]:
    has_strata = any(result.stratum is not None for result in validation.results)
    overall = []
    by_stratum = []
    for result in validation.results:
        record: dict[str, object] = {"measure": result.model, "significance": result.significance}
        if has_strata:
            record["stratum"] = result.stratum
        record[validation.wording.measure] = result.kept
        record.update(result.sizes)
        if result.stratum is None:
            overall.append(record)
        else:
            by_stratum.append(record)

    summary = {
        "rows": validation.n_rows,
        "labels": data.label_names,
        "folds": validation.n_folds,
        "results": overall,
    }
    if has_strata:
        summary["strata"] = by_stratum
    return summary


def _print_report(
    validation: CrossValidation, data: Dataset, reserved_share: float, seed: int
) -> None:
    print(
        f"{validation.n_rows:,} rows, {len(data.label_names)} labels, {validation.n_folds} folds. "
        f"A size is the number of {validation.wording.unit} that a row gets.\n"
    )
    _print_table(validation.results, validation.wording.measure)
    if any(result.sizes["cut_share"] for result in validation.results):
        print(
            "Where the search was cut short, sizes are lower bounds. Raise --search-budget to "
            "count further."
        )
    print()

    if reserved_share:
        n_reserved = data.Y.shape[0] - validation.n_rows
        print(
            'The column "empty" is the share of rows that need no review. The other '
            f"{n_reserved:,} rows took no part: they are those on which labelsure fit "
            f"calibrates, given --seed {seed} --calibration-size {reserved_share:g}."
        )
    if validation.example:
        print(f"The first fold, with {validation.results[0].model}:")
        print(validation.example)


def _print_table(results: list[Result], kept_title: str) -> None:
    name_width = max(len("measure"), *(len(_name(result)) for result in results))
    kept_width = max(_NARROWEST_KEPT_COLUMN, len(kept_title))
    print(
        f"{'measure':{name_width}}  significance  {kept_title:>{kept_width}}"
        "   mean size     median   empty     cut"
    )
    for result in sorted(results, key=attrgetter("significance")):
        kept = "-" if result.kept is None else f"{result.kept:.3f}"
        cells = [
            _name(result).ljust(name_width),
            f"{result.significance:12g}",
            kept.rjust(kept_width),
            _SIZE_COLUMNS.format(**result.sizes),
        ]
        print("  ".join(cells))


def _name(result: Result) -> str:
    if result.stratum:
        return f"{result.model} in {result.stratum}"
    return result.model


def _draw(validation: CrossValidation, levels: list[float], axes: Any) -> None:
    curves: dict[str, Any] = {}
    for result in validation.results:
        if result.stratum is None:
            point = (result.sizes["mean_size"], result.sizes["cut_share"])
            curves.setdefault(result.model, []).append(point)

    axis_title = None  # The default is for regions, and only they have an example.
    if not validation.example:
        axis_title = f"{validation.wording.unit} per row"
    draw_size_curves(curves, levels, axes, axis_title)
