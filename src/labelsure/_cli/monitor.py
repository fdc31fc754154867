"""`labelsure monitor`: one batch of rows for a `DriftMonitor`, which is kept in a file."""

import json
import os
from argparse import Namespace
from typing import NamedTuple

import attrs

from labelsure import DriftMonitor, load, save
from labelsure._cli.later_rows import batches, labelled
from labelsure._cli.models import fitted
from labelsure._cli.writing import blank_figure, digest
from labelsure._estimators.base import CalibratedEstimator
from labelsure._monitor.monitor import deciding_watches
from labelsure._monitor.repeats import RepeatWarning
from labelsure._runtime.atomic import locked
from labelsure._runtime.progress import showing
from labelsure._runtime.warning import listening, warn
from labelsure._tables.shapes import Data

ALARM = 4
_DEFAULT_FALSE_ALARM = 0.01


class Rows(NamedTuple):
    X: Data
    Y: Data  # None if the rows have no labels.
    keys: dict[str, Data]  # The strata and the groups.


def run(arguments: Namespace) -> int:
    figure = blank_figure(arguments.plot)
    model = fitted(arguments).model
    with locked(arguments.state), showing(f"watching {arguments.data}"):
        model_digest = digest(arguments.model)
        if arguments.start:
            monitor = _new_monitor(arguments, model)
            rows = _read_rows(arguments, model)
            monitor.fit(rows.X, rows.Y, **rows.keys)
        else:
            monitor = _saved_monitor(arguments, model_digest)
            monitor.model = model
            _update(monitor, _read_rows(arguments, model), arguments)
        monitor.file_ = model_digest
        save(monitor, arguments.state)

    if arguments.json:
        print(json.dumps(_summary(monitor, model.label_names_)))
    elif arguments.start:
        print(f"Started {arguments.state}, with {arguments.data} as the reference.")
    else:
        print(monitor)
    if figure:
        from labelsure.plots import plot_drift  # It is slow to import.

        plot_drift(monitor, ax=figure.subplots())
        figure.savefig(arguments.plot)
    return 0 if monitor.alarm_ is None else ALARM


def _new_monitor(arguments: Namespace, model: CalibratedEstimator) -> DriftMonitor:
    if os.path.exists(arguments.state):
        raise ValueError(f"{arguments.state} exists. To start again, remove it or name another.")
    return DriftMonitor(model, arguments.false_alarm or _DEFAULT_FALSE_ALARM)


def _saved_monitor(arguments: Namespace, model_digest: str) -> DriftMonitor:
    if not os.path.exists(arguments.state):
        raise ValueError(
            f"{arguments.state} does not exist. Make it with --start, giving the calibration rows "
            "or others like them as DATA."
        )
    monitor = load(arguments.state)
    if type(monitor) is not DriftMonitor:
        raise ValueError(
            f"{arguments.state} holds a {type(monitor).__name__}, and no monitor. Name the file "
            "that --start made."
        )
    if arguments.false_alarm not in (None, monitor.false_alarm):
        raise ValueError(
            f"--false-alarm was set to {monitor.false_alarm} by --start. Leave it out, or begin a "
            "new state."
        )
    if monitor.file_ not in (None, model_digest):
        raise ValueError(
            f"{arguments.state} watches another model than {arguments.model}. After calibrating "
            "again, begin a new state with --start."
        )
    return monitor


def _read_rows(arguments: Namespace, model: CalibratedEstimator) -> Rows:
    if arguments.labels is not None:
        rows = labelled(arguments, model, may_widen=False)
        return Rows(rows.X, rows.Y, rows.keys)
    [batch] = batches(arguments, model, at_once=True, may_widen=False)
    return Rows(batch.X, None, {"strata": batch.strata, "groups": batch.groups})


def _update(monitor: DriftMonitor, rows: Rows, arguments: Namespace) -> None:
    """A job that is run twice must leave the state alone, so repeated rows are an error here."""
    with listening(quiet=True) as notes:
        monitor.update(rows.X, rows.Y, late=arguments.late, **rows.keys)
    if any(isinstance(note, RepeatWarning) for note in notes):
        raise ValueError(
            f"The rows of {arguments.data} were given before. Counting them again could "
            f"ring a false alarm, so {arguments.state} is unchanged."
        )
    for note in notes:
        warn(str(note), type(note))


def _summary(monitor: DriftMonitor, label_names: tuple[str, ...]) -> dict[str, object]:
    causes = []
    for stream, watch in deciding_watches(monitor).items():
        if not watch.alarm:
            continue
        cause = attrs.asdict(watch.alarm)
        cause["stream"] = stream
        cause["changes"] = {label_names[label]: means for label, *means in watch.alarm.changes}
        causes.append(cause)
    return {
        "alarm": monitor.alarm_,
        "rows": monitor.n_seen_,
        "message": str(monitor),
        "causes": causes,
    }
