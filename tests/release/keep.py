"""Records the model files and seeded answers of a release.

With the released code, run `python -m release.keep release/COMMIT` in tests/. A kept folder is
never written again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from labelsure import OnlineController, save
from release import cases

SIZES = {"rows": 240, "new": 24, "monday": 60, "tuesday": 60, "changed": 120}
WORDS = np.array(["purrs", "barks", "moos"])
FILLERS = ["and", "sits", "eats", "runs", "sleeps", "here", "there", "often", "today", "alone"]


def table(n_rows, rng):
    """Scores, features and text that all tell of the labels. A patient has two rows."""
    X, colour = rng.normal(size=(n_rows, 2)).round(2), rng.integers(3, size=n_rows)
    P = expit(X @ [[4, -3, 0], [1, 3, -4]] + 2 * np.eye(3)[colour] - 3)
    Y = rng.random(P.shape) < P
    said = Y ^ (rng.random(P.shape) < 0.1)
    rows = pd.DataFrame(P.round(4), columns=[f"p_{label}" for label in cases.LABELS])
    rows[["x", "y"]], rows["colour"] = X, np.array(["red", "tan", "grey"])[colour]
    # Equal texts would tie, and rounding could then move many ranks at once.
    rows["text"] = [" ".join([*rng.choice(FILLERS, 3), *WORDS[row]]) for row in said]
    rows["site"] = np.resize(["north", "north", "south", "south"], n_rows)
    rows["patient"] = [f"p{row // 2}" for row in range(n_rows)]
    rows[cases.LABELS] = 1 * Y
    return rows.rename(index="r{}".format).rename_axis("id")


def keep_inputs(folder):
    whole, start = table(sum(SIZES.values()), np.random.default_rng(0)), 0
    for name, size in SIZES.items():
        rows, start = whole[start : start + size], start + size
        if name == "changed":
            rows = rows.assign(p_dog=(0.9 + rows["p_dog"] / 10).round(4))
        if name not in ("rows", "new"):
            rows = rows[[*cases.COLUMNS["scores"], "patient", *cases.LABELS]]
        rows.to_csv(folder / f"{name}.csv")


def keep_from_python(folder):
    rows, new, monday = (cases.read(folder, name) for name in ("rows", "new", "monday"))
    (folder / "python").mkdir()
    for case in cases.FITTED:
        model = cases.fit(case, rows)
        if case in cases.SAVED:
            save(model, folder / "python" / f"{case}.labelsure")
        yield f"python/{case}", cases.answers(case, model, new)
    online = OnlineController(cases.fit("verdicts.scores", rows), cases.LEVEL)
    cases.online_steps(online, monday)
    online.answer(monday[cases.COLUMNS["scores"]][:5])  # These still wait for their labels.
    save(online, folder / "online.labelsure")
    yield "online", cases.online_steps(online, new)


def keep_from_commands(folder):
    (folder / "command").mkdir()
    for case in cases.COMMANDS:
        cases.fit_by_command(case, folder, model := folder / "command" / f"{case}.labelsure")
        yield f"command/{case}", cases.predict_by_command(case, folder, model)
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch) / "monitor.labelsure"
        cases.monitor_by_command(folder, state, "rows", "--start")
        cases.monitor_by_command(folder, state, "monday")
        shutil.copy(state, folder)
        nights = "monday", "tuesday", "changed"
        yield "monitor", {night: cases.monitor_by_command(folder, state, night) for night in nights}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    keep_inputs(folder)
    records = [*keep_from_python(folder), *keep_from_commands(folder)]
    lines = [f"{json.dumps(name)}: {json.dumps(record)}" for name, record in records]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
