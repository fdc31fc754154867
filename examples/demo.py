"""Both jobs on made-up tickets: finish a backlog, and certify a policy. Run make_files.py first."""

from pathlib import Path

import pandas as pd

import labelsure


def read(name):
    return pd.read_csv(f"{name}.csv", index_col="id")


print("WITH NO LABELS YET: FINISH A BACKLOG")
print("\nRequire a precision and a recall of 95%. A file stands in for the people who tag.")
people = read("people")
job = labelsure.Backlog(read("backlog"), precision=0.95, recall=0.95)
while len(rows := job.next(500)):
    job.record(people.loc[rows.index])
    print(job)
table = job.result()
table.to_csv("finished.csv")
print(table.head(3))

print("\nWITH LABELLED ROWS: CERTIFY A POLICY")
scores, test, new = read("scores"), read("test"), read("new")
truth = read("truth")[scores.columns]

print("\n1. Certify: require a precision and a recall of 95%.")
policy = labelsure.certify(scores, truth.loc[scores.index], precision=0.95, recall=0.95)
print(policy)

print("\n2. Audit: check the promise on other tickets.")
report = labelsure.audit(policy, test, truth.loc[test.index], row_name="tickets")
print(*str(report).splitlines()[:3], sep="\n")
report.to_html("report.html")

print("\n3. Serve: a person reviews the tickets that are not selected.")
labelsure.save(policy, "policy.labelsure")
print(labelsure.load("policy.labelsure").predict(new).round(2))

print(f"\nThe backlog's finished table is {Path('finished.csv').resolve()}")
print(f"The policy's page to sign is {Path('report.html').resolve()}")
print(f"The policy to ship is {Path('policy.labelsure').resolve()}")
