"""The drift monitor's false alarms, delays and speed, and online control in time order."""

import warnings

import numpy as np
from joblib import Parallel, delayed

from labelsure import (
    ConformalClassifier,
    DriftMonitor,
    GuaranteeWarning,
    OnlineController,
    RiskController,
    VerdictClassifier,
    metrics,
)
from protocol import SIGNIFICANCE, best_time, load, print_table

CHEST, REUTERS = load("chestxray"), load("reuters")
IN_TIME = np.argsort(REUTERS["day"], kind="stable")
EARLY, LATER = IN_TIME[:1500], IN_TIME[1500:]


def monitor(P, Y, with_labels, **options):
    model = RiskController("precomputed").fit(P, Y)
    return DriftMonitor(model, **options).fit(P, Y if with_labels else None)


def rings(seed, digits, false_alarm):
    rows = np.random.default_rng(seed).permutation(len(CHEST["Y"]))[:2500]
    P, Y = CHEST["P"][rows].round(digits), CHEST["Y"][rows]
    watching = monitor(P[:500], Y[:500], True, false_alarm=false_alarm, random_state=seed)
    return watching.update(P[500:], Y[500:]).alarm_ is not None


def false_alarms():
    for title, digits in ("as they are", 9), ("rounded to one digit", 1):
        runs = (
            Parallel(-1)(delayed(rings)(seed, digits, rate) for seed in range(1000))
            for rate in (0.01, 0.2)
        )
        yield title, *map(sum, runs)


def delay_to_pa(seed, n_quiet):
    """Quiet rows, and with them the reference, are drawn with replacement from the AP views."""
    rng = np.random.default_rng(seed)
    ap, pa = (rng.permutation(np.flatnonzero(CHEST["view"] == view)) for view in ("AP", "PA"))
    ap = rng.choice(ap, 2000 + n_quiet) if n_quiet else ap[:2000]
    watching = monitor(CHEST["P"][ap[:2000]], CHEST["Y"][ap[:2000]], False, random_state=seed)
    return (watching.update(CHEST["P"][np.r_[ap[2000:], pa[:2000]]]).alarm_ or np.inf) - n_quiet


def delay_in_time(seed, with_labels):
    P, Y = REUTERS["P"], REUTERS["Y"]
    watching = monitor(P[EARLY], Y[EARLY], with_labels, random_state=seed)
    return watching.update(P[LATER], Y[LATER] if with_labels else None).alarm_ or np.inf


def delays():
    for title, delay, option in [
        ("AP to PA, no labels", delay_to_pa, 0),
        ("The same after 100,000 quiet rows", delay_to_pa, 100_000),
        ("reuters in time order, no labels", delay_in_time, False),
        ("The same with labels", delay_in_time, True),
    ]:
        found = Parallel(-1)(delayed(delay)(seed, option) for seed in range(11))
        yield title, f"{np.median(found):,.0f}", f"{min(found):,} to {max(found):,}"


def judged(answer, Y, model):
    """The sum of the losses, the rows that count, and the sum of the sizes."""
    if isinstance(model, ConformalClassifier):
        return (~answer.contains(Y)).sum(), len(Y), answer.sizes.sum()
    if isinstance(model, VerdictClassifier):
        return (answer == 1 - Y).any(axis=1).sum(), len(Y), (answer < 0).sum()
    return metrics.mean_loss(answer, Y) * Y.any(axis=1).sum(), Y.any(axis=1).sum(), answer.sum()


def in_time_order(make, method, way, batch_size):
    P, Y = REUTERS["P"], REUTERS["Y"]
    model = make("precomputed", calibration_size=0).fit(P[EARLY[:750]], Y[EARLY[:750]])
    window = EARLY[750:] if make is ConformalClassifier else EARLY
    online, waiting, totals = OnlineController(model.calibrate(P[window], Y[window])), [], []
    for rows in np.split(LATER, range(batch_size, len(LATER), batch_size)):
        answer = (
            online.answer(P[rows])
            if way == "online"
            else getattr(model, method)(P[rows], SIGNIFICANCE)
        )
        totals.append(judged(answer, Y[rows], model))
        if len(waiting := [*waiting, (answer, rows)]) > 3:
            answer, rows = waiting.pop(0)
            if way == "online":
                online.update(answer, Y[rows])
            elif way == "window":
                window = np.r_[window, rows][len(rows) :]
                model.calibrate(P[window], Y[window], fair_sample=True)
    lost, counted, sizes = np.sum(totals, axis=0)
    return f"{1 - lost / counted:.3f} ({sizes / len(LATER):,.2f})"


def online_control():
    for title, make, method in [
        ("Regions: coverage (label-sets)", ConformalClassifier, "predict_regions"),
        ("Joint verdicts: coverage (undecided)", VerdictClassifier, "predict_verdicts"),
        ("Recall (labels)", RiskController, "predict_labels"),
    ]:
        ways = [("fixed", 100), ("window", 100), ("online", 20), ("online", 100), ("online", 250)]
        yield title, *(in_time_order(make, method, *way) for way in ways)


def after_an_easy_spell(batch_size):
    """Joint verdicts: 55,000 rows that the model gets right, and then 5,000 ordinary ones."""
    rows = np.random.default_rng(0).permutation(len(CHEST["Y"]))
    P, Y = CHEST["P"][rows], CHEST["Y"][rows]
    model = VerdictClassifier("precomputed").fit(P[:2000], Y[:2000])
    online = OnlineController(model)
    easy = np.resize(np.flatnonzero(((P > 0.5) == Y).all(axis=1)), 55_000)
    lost = []
    for batch in np.r_[easy, 2000:7000].reshape(-1, batch_size):
        online.update(answer := online.answer(P[batch]), Y[batch])
        lost += (answer == 1 - Y[batch]).any(axis=1).tolist()
    return f"{np.mean(lost[-5000:]):.3f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", GuaranteeWarning)
    print_table(
        ["Answer", "Fixed", "Window", "Online, 20", "Online, 100", "Online, 250"], online_control()
    )
    print("\nAfter an easy spell:", *map(after_an_easy_spell, [20, 100, 1000]))
    print_table(["Change", "Median delay", "Range"], delays())
    stream = CHEST["P"][np.random.default_rng(0).integers(len(CHEST["P"]), size=1_000_000)]
    watching = monitor(CHEST["P"], CHEST["Y"], False)
    print(f"\nA million rows: {best_time(lambda: watching.update(stream), 1):.0f} s")
    print_table(["1,000 shuffled streams", "Alarms at 0.01", "Alarms at 0.2"], false_alarms())
