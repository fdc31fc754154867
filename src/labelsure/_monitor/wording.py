"""What the drift monitor says: its report and its warnings."""

from collections.abc import Mapping, Sequence

from labelsure._calibration.result import counts_by_stratum
from labelsure._monitor.repeats import RepeatWarning
from labelsure._monitor.summaries import LABEL_MIX, LABELS
from labelsure._monitor.watch import Alarm, Watch
from labelsure._plugins.exceptions import GuaranteeWarning
from labelsure._runtime.warning import warn

_ADVICE = (
    "The guarantee may no longer hold. Look for a fault in the data. If there is none, "
    "label rows from after the change, calibrate on them, and start the monitor again."
)


def quiet_report(watches: Mapping[str, Watch], n_seen: int, threshold: float) -> str:
    evidence = max(watch.evidence for watch in watches.values())
    return (
        f"No alarm after {n_seen:,} new rows. The evidence of a change is "
        f"{evidence:.2g}, and the alarm rings at {threshold:g}."
    )


def alarm_report(alarms: Mapping[str, Alarm], n_seen: int, label_names: Sequence[str]) -> str:
    """When the alarm rang, what moved in each stream that rang, and what to do."""
    streams = sorted(alarms, key=lambda stream: alarms[stream].row)
    first_alarm = alarms[streams[0]]
    lines = [f"Alarm at row {first_alarm.row:,} of {n_seen:,}: the rows have changed."]
    for stream in streams:
        alarm = alarms[stream]
        lines.append(f"From about row {alarm.start:,}, {alarm.summary} {_movement(alarm)}.")
        if alarm.changes:
            lines.append(_labels_that_moved(alarm, stream, label_names))
    lines.append(_ADVICE)
    return "\n".join(lines)


def _movement(alarm: Alarm) -> str:
    if alarm.summary == LABEL_MIX:
        return "changed"
    if alarm.rose:
        return "rose"
    return "fell"


def _labels_that_moved(alarm: Alarm, stream: str, label_names: Sequence[str]) -> str:
    changes = []
    for label, usual, recent in alarm.changes:
        changes.append(f"{label_names[label]!r} {usual:.3f} to {recent:.3f}")
    quantity = "true rate" if stream == LABELS else "mean probability"
    return f"The labels whose {quantity} moved most: {', '.join(changes)}."


def warn_of_repeated_batch(first_row: int | None) -> None:
    since = ""
    if first_row is not None:
        since = f", from row {first_row:,}"
    warn(f"These rows were given before{since}. They do not count again.", RepeatWarning)


def warn_of_unknown_late_rows(n_unknown: int, n_rows: int, has_forgotten: bool) -> None:
    if has_forgotten:
        warn(
            f"{n_unknown:,} of these {n_rows:,} late rows are not among those that the monitor "
            "still remembers, so only their labels are watched. If they are new, do not give them "
            "as late.",
            GuaranteeWarning,
        )
    else:
        warn(
            f"{n_unknown:,} of these {n_rows:,} late rows were never given before, so they are "
            "watched as new rows.",
            GuaranteeWarning,
        )


def warn_of_unfair_labels() -> None:
    warn(
        "The rows with labels are no fair sample: the model's output on them is "
        "unusual, as when only the rows that were reviewed get labels. These labels "
        "are not watched. Label a random share of all rows instead.",
        GuaranteeWarning,
    )


def warn_of_new_strata(n_rows_by_stratum: dict[str | None, int]) -> None:
    warn(
        "Some rows have no reference rows to compare with: "
        f"{counts_by_stratum(n_rows_by_stratum)}. Only a change from now on can be seen in those "
        "strata.",
        GuaranteeWarning,
    )


def warn_of_returning_groups() -> None:
    warn(
        "Many of these groups had rows in the reference or in an earlier batch, so only "
        "groups that are surely new count, and no exact rate of false alarms can be "
        "promised. For that, give each group in one batch.",
        GuaranteeWarning,
    )
