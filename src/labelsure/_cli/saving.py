"""The commands that write a model: `certify`, `fit`, `calibrate` and `export`."""

import json
from argparse import Namespace
from typing import Any

import attrs
import numpy as np

import labelsure
from labelsure import Policy, save
from labelsure._certify.policy import model_in_service
from labelsure._cli.later_rows import labelled
from labelsure._cli.levels import asked_level
from labelsure._cli.models import ModelOrPolicy, certify_parameters, fitted, unfitted
from labelsure._cli.outputs import is_same_file
from labelsure._cli.training_rows import read_hierarchy, training_data
from labelsure._cli.writing import digest
from labelsure._data.embeddings import parted
from labelsure._data.schema import ARRAY, FILE
from labelsure._estimators.base import CalibratedEstimator
from labelsure._io.archive import write_model
from labelsure._runtime.progress import showing
from labelsure.datasets import Dataset


def certify(arguments: Namespace) -> None:
    read_hierarchy(arguments)
    parameters = certify_parameters(arguments)
    with showing(f"reading {arguments.data}"):
        data, keys, file_facts = training_data(arguments)

    policy = labelsure.certify(
        data.X,
        data.Y,
        label_names=data.label_names,
        spot_check=arguments.spot_check or 0,
        verified=arguments.verified,
        **keys,
        **parameters,
    )
    _remember_the_file(policy.model, data, file_facts)
    save(policy, arguments.output)

    if arguments.json:
        labels = policy.model.label_names_
        print(json.dumps({"model": arguments.output, "labels": labels, "policy": str(policy)}))
    else:
        print(f"Saved {arguments.output}.\n{policy}")


def fit(arguments: Namespace) -> None:
    read_hierarchy(arguments)
    model = unfitted(arguments, arguments.measure)
    with showing(f"reading {arguments.data}") as status:
        data, keys, file_facts = training_data(arguments, model)
        n_rows = data.Y.shape[0]
        status.text = f"fitting {n_rows:,} rows"
        model.fit(data.X, data.Y, label_names=data.label_names, verified=arguments.verified, **keys)
    _remember_the_file(model, data, file_facts)

    with showing(f"writing {arguments.output}"):
        result = _policy_if_asked(arguments, model)
        save(result, arguments.output)

    n_training_rows = _count_training_rows(model, n_rows)
    if arguments.json:
        summary = {
            "model": arguments.output,
            "kind": arguments.kind,
            "rows": n_rows,
            "labels": data.label_names,
            "features": data.feature_names,
            "training_rows": n_training_rows,
            "calibration_rows": model.calibration_.n_used,
        }
        print(json.dumps(summary))
        return
    print(
        f"Saved {arguments.output}: {arguments.kind} for {len(data.label_names)} labels, from "
        f"{n_rows:,} rows of {len(data.feature_names)} columns."
    )
    if n_training_rows:
        print(f"Trained on {n_training_rows:,} rows.", end=" ")
    print(f"Calibrated on {model.calibration_.describe_rows()}.{promise_of(result)}")


def _remember_the_file(
    model: CalibratedEstimator, data: Dataset, file_facts: dict[str, Any]
) -> None:
    """Note how the first file was read, so that later files are read in the same way."""
    form = FILE if hasattr(parted(data.X).scores, "columns") else ARRAY
    columns = tuple(data.feature_names)
    model.schema_ = attrs.evolve(model.schema_, form=form, columns=columns, **file_facts)
    model.feature_names_in_ = np.array(columns, dtype=object)


def _count_training_rows(model: CalibratedEstimator, n_rows: int) -> int:
    if model.calibration_.is_approximate:  # Out of fold, every row does both jobs.
        return n_rows
    if not model.seen_.learnt:
        return 0
    assert model.calibration_.n_given is not None  # Only models from old files lack it.
    return n_rows - model.calibration_.n_given


def calibrate(arguments: Namespace) -> None:
    is_in_place = is_same_file(arguments.model, arguments.output)
    digest_at_start = digest(arguments.model)

    def require_unchanged() -> None:
        if is_in_place and digest(arguments.output) != digest_at_start:
            raise ValueError(
                f"{arguments.output} was changed while this command ran, so it is left as it is. "
                "Run the command again to renew what the file holds."
            )

    content, model = fitted(arguments)
    with showing(f"calibrating on {arguments.data}"):
        rows = labelled(arguments, model)
        options = {"fair_sample": arguments.fair_sample, "verified": arguments.verified}
        renewed: ModelOrPolicy
        if isinstance(content, Policy):
            content.set_params(**_policy_settings(arguments, model))
            renewed = content.calibrate(rows.X, rows.Y, **rows.keys, **options)
            calibration = content.model.calibration_
        else:
            model.calibrate(rows.X, rows.Y, **rows.keys, **options)
            renewed = _policy_if_asked(arguments, model)
            calibration = model.calibration_
        write_model(renewed, arguments.output, require_unchanged)

    if arguments.json:
        summary = {
            "model": arguments.output,
            "rows": rows.Y.shape[0],
            "calibration_rows": calibration.n_used,
        }
        print(json.dumps(summary))
    else:
        print(f"Saved {arguments.output}.", end=" ")
        print(f"Calibrated on {calibration.describe_rows()}.{promise_of(renewed)}")


def export(arguments: Namespace) -> None:
    content, model = fitted(arguments)
    if isinstance(content, Policy):
        model_in_service(content, asked_level(arguments, model))  # It refuses another level.
        if arguments.review not in (None, content.review):
            raise ValueError("This policy has its own level, so leave --review out.")
        content.set_params(**_policy_settings(arguments, model))
    else:
        content = _policy_if_asked(arguments, model)
    if not isinstance(content, Policy):
        raise ValueError(
            f"{arguments.model} is not a policy, so it has no level. Give one with --significance, "
            "or for selection with --review."
        )

    content.to_onnx(arguments.output)
    if arguments.json:
        print(json.dumps({"graph": arguments.output}))
    else:
        print(f"Saved {arguments.output}.{promise_of(content)}")


def promise_of(content: ModelOrPolicy) -> str:
    """For a policy, a line that says what it promises."""
    if isinstance(content, Policy):
        return f"\nIt is a policy. {content}"
    return ""


def _policy_if_asked(arguments: Namespace, model: CalibratedEstimator) -> ModelOrPolicy:
    settings = _policy_settings(arguments, model)
    if settings:
        return Policy(model, **settings)
    return model


def _policy_settings(arguments: Namespace, model: CalibratedEstimator) -> dict[str, Any]:
    """The parameters of `Policy` that the flags give."""
    settings = {}
    if arguments.spot_check:
        settings["spot_check"] = arguments.spot_check
    level = asked_level(arguments, model)
    if level is not None or arguments.review:  # Either one takes the place of the other.
        settings["significance"] = level
        settings["review"] = arguments.review
    return settings
