"""`labelsure evaluate`."""

import itertools
from argparse import Namespace
from functools import partial
from typing import Any

import attrs
import numpy as np
from sklearn.base import clone

from labelsure._calibration.result import rows_by_index
from labelsure._cli.models import unfitted
from labelsure._cli.reading import read_hierarchy, training_data
from labelsure._cli.writing import blank_figure, json_text
from labelsure._conformal.regions.estimator import ConformalClassifier
from labelsure._data.keys import read_keys
from labelsure._data.numbers import read_count
from labelsure._data.splits import AUTO, OUT_OF_FOLD, folds, hold_out
from labelsure._estimators.base import CalibratedEstimator, calibrated, seed_from
from labelsure._estimators.rule import Sizes
from labelsure._estimators.wording import Wording
from labelsure._plugins.kinds import COMPARED_MEASURES, RECALIBRATOR
from labelsure._runtime.progress import showing
from labelsure._scoring.learning import Learnt, learn, learn_classifier
from labelsure._scoring.search.batches import run_all
from labelsure._scoring.search.regions import Regions
from labelsure._scoring.training import Training
from labelsure._tables.cells import take_rows
from labelsure._tables.shapes import Data, Floats, Ints
from labelsure.datasets import Dataset
from labelsure.plots import draw_sizes

_LEVELS = [0.05, 0.1, 0.2]
_SEARCH_BUDGET = 10**7


@attrs.define(slots=False, eq=False, repr=False)
class Sharing(ConformalClassifier):
    """Copies with one seed split their rows alike, so the first can train for all of them."""

    trained: Any = None

    def _learn(self, training: Training) -> Learnt:
        if not self.trained:
            self.trained.append(learn_classifier(self._parts(), training))
        return learn(self._parts(), training, *self.trained)


def run(arguments: Namespace) -> None:
    read_hierarchy(arguments)
    figure = blank_figure(arguments.plot)
    usual = COMPARED_MEASURES if arguments.kind == "regions" else [None]
    models = {measure: unfitted(arguments, measure) for measure in arguments.measure or usual}
    is_contest = arguments.kind == "selective" and bool(arguments.measure)
    if is_contest:  # A measure does not always win, so the two ways without one take part.
        plain, second = unfitted(arguments, None), arguments.recalibrator or RECALIBRATOR
        models = {
            "as given": clone(plain).set_params(recalibrator=None),
            second: plain.set_params(recalibrator=second),
        } | models
    for model in models.values():
        if hasattr(model, "search_budget"):
            model.set_params(n_jobs=None, search_budget=arguments.search_budget or _SEARCH_BUDGET)
    levels = sorted(set(arguments.significance or _LEVELS))

    with showing(f"reading {arguments.data}") as status:
        data, keys, _ = training_data(arguments, *models.values())
        n_rows = data.Y.shape[0]
        groups = read_keys(keys.get("groups", range(n_rows)), n_rows, "groups")
        assert groups is not None
        rng = np.random.default_rng(arguments.seed)
        share: Any = plain.calibration_size if is_contest else 0
        # As `fit` takes them beside a recalibrator, or beside a classifier that it trains.
        share = {AUTO: 0.5 if arguments.probabilities else 0.25, OUT_OF_FOLD: 0}.get(share, share)
        used = hold_out(groups.index, share, seed_from(arguments.seed), data.X)[0]
        parts = folds(groups.take(used).index, read_count(arguments.folds, "--folds", 2), rng)
        splits = [(used[train], used[test]) for train, test in parts]
        if len(splits) < 2:
            raise ValueError("Cross-validation needs at least two rows, or two groups.")
        finished, n_fits = itertools.count(1), len(splits) * len(models)
        may_share = len(models) > 1 and arguments.kind == "regions"

        def run_fold(train: Ints, test: Ints) -> list[tuple[Floats, Wording, str]]:
            results, trained = [], list[Any]()
            own = {name: take_rows(values, train) for name, values in keys.items()}
            for model in map(clone, models.values()):
                if may_share and model.calibration_size != OUT_OF_FOLD:
                    model = Sharing(**model.get_params(deep=False), trained=trained)
                X, Y = take_rows(data.X, train), data.Y[train]
                model.fit(X, Y, label_names=data.label_names, **own)
                results.append(_tested(model, data, keys.get("strata"), test, levels))
                status.text = f"{next(finished)} of {n_fits} fits done"
            return results

        status.text = f"0 of {n_fits} fits done"
        done = run_all([partial(run_fold, *split) for split in splits], arguments.jobs)

    _, words, example = done[0][0]
    # The guarantee is for a random row of a group, so each group weighs the same.
    tested = np.concatenate([test for _, test in splits])
    weights = 1 / np.bincount(groups.index)[groups.index[tested]]
    subsets: dict[str | None, Any] = {None: slice(None)}
    if strata := read_keys(keys.get("strata"), n_rows, "strata"):
        subsets |= sorted(zip(strata.names, rows_by_index(strata.index[tested]), strict=True))
    names, results = [measure or arguments.kind for measure in models], []
    for (m, name), (i, level) in itertools.product(enumerate(names), enumerate(levels)):
        outcome = np.hstack([fold[m][0][i] for fold in done])
        for stratum, rows in subsets.items():
            lost, counted, sizes, complete = outcome[:, rows]
            total = counted @ weights[rows]
            kept = float((counted - lost) @ weights[rows] / total) if total else None
            where = {"stratum": stratum} if strata else {}
            result = {"measure": name, "significance": level, **where, words.measure: kept}
            results.append(result | Sizes(sizes, complete > 0).summary())
    overall = [result for result in results if result.get("stratum") is None]
    facts = {"rows": len(used), "labels": data.label_names, "folds": len(splits)}
    if arguments.json:
        by_stratum = [result for result in results if result.get("stratum") is not None]
        print(json_text(facts | {"results": overall} | ({"strata": by_stratum} if strata else {})))
    else:
        print(_table(facts, results, words))
        if share:
            print(
                'The column "empty" is the share of rows that need no review. The other '
                f"{n_rows - len(used):,} rows took no part: they are those on which labelsure fit "
                f"calibrates, given --seed {arguments.seed} --calibration-size {share:g}."
            )
        if example:
            print(f"The first fold, with {names[0]}:", example, sep="\n")
    if figure:
        curves: Any = {
            name: [(r["mean_size"], r["cut_share"]) for r in overall if r["measure"] == name]
            for name in names
        }
        draw_sizes(curves, levels, figure.subplots(), None if example else f"{words.unit} per row")
        figure.savefig(arguments.plot)


def _tested(
    model: CalibratedEstimator, data: Dataset, strata: Data, test: Ints, levels: list[float]
) -> tuple[Floats, Wording, str]:
    """The outcome, the answer's wording, and some regions by name.

    The outcome has, for each level and row, the loss, the promises that count, and the `Sizes`.
    """
    strata = None if strata is None else take_rows(strata, test)
    rows = (own := calibrated(model)).labelled(take_rows(data.X, test), data.Y[test], strata)
    assignment = own.assign(None, strata, evidence := own.evidence(rows.X))
    has_label, outcomes, example = rows.has_label, [], ""
    for level in levels:
        rule = own.at(level).rule
        answer, (lost, counted) = rule.answer(evidence, assignment), np.zeros((2, len(test)))
        for promise in rule.promises(answer, rows):
            counts = has_label & ~np.isnan(promise.losses)
            # Of promises for single labels, each weighs the same.
            share = counts / (max(counts.mean(), 1e-9) if promise.about else 1)
            lost, counted = lost + share * np.nan_to_num(promise.losses), counted + share
        outcomes.append([lost, counted, *rule.sizes(answer)])
        example = example or (repr(answer) if isinstance(answer, Regions) else "")
    return np.array(outcomes, dtype=float), rule.wording(), example


def _table(facts: dict[str, Any], results: list[dict[str, Any]], words: Wording) -> str:
    names = [r["measure"] + (f" in {r['stratum']}" if r.get("stratum") else "") for r in results]
    width = max(len("measure"), *map(len, names))
    lines = [
        f"{facts['rows']:,} rows, {len(facts['labels'])} labels, {facts['folds']} folds. "
        f"A size is the number of {words.unit} that a row gets.\n",
        f"{'measure':{width}}  significance  {words.measure:>8}   mean size     median"
        "   empty     cut",
    ]
    layout = "{mean_size:10,.2f}  {median_size:9,.0f}  {empty_share:6.1%}  {cut_share:6.1%}"
    for name, r in sorted(
        zip(names, results, strict=True), key=lambda pair: pair[1]["significance"]
    ):
        kept = "-" if r[words.measure] is None else f"{r[words.measure]:.3f}"
        start = f"{name:{width}}  {r['significance']:12g}  {kept:>{max(8, len(words.measure))}}"
        lines.append(f"{start}  {layout.format(**r)}")
    if any(result["cut_share"] for result in results):
        lines.append(
            "Where the search was cut short, sizes are lower bounds. Raise --search-budget to "
            "count further."
        )
    return "\n".join(lines) + "\n"
