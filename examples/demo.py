"""From a model's scores to a policy, a page to sign and a file to ship. Run make_files.py first."""

from pathlib import Path

import pandas as pd

import labelsure

scores, test, new = (
    pd.read_csv(f"{name}.csv", index_col="id") for name in ["scores", "test", "new"]
)
truth = pd.read_csv("truth.csv", index_col="id")[scores.columns]

print("1. Certify: require a precision and a recall of 95%.")
policy = labelsure.certify(scores, truth.loc[scores.index], precision=0.95, recall=0.95)
print(policy)

print("\n2. Audit: check the promise on other tickets.")
report = labelsure.audit(policy, test, truth.loc[test.index], row_name="tickets")
print(*str(report).splitlines()[:3], sep="\n")
report.to_html("report.html")

print("\n3. Serve: a person reviews the tickets that are not selected.")
labelsure.save(policy, "policy.labelsure")
print(labelsure.load("policy.labelsure").predict(new).round(2))

print(f"\nThe page to sign is {Path('report.html').resolve()}")
print(f"The file to ship is {Path('policy.labelsure').resolve()}")
