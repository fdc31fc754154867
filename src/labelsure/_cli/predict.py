"""`labelsure predict`."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from labelsure._cli.progress import progress
from labelsure._cli.queries import Batch, batches
from labelsure._cli.writing import Writer, as_text, braced, require_new_output, writing
from labelsure._contracts.arrays import Floats, Ints
from labelsure._contracts.problems import SearchWarning, warn
from labelsure._estimators.region_estimator import RegionEstimator
from labelsure._estimators.verdict import VerdictClassifier
from labelsure._storage.archive import load

_VERDICTS = {1: "present", 0: "absent", -1: "undecided"}


def run(arguments: Namespace) -> None:
    require_new_output(arguments.output, arguments.model, arguments.data)
    model = load(arguments.model)
    if arguments.strata and hasattr(model, "calibration_") and not model._is_stratified():
        raise ValueError("The model was calibrated without strata, so leave --strata out.")
    if model._is_stratified() and not arguments.strata:
        raise ValueError("The model was calibrated within strata: name their column with --strata.")
    options = [
        name for name in ("best", "limit", "keep_best", "search_budget") if getattr(arguments, name)
    ]
    write: Callable[[Any, Batch, Namespace, Writer], None]
    if isinstance(model, RegionEstimator):
        if arguments.best and (arguments.limit or arguments.keep_best):
            raise ValueError(
                "--limit and --keep-best are for regions, so they do not go with --best."
            )
        model.set_params(
            n_jobs=arguments.jobs, search_budget=arguments.search_budget or model.search_budget
        )
        write = _write_labelsets
    elif options:
        raise ValueError(f"--{options[0].replace('_', '-')} needs a model that gives regions.")
    else:
        write = _write_verdicts if isinstance(model, VerdictClassifier) else _write_labels
    live, done = arguments.output is not None or not sys.stdout.isatty(), 0
    with (
        writing(arguments.output, arguments.json) as writer,
        progress("predicting", live) as status,
    ):
        for batch in batches(arguments, model):
            write(model, batch, arguments, writer)
            status.text = f"{(done := done + len(batch.ids)):,} rows predicted"


def _ranked(
    model: RegionEstimator, batch: Batch, arguments: Namespace
) -> Iterator[tuple[Ints, Floats, dict[str, Any]]]:
    """Per row: the label-sets to write, their p-values, and facts about the answer."""
    if arguments.best:
        best = model.predict_best(batch.X, arguments.best, strata=batch.strata)
        for labelsets, p_values, proved in zip(
            best.labelsets, best.p_values, best.proved, strict=True
        ):
            yield labelsets, p_values, {"proved": bool(proved)}
        return
    regions = model.predict_regions(
        batch.X, arguments.significance, strata=batch.strata, keep_best=arguments.keep_best
    )
    cut = False
    for labelsets, p_values, size, complete in regions._listed(arguments.limit):
        cut |= not complete
        yield labelsets, p_values, {"size": size, "complete": complete}
    if cut:
        warn(
            "The search budget cut some regions; see 'complete'. Raise --search-budget.",
            SearchWarning,
        )


def _write_labelsets(
    model: RegionEstimator, batch: Batch, arguments: Namespace, writer: Writer
) -> None:
    @lru_cache(maxsize=1 << 14)
    def named(labelset: bytes) -> Any:
        names = list(compress(model.label_names_, labelset))
        return names if writer.as_json else braced(names)

    for key, (labelsets, p_values, facts) in zip(
        batch.ids, _ranked(model, batch, arguments), strict=True
    ):
        ranked = zip(map(named, map(np.ndarray.tobytes, labelsets)), p_values.tolist(), strict=True)
        if writer.as_json:
            listed = [{"labels": labels, "p_value": p_value} for labels, p_value in ranked]
            writer.record({"id": key, **facts, "labelsets": listed})
            continue
        start = [as_text(key), *map(int, facts.values())]
        rows = [[*start, rank, *line] for rank, line in enumerate(ranked, 1)]
        writer.rows(["id", *facts, "rank", "labels", "p_value"], rows or [[*start, "", "", ""]])


def _write_verdicts(model: Any, batch: Batch, arguments: Namespace, writer: Writer) -> None:
    verdicts, names = (
        model.predict_verdicts(batch.X, arguments.significance, strata=batch.strata),
        model.label_names_,
    )
    for key, row in zip(batch.ids, verdicts, strict=True):
        if writer.as_json:
            by_word = {
                word: list(compress(names, row == value)) for value, word in _VERDICTS.items()
            }
            writer.record({"id": key, **by_word})
        else:
            writer.rows(["id", *names], [[as_text(key), *map(_VERDICTS.get, row.tolist())]])


def _write_labels(model: Any, batch: Batch, arguments: Namespace, writer: Writer) -> None:
    labels = model.predict_labels(batch.X, arguments.significance, strata=batch.strata)
    for key, row in zip(batch.ids, labels.tolist(), strict=True):
        if writer.as_json:
            writer.record({"id": key, "labels": list(compress(model.label_names_, row))})
        else:
            writer.rows(["id", *model.label_names_], [[as_text(key), *row]])
