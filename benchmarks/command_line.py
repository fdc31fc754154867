"""Time and memory of `labelsure predict` as the file grows, and the size of a model file."""

import subprocess
import sys
import tempfile
from pathlib import Path

from labelsure import VerdictClassifier, save
from protocol import best_time, calibrated, load, print_table, split

MEASURED_MAIN = """
import sys, protocol
from labelsure._cli.main import main
assert main(sys.argv[1:]) == 0
print(protocol.peak_mebibytes())
"""


def write_rows(path, P, names, n_rows):
    lines = [",".join(f"{p:.6g}" for p in row) for row in P]
    with open(path, "w") as file:
        print("id", *names, sep=",", file=file)
        file.writelines(f"row-{row},{lines[row % len(lines)]}\n" for row in range(n_rows))


def predict(*arguments):
    command = [sys.executable, "-c", MEASURED_MAIN, "predict", *arguments, "-o", "/dev/null"]
    peaks = []
    seconds = best_time(
        lambda: peaks.append(int(subprocess.check_output(command, cwd=Path(__file__).parent))), 1
    )
    return seconds, peaks[0]


def workloads(folder):
    data = load("tmc2007-500")
    P, Y = data["P"], data["Y"]
    train, calibration, test = split(len(Y), 0)
    regions = calibrated(None, P, Y, train, calibration)
    verdicts = VerdictClassifier("precomputed", calibration_size=0).fit(P[train], Y[train])
    save(regions, folder / "regions")
    save(verdicts.calibrate(P[calibration], Y[calibration]), folder / "verdicts")
    files = [folder / f"{n_rows}.csv" for n_rows in (10, 10**5, 10**6)]
    for path in files:
        write_rows(path, P[test], regions.label_names_, int(path.stem))
    for title, model, *options in [
        ("regions", "regions"),
        ("`--best 3`", "regions", "--best", "3"),
        ("verdicts", "verdicts"),
    ]:
        _, (short, _), (long, peak) = (predict(folder / model, path, *options) for path in files)
        yield title, f"{short:.1f} s", f"{long:.0f} s", f"{long / short:.1f}", f"{peak} MiB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        yeast, path = load("yeast"), Path(name) / "yeast"
        save(calibrated(None, yeast["P"], yeast["Y"], *split(len(yeast["Y"]), 0)[:2]), path)
        print(f"A model file for yeast: {path.stat().st_size / 1000:.0f} KB")
        header = ["output", "100,000 rows", "1,000,000 rows", "ratio", "peak memory"]
        print_table(header, workloads(Path(name)))
