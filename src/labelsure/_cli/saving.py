"""The commands that write a model: `certify`, `fit`, `calibrate` and `export`."""

import json
from argparse import Namespace
from typing import Any

import attrs
import numpy as np

from labelsure._certify.policy import Policy, model_in, served
from labelsure._cli.later import labelled
from labelsure._cli.models import Held, fitted, significance, unfitted, with_requirements
from labelsure._cli.outputs import is_same_file
from labelsure._cli.reading import read_hierarchy, training_data
from labelsure._cli.writing import digest
from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.calibrating import refuse_policy_answers
from labelsure._estimators.schema import ARRAY, FILE
from labelsure._io.archive import save, write_model
from labelsure._runtime.progress import showing
from labelsure.datasets import Dataset


def certify(arguments: Namespace) -> None:
    vars(arguments).update(probabilities=True, classifier=None, label_space=None)
    read_hierarchy(arguments)
    _fit(arguments, model := with_requirements(arguments), verified=arguments.verified)
    save(policy := Policy(model, spot_check=arguments.spot_check or 0), arguments.output)
    facts = {"model": arguments.output, "labels": model.label_names_, "policy": str(policy)}
    print(json.dumps(facts) if arguments.json else f"Saved {arguments.output}.\n{policy}")


def _fit(arguments: Namespace, model: CalibratedEstimator, **options: bool) -> Dataset:
    with showing(f"reading {arguments.data}") as status:
        data, keys, facts = training_data(arguments, model)
        status.text = f"fitting {data.Y.shape[0]:,} rows"
        model.fit(data.X, data.Y, label_names=data.label_names, **keys, **options)
    form, columns = FILE if hasattr(data.X, "columns") else ARRAY, tuple(data.feature_names)
    model.schema_ = attrs.evolve(model.schema_, form=form, columns=columns, **facts)
    model.feature_names_in_ = np.array(columns, dtype=object)
    return data


def fit(arguments: Namespace) -> None:
    read_hierarchy(arguments)
    n_rows = (data := _fit(arguments, model := unfitted(arguments, arguments.measure))).Y.shape[0]
    with showing(f"writing {arguments.output}"):
        save(held := _with_level(arguments, model), arguments.output)
    calibration = model.calibration_
    n_trained = n_rows - calibration.n_given if model.seen_.learnt else 0
    n_trained = n_rows if calibration.is_approximate else n_trained
    said = {"kind": arguments.kind, "rows": n_rows, "labels": data.label_names}
    said |= {"features": data.feature_names, "training_rows": n_trained}
    text = (
        f": {arguments.kind} for {len(data.label_names)} labels, from {n_rows:,} rows of "
        f"{len(data.feature_names)} columns.\n"
    )
    text += f"Trained on {n_trained:,} rows. " if n_trained else ""
    _announce(arguments, held, said, text)


def calibrate(arguments: Namespace) -> None:
    is_in_place = is_same_file(arguments.model, arguments.output)
    digest_at_start = digest(arguments.model)

    def require_unchanged() -> None:
        if is_in_place and digest(arguments.output) != digest_at_start:
            raise ValueError(
                f"{arguments.output} was changed while this command ran, so it is left as it is. "
                "Run the command again to renew what the file holds."
            )

    held, model = fitted(arguments)
    with showing(f"calibrating on {arguments.data}"):
        X, Y, keys, *_ = labelled(arguments, model)
        in_service = served(held) if isinstance(held, Policy) else None
        model.calibrate(
            X, Y, fair_sample=arguments.fair_sample, verified=arguments.verified, **keys
        )
        if in_service and not arguments.verified:
            refuse_policy_answers(in_service, X, Y, **keys)
        held = _with_level(arguments, held, is_renewed=True)
        write_model(held, arguments.output, require_unchanged)
    _announce(arguments, held, {"rows": Y.shape[0]}, ". ")


def export(arguments: Namespace) -> None:
    held, model = fitted(arguments)
    if isinstance(held, Policy):
        served(held, significance(arguments, model))  # It refuses another level.
        if arguments.review not in (None, held.review):
            raise ValueError("This policy has its own level, so leave --review out.")
    if not isinstance(held := _with_level(arguments, held), Policy):
        raise ValueError(
            f"{arguments.model} is not a policy, so it has no level. Give one with --significance, "
            "or for selection with --review."
        )
    held.to_onnx(arguments.output)
    text = f"Saved {arguments.output}.{promise_of(held)}"
    print(json.dumps({"graph": arguments.output}) if arguments.json else text)


def _announce(arguments: Namespace, held: Held, facts: dict[str, object], text: str) -> None:
    calibration = model_in(held).calibration_
    facts = {"model": arguments.output, **facts, "calibration_rows": calibration.n_used}
    text += f"Calibrated on {calibration.describe_rows()}.{promise_of(held)}"
    print(json.dumps(facts) if arguments.json else f"Saved {arguments.output}{text}")


def promise_of(held: Held) -> str:
    """For a policy, a line that says what it promises."""
    return f"\nIt is a policy. {held}" if isinstance(held, Policy) else ""


def _with_level(arguments: Namespace, held: Held, is_renewed: bool = False) -> Held:
    """A policy, if any flag asks for one. What they leave open stays as it was."""
    model, level = model_in(held), significance(arguments, model_in(held))
    changes: dict[str, Any] = {"spot_check": arguments.spot_check} if arguments.spot_check else {}
    if level is not None or arguments.review:
        changes |= {"significance": level, "review": arguments.review}
    if isinstance(held, Policy) and (changes or is_renewed):
        return attrs.evolve(held, **changes)
    return Policy(model, **changes) if changes else held
