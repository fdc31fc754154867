"""Minimising a smooth loss with a ridge penalty."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

from labelsure.typing import Floats
from labelsure_plugins._shapes import Reals

# Products of smaller odds would be subnormal in single precision, and very slow.
_LARGEST_LOGIT = 40
# The search stops once a step lowers the objective by less than this share.
_RELATIVE_TOLERANCE = 1e-6


def minimise(
    loss: Callable[[Floats], tuple[float, Floats]],
    ridge: Floats,
    curvature: Floats | float,
    start: Floats,
    iterations: int,
) -> Floats:
    """The theta that minimises loss(theta) + sum(ridge * theta**2) / 2, by L-BFGS.

    `loss` gives its value and gradient, and `curvature` is roughly its second derivative in each
    parameter. Rare and common labels differ in that by orders of magnitude, which would stall
    L-BFGS. So the search runs in units in which each second derivative is about 1.
    """
    unit = 1 / np.sqrt(curvature + ridge)

    def objective(scaled_theta: Floats) -> tuple[float, Floats]:
        theta = scaled_theta * unit
        value, gradient = loss(theta)
        penalty = float(ridge @ theta**2) / 2
        scaled_gradient = (gradient + ridge * theta) * unit
        return value + penalty, scaled_gradient

    result = optimize.minimize(
        objective,
        start / unit,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": iterations, "ftol": _RELATIVE_TOLERANCE},
    )
    return np.asarray(result.x * unit)


def log_loss(logits: Reals, Y: Reals, known: Reals | None = None) -> tuple[float, Reals]:
    """The sum of log(1 + exp(z)) - y z over the known cells, and its derivative in each logit z.

    The arrays have one shape. To save memory traffic, `logits` is overwritten and buffers are
    reused. Single precision stays single.
    """
    np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT, out=logits)
    odds = np.exp(logits)
    normalisers = odds + 1

    residuals = np.divide(odds, normalisers, out=odds)
    residuals -= Y

    losses = np.log(normalisers, out=normalisers)
    losses -= np.multiply(logits, Y, out=logits)

    if known is not None:
        losses *= known
        residuals *= known
    return float(losses.sum()), residuals


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread.

    NumPy and SciPy each bring a pool of threads. When calls alternate, the two spin against each
    other, and a fit on a busy machine takes tens of times longer.
    """
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the pools scans every loaded library, so it is done once."""
    return ThreadpoolController()
