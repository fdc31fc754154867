"""`labelsure evaluate`."""

import io
import itertools
import json
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labelsure._calibration.splits import folds
from labelsure._cli.progress import progress
from labelsure._cli.reading import training_data
from labelsure._cli.writing import require_new_output
from labelsure._contracts.arrays import Bools, Floats, Ints
from labelsure._contracts.containers import take_rows
from labelsure._contracts.extras import import_extra
from labelsure._estimators.conformal import ConformalClassifier
from labelsure._inputs.keys import read_keys
from labelsure._inputs.numbers import read_count
from labelsure._registry.components import make_component
from labelsure._registry.kinds import COMPARED_MEASURES
from labelsure._search.batches import run_all
from labelsure.datasets import Dataset
from labelsure.plots._curves import draw_region_sizes

_LEVELS = [0.05, 0.1, 0.2]


class Tested(NamedTuple):
    """Per test row, at one level."""

    covered: Bools
    sizes: Ints
    complete: Bools


def run(arguments: Namespace) -> None:
    require_new_output(arguments.plot, arguments.data, arguments.labels)
    # A wrong name or format, or a missing library, is refused before the long work.
    figures = arguments.plot and import_extra("matplotlib.figure", "plots")
    if figures:
        figures.Figure().savefig(io.BytesIO(), format=Path(arguments.plot).suffix[1:] or None)
    measures = list(dict.fromkeys(arguments.measure or COMPARED_MEASURES))
    for measure in measures:
        make_component("measure", measure)
    levels = sorted(set(arguments.significance or _LEVELS))

    with progress(f"reading {arguments.data}") as status:
        data, estimator, keys = training_data(arguments)
        groups = read_keys(keys.get("groups", range(len(data.Y))), len(data.Y), "groups")
        assert groups is not None
        rng = np.random.default_rng(arguments.seed)
        splits = folds(groups.index, read_count(arguments.folds, "--folds", 2), rng)
        if len(splits) < 2:
            raise ValueError("Cross-validation needs at least two rows, or two groups.")
        options = {"random_state": arguments.seed, "search_budget": arguments.search_budget}
        tasks = [(measure, *split) for measure in measures for split in splits]
        finished = itertools.count(1)

        def run_task(measure: str, train: Ints, test: Ints) -> tuple[list[Tested], str]:
            model = ConformalClassifier(estimator, measure, **options)
            result = _run_fold(model, data, keys, train, test, levels)
            status.text = f"{next(finished)} of {len(tasks)} fits done"
            return result

        status.text = f"0 of {len(tasks)} fits done"
        done = run_all([partial(run_task, *task) for task in tasks], arguments.jobs)

    # The guarantee is for a random row of a group, so each group weighs the same.
    tested = np.concatenate([test for _, test in splits])
    weights = 1 / np.bincount(groups.index)[groups.index[tested]]
    results = []
    for (m, measure), (i, level) in itertools.product(enumerate(measures), enumerate(levels)):
        parts = [outcomes[i] for outcomes, _ in done[m * len(splits) : (m + 1) * len(splits)]]
        outcome = Tested(*map(np.concatenate, zip(*parts, strict=True)))
        results.append({"measure": measure, "significance": level} | _summary(outcome, weights))
    facts = {"rows": len(data.Y), "labels": data.label_names, "folds": len(splits)}
    if arguments.json:
        print(json.dumps(facts | {"results": results}))
    else:
        print(_table(facts, results), f"The first fold, with {measures[0]}:", done[0][1], sep="\n")
    if figures:
        figure = figures.Figure(layout="constrained")
        curves = {
            measure: [(r["mean_size"], r["cut_share"]) for r in results if r["measure"] == measure]
            for measure in measures
        }
        draw_region_sizes(curves, levels, figure.subplots())
        figure.savefig(arguments.plot)


def _run_fold(
    model: ConformalClassifier,
    data: Dataset,
    keys: dict[str, Any],
    train: Ints,
    test: Ints,
    levels: list[float],
) -> tuple[list[Tested], str]:
    """The outcome at each level, and some regions by name."""
    own = {name: take_rows(values, train) for name, values in keys.items()}
    model.fit(take_rows(data.X, train), data.Y[train], label_names=data.label_names, **own)
    strata = take_rows(keys["strata"], test) if "strata" in keys else None
    X = take_rows(data.X, test)
    regions = [model.predict_regions(X, level, strata=strata) for level in levels]
    outcomes = [Tested(r.contains(data.Y[test]), r.sizes, r.complete) for r in regions]
    return outcomes, repr(regions[0])


def _summary(outcome: Tested, weights: Floats) -> dict[str, Any]:
    covered, sizes, complete = outcome
    return {
        "coverage": float(np.average(covered, weights=weights)),
        "mean_size": float(sizes.mean()),
        "median_size": float(np.median(sizes)),
        "empty_share": float(((sizes == 0) & complete).mean()),
        "cut_share": float(1 - complete.mean()),
    }


def _table(facts: dict[str, Any], results: list[dict[str, Any]]) -> str:
    width = max(len("measure"), *(len(result["measure"]) for result in results))
    lines = [
        f"{facts['rows']:,} rows, {len(facts['labels'])} labels, {facts['folds']} folds. "
        "A size is the number of label-sets in a region.\n",
        f"{'measure':{width}}  significance  coverage   mean size     median   empty     cut",
    ]
    layout = "{measure:{width}}  {significance:12g}  {coverage:8.3f}  "
    layout += "{mean_size:10,.2f}  {median_size:9,.0f}  {empty_share:6.1%}  {cut_share:6.1%}"
    lines += [
        layout.format(width=width, **r) for r in sorted(results, key=lambda r: r["significance"])
    ]
    if any(result["cut_share"] for result in results):
        lines.append(
            "Where rows were cut, sizes are lower bounds. Raise --search-budget to count on."
        )
    return "\n".join(lines) + "\n"
