"""`labelsure predict`: answering a file block by block, so that it may be of any length.

`Policy.predict` takes all rows at once and builds a data frame. A file needs more: its spot checks
and the sizes of its groups span the blocks. So this takes the same steps as `Policy.predict`, with
the same model and the same checks, and hands the answers to a writer.
"""

import itertools
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import attrs
import numpy as np

from labelsure import Evidence, LabelsureWarning, Policy
from labelsure._certify.policy import model_in_service, spot_checker
from labelsure._cli.answer_files import FAILED, AnsweredBlock, output_format, write_answers
from labelsure._cli.later_rows import Batch, batches, group_sizes
from labelsure._cli.levels import asked_level
from labelsure._cli.models import ModelFile, fitted
from labelsure._data.failed_rows import failed_rows, refuse_failed_batch
from labelsure._data.keys import read_keys
from labelsure._data.pairing import quoted_names
from labelsure._estimators.calibrated import Calibrated
from labelsure._estimators.rule import Answer
from labelsure._runtime.options import option
from labelsure._runtime.progress import Status, showing
from labelsure._runtime.warning import listening, warn
from labelsure._tables.cells import either
from labelsure._tables.shapes import Bools, Levels

# The flags that shape an answer, and the kind of answer that has each.
_KIND_OF_OPTION = {
    "best": "regions",
    "limit": "regions",
    "keep_best": "regions",
    "search_budget": "regions",
    "split_undecided": "verdicts",
}


def run(arguments: Namespace) -> None:
    file_format = output_format(arguments.output, arguments.json)
    model_file = fitted(arguments)
    # A live line of progress would run into answers that go to the same terminal.
    is_live = arguments.output is not None or not sys.stdout.isatty()
    with showing("predicting", is_live) as status:
        blocks = _answered_blocks(arguments, model_file, status)
        write_answers(blocks, arguments.output, file_format)


def _answered_blocks(
    arguments: Namespace, model_file: ModelFile, status: Status
) -> Iterator[AnsweredBlock]:
    content, estimator = model_file
    level = asked_level(arguments, estimator)
    model = _serving_model(arguments, model_file, level)
    checker = None
    if isinstance(content, Policy) and content.spot_check:
        checker = spot_checker(content)

    # The model's own column of groups is read only if something depends on it.
    has_group_limit = model.result.largest_group is not None
    usual_groups = None
    if checker or has_group_limit:
        usual_groups = estimator.schema_.groups

    # A group's rows may lie in many blocks, so a first pass counts them. A pipe can be read only
    # once, and so is taken as one block.
    at_once = model.rule.table_form().needs_whole_file
    rows_per_group: Counter[str] = Counter()
    if has_group_limit and (arguments.groups or usual_groups):
        if os.path.isfile(arguments.data):
            rows_per_group = group_sizes(arguments, estimator, usual_groups)
        else:
            at_once = True

    read_batches = partial(batches, arguments, estimator, at_once, usual_groups=usual_groups)
    all_batches, has_failures = _with_failures_foreseen(read_batches, model, arguments.data)

    n_done = 0
    for batch in all_batches:
        if n_done == 0:  # The file may have brought new labels.
            model = _serving_model(arguments, model_file, level)
        form = model.rule.table_form()
        cells, answer_columns = form.split(_answer(model, batch, rows_per_group))

        columns = {}
        doubts = answer_columns.pop("doubt", None)
        if isinstance(content, Policy) and doubts is not None:
            columns["doubt"] = doubts
        if checker:
            columns["spot_check"] = checker.flags(
                model, batch.X, len(batch.ids), batch.identifiers, batch.groups
            )
        is_failed = _failed_in(batch, model)
        if has_failures:
            columns[FAILED] = is_failed
        _warn_of_failures(batch, is_failed)
        yield AnsweredBlock(batch, form, cells, columns | answer_columns)

        n_done += len(batch.ids)
        status.text = f"{n_done:,} rows predicted"


def _with_failures_foreseen(
    read_batches: Callable[[], Iterator[Batch]], model: Calibrated, path: str
) -> tuple[Iterator[Batch], bool]:
    """The blocks, and whether the model failed on any row, which the header must know.

    A long file takes a first pass to tell. A pipe cannot, and is judged by its first block.
    """
    remaining = read_batches()
    first_batches = []
    # An outage may fill whole blocks, so they are refused only if no later row has scores.
    for batch in remaining:
        first_batches.append(batch)
        if not _failed_in(batch, model).all():
            break
    else:
        batch = first_batches[0]
        refuse_failed_batch(batch.X, _failed_in(batch, model), model.schema.labels)
    has_failures = any(_failed_in(batch, model).any() for batch in first_batches)

    if not has_failures and model.schema.is_scores and os.path.isfile(path):
        first_batches.extend(itertools.islice(remaining, 1))
        if len(first_batches) > 1:
            with listening(quiet=True):  # The pass that answers has the same warnings.
                has_failures = any(_failed_in(batch, model).any() for batch in read_batches())
    return itertools.chain(first_batches, remaining), has_failures


def _failed_in(batch: Batch, model: Calibrated) -> Bools:
    is_failed = failed_rows(batch.X, model.schema.is_scores)
    if is_failed is None:
        return np.zeros(len(batch.ids), dtype=bool)
    return is_failed


def _warn_of_failures(batch: Batch, is_failed: Bools) -> None:
    if is_failed.any():
        ids = list(itertools.compress(batch.ids, is_failed))
        lacking = "Scores or embeddings" if isinstance(batch.X, Evidence) else "Scores"
        warn(
            f"{lacking} are missing for {quoted_names(ids)}. Have a person label each such row.",
            LabelsureWarning,
        )


def _serving_model(arguments: Namespace, model_file: ModelFile, level: Levels | None) -> Calibrated:
    """The model at its level, with the flags that shape its answers."""
    if arguments.best and (arguments.limit or arguments.keep_best):
        raise ValueError("--limit and --keep-best are for regions, so they do not go with --best.")
    model = model_in_service(model_file.content, level)

    options = {}
    for name, kind in _KIND_OF_OPTION.items():
        if not getattr(arguments, name):
            continue
        if not hasattr(model.rule, name):
            raise ValueError(f"{option(name)} needs a model that gives {kind}.")
        options[name] = getattr(arguments, name)
    return attrs.evolve(model, rule=attrs.evolve(model.rule, **options))


def _answer(model: Calibrated, batch: Batch, rows_per_group: Counter[str]) -> Answer:
    evidence = model.evidence(batch.X, is_whole_batch=False)
    assignment = model.assign(batch.X, batch.strata, evidence, batch.groups)
    # The model sees only this block's part of a group, so it is told which ones are too large.
    withheld = either(assignment.withheld, _in_large_groups(model, batch, rows_per_group))
    return model.rule.answer(evidence, attrs.evolve(assignment, withheld=withheld))


def _in_large_groups(model: Calibrated, batch: Batch, rows_per_group: Counter[str]) -> Bools | None:
    """The rows whose group, in the whole file, is larger than the promise covers. None if none."""
    largest_covered = model.result.largest_group
    if largest_covered is None or not rows_per_group:
        return None
    groups = read_keys(batch.groups, len(batch.ids), "groups")
    assert groups is not None
    is_large = np.array([rows_per_group[name] > largest_covered for name in groups.names])
    if not is_large.any():
        return None
    return is_large[groups.index]
