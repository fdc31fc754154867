"""Finish a small backlog through sheets: `backlog.py PROGRAM JOB`, beside the example files."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

import labelsure

N_ROWS = 3000
# The targets are a little higher, so a table this poor is a fault and not bad luck.
LEAST_SHARE = 0.93

program, job = sys.argv[1:]
scores = pd.read_csv("backlog.csv", index_col="id")[:N_ROWS]
scores.to_csv("small.csv")
people = pd.read_csv("people.csv", index_col="id").loc[scores.index].astype(bool)
answers = people.apply(lambda row: "|".join(people.columns[row]), axis=1)


def backlog(*arguments):
    subprocess.run([program, "backlog", *arguments], check=True)


backlog("start", "small.csv", "--precision", "0.95", "--recall", "0.95", "-o", job)
sheet_path = Path("sheet.csv")
while True:
    sheet_path.unlink(missing_ok=True)
    backlog("next", job, "--rows", "1000", "-o", sheet_path)
    if not sheet_path.exists():
        break
    sheet = pd.read_csv(sheet_path, index_col="id")
    sheet.assign(tags=answers, checked="x").to_csv(sheet_path)
    backlog("record", job, sheet_path)
backlog("result", job, "-o", "finished.csv")

table = pd.read_csv("finished.csv", index_col="id")
applied = table[people.columns].astype(bool)
n_right = (applied & people).to_numpy().sum()
assert n_right >= LEAST_SHARE * applied.to_numpy().sum()
assert n_right >= LEAST_SHARE * people.to_numpy().sum()
assert set(table["source"]) == {"person", "model"}
assert "</html>" in labelsure.load(job).to_html()
