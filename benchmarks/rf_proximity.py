"""What rf-proximity costs: time against training its forest, and memory on a large set."""

from labelsure import Evidence, RakelClassifier
from labelsure_plugins import PowersetForest, RfProximity
from protocol import best_time, load, peak_mebibytes, print_table


def time_against_training(title, X, Y):
    forest = PowersetForest(random_state=0)
    training = best_time(lambda: forest.fit(X, Y), 2)
    evidence = Evidence(forest.predict_proba(X), X, classifier=forest)
    scoring = best_time(lambda: RfProximity().fit(evidence, Y).score(evidence, Y), 2)
    return title, f"{training:.2f} s", f"{scoring:.2f} s", f"{scoring / training:.2f}"


def one_member(title, X, Y):
    model = RakelClassifier(aggregator="rakel-average", calibration_size=0, random_state=0)
    seconds = best_time(lambda: model.fit(X, Y).predict(X), 1)
    return title, f"{seconds:.0f} s", f"{peak_mebibytes()} MiB"


if __name__ == "__main__":
    data = load("tmc2007-500")
    X, Y = data["X"], data["Y"]
    by_frequency = Y.sum(axis=0).argsort()
    pairs = {"two commonest labels": by_frequency[-2:], "two rarest labels": by_frequency[:2]}
    print_table(
        ["one member on all of tmc2007-500", "fit and predict", "peak memory so far"],
        (one_member(title, X, Y[:, pair]) for title, pair in pairs.items()),
    )
    data = load("yeast")
    labels = {"one member": data["Y"][:, :2], "all 14 labels": data["Y"]}
    print_table(
        ["all rows of yeast", "training", "scoring", "ratio"],
        (time_against_training(title, data["X"], Y) for title, Y in labels.items()),
    )
