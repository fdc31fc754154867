"""The model and the level that the flags ask for."""

from argparse import Namespace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from labelsure._certify.policy import Policy, model_in
from labelsure._data.numbers import ERROR_KINDS
from labelsure._data.pairing import Header
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.calibrating import NOT_NESTED
from labelsure._io.archive import load
from labelsure._io.file_format import estimators
from labelsure._plugins.components import make_component
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._tables.shapes import Levels
from labelsure.datasets._formats import read_table

Held: TypeAlias = CalibratedEstimator | Policy  # What a model file holds.
_FALSE_ALARMS, _MISSES = ERROR_KINDS
_PARAMETERS = (
    "label_space", "recalibrator", "guarantee", "tolerance", "risk", "per_label", "empty_only",
    "confidence", "calibration_size", "missing_labels", "search_budget", "difficulty_bands",
)  # fmt: skip
_REQUIREMENTS = *LABEL_MEASURES, "label_recall", "accuracy", "review"
_SETTINGS = "tolerance", "unit", "confidence", "label_space", "missing_labels"
_LEVEL_FLAGS = "significance", "false_alarms", "levels", "review"


def unfitted(arguments: Namespace, measure: str | None) -> CalibratedEstimator:
    model: CalibratedEstimator = estimators()[arguments.kind](random_state=arguments.seed)
    accepted = model.get_params(deep=False)
    given = {name: getattr(arguments, name, None) for name in _PARAMETERS} | {"measure": measure}
    given |= {f"risk__{name}": value for name, value in arguments.risk_option or ()}
    if arguments.difficulty_bands or arguments.no_cross_strata:
        if "cross_strata" not in accepted:
            raise ValueError(
                "--difficulty-bands and --no-cross-strata are for regions, verdicts and risk. "
                + NOT_NESTED
            )
        model.set_params(cross_strata=not arguments.no_cross_strata)
    for name, value in given.items():
        if value is not None and value is not False:
            if name.partition("__")[0] not in accepted:
                flag = "risk-option" if "__" in name else name.replace("_", "-")
                raise ValueError(f"--{flag} does not apply to --kind {arguments.kind}.")
            model.set_params(**{name: None if (name, value) == ("confidence", "none") else value})
    if getattr(arguments, "review", None) and (
        arguments.significance or "empty_only" not in accepted
    ):
        raise ValueError("--review is for --kind selective, in place of --significance.")
    if "measure" in accepted:
        make_component("measure", model.measure)
    return model.set_params(n_jobs=arguments.jobs) if "n_jobs" in accepted else model


def with_requirements(arguments: Namespace) -> CalibratedEstimator:
    given = {name: getattr(arguments, name) for name in _REQUIREMENTS}
    targets = dict(arguments.label_recall)
    if len(targets) < len(arguments.label_recall) or ("" in targets and len(targets) > 1):
        raise ValueError("--label-recall takes one number for all labels, or each label once.")
    given["label_recall"] = targets.get("", targets or None)
    if all(value is None for value in given.values()):
        raise ValueError(
            "Say what you require: --precision, --recall, --label-recall, --accuracy or --review."
        )
    for kind in "recalibrator", "measure":
        if (named := getattr(arguments, kind)) not in (None, ["auto"]):
            choices = [None if name.lower() == "none" else name for name in named]
            given[kind] = choices if len(choices) > 1 else choices[0]
    given |= {name: value for name in _SETTINGS if (value := getattr(arguments, name))}
    model: CalibratedEstimator = estimators()["triage"](random_state=arguments.seed, **given)
    return model


def fitted(arguments: Namespace) -> tuple[Held, CalibratedEstimator]:
    """What the file holds, and the model in that."""
    model = model_in(held := load(arguments.model))
    if type(model) not in estimators().values():
        raise ValueError(f"{arguments.model} holds a {type(model).__name__}, and not a model.")
    flags = [name for name in _LEVEL_FLAGS if getattr(arguments, name, None)]
    is_certified = hasattr(model, "calibration_") and calibrated(model).rule.has_own_level
    if is_certified and (flags or arguments.command == "tradeoff"):
        what = f"--{flags[0].replace('_', '-')}" if flags else "tradeoff"
        raise ValueError(
            f"{arguments.model} was certified for its own requirements, so {what} does not apply. "
            "For others, run labelsure certify again."
        )
    if getattr(arguments, "missing_labels", None):
        model.set_params(missing_labels=arguments.missing_labels)
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=getattr(arguments, "jobs", None))
    if hasattr(arguments, "strata") and hasattr(model, "calibration_"):
        arguments.strata = arguments.strata or list(model.schema_.strata)
    return held, model


def significance(arguments: Namespace, model: CalibratedEstimator) -> Levels | None:
    """None if no flag gives one."""
    if not (arguments.significance or arguments.false_alarms or arguments.levels):
        return None
    arguments.significance = arguments.significance or 0.1
    levels = {_MISSES: arguments.significance, _FALSE_ALARMS: arguments.false_alarms}
    if arguments.levels:
        levels |= _from_file(arguments, model.label_names_)
    takes_pairs = getattr(model, "guarantee", None) == "per-label"
    if levels[_FALSE_ALARMS] is not None and not takes_pairs:
        raise ValueError(
            "A level for false alarms needs a model fitted with --kind verdicts --guarantee "
            "per-label."
        )
    if arguments.levels and not (takes_pairs or getattr(model, "per_label", False)):
        raise ValueError("--levels needs a model fitted with --guarantee per-label or --per-label.")
    return levels[_MISSES] if levels[_FALSE_ALARMS] is None else levels


def _from_file(arguments: Namespace, labels: tuple[str, ...]) -> dict[str, Any]:
    """A label that it leaves out keeps the level of the flags."""
    table = read_table(arguments.levels, arguments.encoding)
    named = {name: table.header.find(name) for name in (*ERROR_KINDS, "significance", "level")}
    columns = {name: j for name, j in named.items() if j is not None}
    if not columns or (len(columns) > 1 and columns.keys() != set(ERROR_KINDS)):
        raise ValueError(
            f"{table.path} needs the columns label and significance, or label, {_MISSES} and "
            f"{_FALSE_ALARMS}. It has {table.names[:8]}."
        )
    [key] = table.find(["label"])
    places = list(map(Header(labels).find, table.texts(key)))
    table.require([key], np.c_[[j is not None for j in places]], "is not a label of the model")
    table.require([key], ~np.c_[pd.Index(places).duplicated()], "is given twice")
    levels = {}
    for name, j in columns.items():
        values = table.numbers([j])
        table.require([j], (values > 0) & (values < 1), "is not a level above 0 and below 1")
        usual = (name == _FALSE_ALARMS and arguments.false_alarms) or arguments.significance
        own = levels[name if name in ERROR_KINDS else _MISSES] = np.full(len(labels), usual)
        own[np.array(places)] = values[:, 0]
    if columns.keys() == {_MISSES}:
        levels[_FALSE_ALARMS] = arguments.false_alarms or arguments.significance
    return levels
