"""The level that the flags ask for: one for all, or one per label from a file."""

import re
from argparse import Namespace
from typing import Any

import attrs
import numpy as np
import pandas as pd

from labelsure._contracts.exceptions import GuaranteeError
from labelsure._estimators.base import CalibratedEstimator
from labelsure._inputs.numbers import ERROR_KINDS
from labelsure._inputs.pairing import Header
from labelsure._policy.policy import Policy, model_in, served
from labelsure._tables.shapes import Levels
from labelsure.datasets._formats import read_table

_FALSE_ALARMS, _MISSES = ERROR_KINDS
# How a policy's refusals name the arguments of Python.
_ARGUMENT = re.compile(r"(significance|review|calibration_size)=\S+|(?<=Give )significance")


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


def with_level(
    arguments: Namespace, held: CalibratedEstimator | Policy, is_renewed: bool = False
) -> CalibratedEstimator | Policy:
    """A policy, if any flag asks for one. What they leave open stays as it was."""
    model, level = model_in(held), significance(arguments, model_in(held))
    changes: dict[str, Any] = {"spot_check": arguments.spot_check} if arguments.spot_check else {}
    if level is not None or arguments.review:
        changes |= {
            "significance": level,
            "review": arguments.review,
        }
    try:
        if isinstance(held, Policy) and (changes or is_renewed):
            return attrs.evolve(held, **changes)
        return Policy(model, **changes) if changes else held
    except GuaranteeError as error:
        raise GuaranteeError(_ARGUMENT.sub(_as_flag, str(error))) from error


def _as_flag(argument: re.Match[str]) -> str:
    return "--" + argument[0].replace("_", "-").replace("=", " ").replace('"', "")


def promise_of(held: CalibratedEstimator | Policy) -> str:
    """For a policy, a line that says what it promises."""
    if not isinstance(held, Policy):
        return ""
    return f"\nIt is a policy. {served(held).promise}"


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
