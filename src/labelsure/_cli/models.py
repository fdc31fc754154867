"""From flags to an unfitted model, and from a file to a fitted one."""

import copy
from argparse import Namespace

from labelsure._estimators.base import CalibratedEstimator
from labelsure._estimators.calibrating import NOT_NESTED
from labelsure._policy.policy import Policy, model_in
from labelsure._registry.components import make_component
from labelsure._registry.kinds import KINDS, TEXT_CLASSIFIER
from labelsure._storage.archive import load
from labelsure._storage.schema import estimators
from labelsure._tables.shapes import Component
from labelsure._training.training import is_precomputed
from labelsure.datasets import Dataset

_PARAMETERS = (
    "label_space", "recalibrator", "guarantee", "tolerance", "risk", "per_label", "empty_only",
    "confidence", "calibration_size", "missing_labels", "search_budget", "difficulty_bands",
)  # fmt: skip


def unfitted(arguments: Namespace, measure: str | None) -> CalibratedEstimator:
    model: CalibratedEstimator = estimators()[arguments.kind](random_state=arguments.seed)
    accepted = model.get_params(deep=False)
    given = {name: getattr(arguments, name, None) for name in _PARAMETERS} | {"measure": measure}
    given |= {f"risk__{name}": value for name, value in arguments.risk_option or ()}
    if arguments.difficulty_bands or arguments.no_cross_strata:
        if "cross_strata" not in accepted:
            raise ValueError(
                "--difficulty-bands and --no-cross-strata are for regions, verdicts and risk. "
                + NOT_NESTED
            )
        model.set_params(cross_strata=not arguments.no_cross_strata)
    for name, value in given.items():
        if value is not None and value is not False:
            if name.partition("__")[0] not in accepted:
                flag = "risk-option" if "__" in name else name.replace("_", "-")
                raise ValueError(f"--{flag} does not apply to --kind {arguments.kind}.")
            model.set_params(**{name: None if (name, value) == ("confidence", "none") else value})
    if getattr(arguments, "review", None) and (
        arguments.significance or "empty_only" not in accepted
    ):
        raise ValueError("--review is for --kind selective, in place of --significance.")
    if "measure" in accepted:
        make_component("measure", model.measure)
    return model.set_params(n_jobs=arguments.jobs) if "n_jobs" in accepted else model


def suit_to_data(
    model: CalibratedEstimator, estimator: Component, data: Dataset, measure: str | None
) -> None:
    model.estimator = estimator
    is_forest = not hasattr(data.X, "columns") and not is_precomputed(estimator)
    if hasattr(model, "aggregator") and not is_forest:  # The members' own defaults need one.
        model.measure = measure or KINDS["measure"].default
        model.estimator = estimator or TEXT_CLASSIFIER


def fitted(arguments: Namespace) -> tuple[CalibratedEstimator | Policy, CalibratedEstimator]:
    """What the file holds, and the model in that."""
    model = model_in(held := load(arguments.model))
    if type(model) not in estimators().values():
        raise ValueError(f"{arguments.model} holds a {type(model).__name__}, and not a model.")
    if getattr(arguments, "missing_labels", None):
        model.set_params(missing_labels=arguments.missing_labels)
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=getattr(arguments, "jobs", None))
    return held, model


def holding(
    held: CalibratedEstimator | Policy, model: CalibratedEstimator
) -> CalibratedEstimator | Policy:
    """The same, around a model that a file's new labels may have widened."""
    if not isinstance(held, Policy):
        return model
    held = copy.copy(held)  # A new policy would settle its terms anew.
    held.model = model
    return held


def require_strata(arguments: Namespace, model: CalibratedEstimator, may_add: bool = False) -> None:
    if not hasattr(model, "calibration_"):
        return
    arguments.strata = arguments.strata or list(model.schema_.strata)
    if model.calibration_.is_stratified and not arguments.strata:
        raise ValueError("The model was calibrated within strata: name their column with --strata.")
    if arguments.strata and not model.calibration_.is_stratified and not may_add:
        raise ValueError("The model was calibrated without strata, so leave --strata out.")
