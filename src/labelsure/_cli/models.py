"""The model that the flags ask for: a new one, or one from a file."""

from argparse import Namespace
from typing import Any, NamedTuple, TypeAlias

from labelsure import Policy, load, make_component
from labelsure._certify.policy import estimator_of
from labelsure._cli.argument_types import LabelTarget
from labelsure._estimators.base import CalibratedEstimator, calibrated
from labelsure._estimators.calibrating import NOT_NESTED
from labelsure._io.file_format import estimators
from labelsure._plugins.kinds import LABEL_MEASURES
from labelsure._runtime.options import option

ModelOrPolicy: TypeAlias = CalibratedEstimator | Policy

# Each of these flags is named after the parameter that it sets.
_ESTIMATOR_FLAGS = (
    "label_space", "recalibrator", "guarantee", "tolerance", "risk", "per_label", "empty_only",
    "confidence", "calibration_size", "missing_labels", "search_budget", "difficulty_bands",
)  # fmt: skip
_REQUIREMENT_FLAGS = (*LABEL_MEASURES, "accuracy", "review")
_CERTIFY_SETTING_FLAGS = ("tolerance", "unit", "confidence", "label_space", "missing_labels")
_LEVEL_FLAGS = ("significance", "false_alarms", "levels", "review")


class ModelFile(NamedTuple):
    """What a model file holds, and the estimator in that. They are one unless it is a policy."""

    content: ModelOrPolicy
    model: CalibratedEstimator


def unfitted(arguments: Namespace, measure: str | None) -> CalibratedEstimator:
    """An estimator of the `--kind`. A flag that does not apply to that kind is refused."""
    model: CalibratedEstimator = estimators()[arguments.kind](random_state=arguments.seed)
    accepted = model.get_params(deep=False)

    if arguments.difficulty_bands or arguments.no_cross_strata:
        if "cross_strata" not in accepted:
            raise ValueError(
                "--difficulty-bands and --no-cross-strata are for regions, verdicts and risk. "
                + NOT_NESTED
            )
        model.set_params(cross_strata=not arguments.no_cross_strata)

    for name, value in _given_parameters(arguments, measure).items():
        if name not in accepted:
            raise ValueError(f"{option(name)} does not apply to --kind {arguments.kind}.")
        model.set_params(**{name: value})

    for name, value in arguments.risk_option:
        if "risk" not in accepted:
            raise ValueError(f"--risk-option does not apply to --kind {arguments.kind}.")
        model.set_params(**{f"risk__{name}": value})

    is_selective = "empty_only" in accepted
    if getattr(arguments, "review", None) and (arguments.significance or not is_selective):
        raise ValueError("--review is for --kind selective, in place of --significance.")
    if "measure" in accepted:
        make_component("measure", model.measure)  # A wrong name is refused before the data is read.
    if "n_jobs" in accepted:
        model.set_params(n_jobs=arguments.jobs)
    return model


def _given_parameters(arguments: Namespace, measure: str | None) -> dict[str, object]:
    parameters: dict[str, object] = {}
    for name in _ESTIMATOR_FLAGS:
        value = getattr(arguments, name, None)
        if value is not None and value is not False:
            parameters[name] = value
    if arguments.confidence == "none":
        parameters["confidence"] = None
    if measure is not None:
        parameters["measure"] = measure
    return parameters


def certify_parameters(arguments: Namespace) -> dict[str, Any]:
    """The requirements and settings, as `labelsure.certify` takes them."""
    parameters = {
        name: getattr(arguments, name) for name in _REQUIREMENT_FLAGS if name in arguments
    }
    for name in "label_recall", "label_precision":
        parameters[name] = _label_targets(getattr(arguments, name), option(name))
    parameters["max_loss"] = dict(arguments.max_loss) or None
    if len(dict(arguments.max_loss)) < len(arguments.max_loss):
        raise ValueError("--max-loss takes each loss once.")
    # `certify` would refuse this too, but only once the files have been read.
    if arguments.command == "certify" and all(value is None for value in parameters.values()):
        raise ValueError(
            "Say what you require: --precision, --recall, --label-precision, --label-recall, "
            "--accuracy, --max-loss or --review. labelsure explore shows what is within reach."
        )

    for component in ("recalibrator", "measure"):
        names = getattr(arguments, component)
        if names not in (None, ["auto"]):
            parameters[component] = _choices(names)
    for name in _CERTIFY_SETTING_FLAGS:
        if getattr(arguments, name):
            parameters[name] = getattr(arguments, name)
    parameters["random_state"] = arguments.seed
    return parameters


def _label_targets(given: list[LabelTarget], flag: str) -> dict[str, float] | float | None:
    if not given:
        return None
    targets = {each.label: each.target for each in given}
    is_for_all = "" in targets
    has_repeats = len(targets) < len(given)
    if has_repeats or (is_for_all and len(targets) > 1):
        raise ValueError(f"{flag} takes one number for all labels, or each label once.")
    if is_for_all:
        return targets[""]
    return targets


def _choices(names: list[str]) -> list[str | None] | str | None:
    """One component, or a list to choose from. The word "none" stands for None."""
    choices = [None if name.lower() == "none" else name for name in names]
    if len(choices) == 1:
        return choices[0]
    return choices


def fitted(arguments: Namespace) -> ModelFile:
    """Open the model file, and suit its model to the flags.

    If no flag names the strata, `arguments.strata` becomes those that the model was fitted with.
    """
    content = load(arguments.model)
    model = estimator_of(content)
    if type(model) not in estimators().values():
        raise ValueError(f"{arguments.model} holds a {type(model).__name__}, and not a model.")

    is_calibrated = hasattr(model, "calibration_")
    if is_calibrated and calibrated(model).rule.has_fixed_level:
        _refuse_other_levels(arguments)

    if getattr(arguments, "missing_labels", None):
        model.set_params(missing_labels=arguments.missing_labels)
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=getattr(arguments, "jobs", None))
    if is_calibrated and hasattr(arguments, "strata") and not arguments.strata:
        arguments.strata = list(model.schema_.strata)
    return ModelFile(content, model)


def _refuse_other_levels(arguments: Namespace) -> None:
    """A certified model answers only at its own requirements."""
    requests = [option(name) for name in _LEVEL_FLAGS if getattr(arguments, name, None)]
    if arguments.command == "tradeoff":
        requests.append("tradeoff")
    if requests:
        raise ValueError(
            f"{arguments.model} was certified for its own requirements, so {requests[0]} does not "
            "apply. For others, run labelsure certify again."
        )
