"""`labelsure monitor`."""

import json
import os
from argparse import Namespace

import attrs

from labelsure._cli.later import batches, labelled
from labelsure._cli.models import fitted
from labelsure._cli.writing import blank_figure, digest
from labelsure._estimators.base import CalibratedEstimator
from labelsure._io.archive import load, save
from labelsure._monitor.monitor import DriftMonitor, deciding_watches
from labelsure._monitor.screening import RepeatWarning
from labelsure._runtime.atomic import locked
from labelsure._runtime.progress import showing
from labelsure._runtime.warning import listening, warn
from labelsure._tables.shapes import Data
from labelsure.plots import plot_drift

ALARM = 4


def run(arguments: Namespace) -> int:
    figure = blank_figure(arguments.plot)
    model = fitted(arguments)[1]
    with locked(arguments.state), showing(f"watching {arguments.data}"):
        monitor = _monitor(arguments, model, file := digest(arguments.model))
        X, Y, keys = _rows(arguments, model)
        if arguments.start:
            monitor.fit(X, Y, **keys)
        else:
            with listening(quiet=True) as notes:
                monitor.update(X, Y, late=arguments.late, **keys)
            if any(isinstance(note, RepeatWarning) for note in notes):
                raise ValueError(
                    f"The rows of {arguments.data} were given before. Counting them again could "
                    f"ring a false alarm, so {arguments.state} is unchanged."
                )
            for note in notes:
                warn(str(note), type(note))
        monitor.file_ = file
        save(monitor, arguments.state)
    if arguments.json:
        alarms = {stream: w.alarm for stream, w in deciding_watches(monitor).items() if w.alarm}
        facts = {"alarm": monitor.alarm_, "rows": monitor.n_seen_, "message": str(monitor)}
        causes = [
            attrs.asdict(alarm)
            | {
                "stream": stream,
                "changes": {model.label_names_[j]: means for j, *means in alarm.changes},
            }
            for stream, alarm in alarms.items()
        ]
        print(json.dumps(facts | {"causes": causes}))
    else:
        print(
            f"Started {arguments.state}, with {arguments.data} as the reference."
            if arguments.start
            else monitor
        )
    if figure:
        plot_drift(monitor, ax=figure.subplots())
        figure.savefig(arguments.plot)
    return 0 if monitor.alarm_ is None else ALARM


def _monitor(arguments: Namespace, model: CalibratedEstimator, file: str) -> DriftMonitor:
    if arguments.start:
        if os.path.exists(arguments.state):
            raise ValueError(
                f"{arguments.state} exists. To start again, remove it or name another."
            )
        return DriftMonitor(model, arguments.false_alarm or 0.01)
    if not os.path.exists(arguments.state):
        raise ValueError(
            f"{arguments.state} does not exist. Make it with --start, giving the calibration rows "
            "or others like them as DATA."
        )
    if type(monitor := load(arguments.state)) is not DriftMonitor:
        raise ValueError(
            f"{arguments.state} holds a {type(monitor).__name__}, and no monitor. Name the file "
            "that --start made."
        )
    if arguments.false_alarm not in (None, monitor.false_alarm):
        raise ValueError(
            f"--false-alarm was set to {monitor.false_alarm} by --start. Leave it out, or begin a "
            "new state."
        )
    if monitor.file_ not in (None, file):
        raise ValueError(
            f"{arguments.state} watches another model than {arguments.model}. After calibrating "
            "again, begin a new state with --start."
        )
    monitor.model = model
    return monitor


def _rows(arguments: Namespace, model: CalibratedEstimator) -> tuple[Data, Data, dict[str, Data]]:
    if arguments.labels is not None:
        return labelled(arguments, model, may_widen=False)[:3]
    batch = next(batches(arguments, model, at_once=True, may_widen=False))
    return batch.X, None, {"strata": batch.strata, "groups": batch.groups}
