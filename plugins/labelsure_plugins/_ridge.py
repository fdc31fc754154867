"""Minimising a smooth loss with a ridge penalty."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

from labelsure.typing import Floats
from labelsure_plugins._shapes import Reals

_LARGEST_LOGIT = 40  # Products of smaller odds would be subnormal, and very slow.
_controller = cache(ThreadpoolController)


def minimise(
    loss: Callable[[Floats], tuple[float, Floats]],
    ridge: Floats,
    curvature: Floats | float,
    start: Floats,
    iterations: int,
) -> Floats:
    """`loss` gives its value and gradient. `curvature` roughly gives its second derivatives:
    rare and common labels differ in those by orders of magnitude, which would stall L-BFGS.
    """
    unit = 1 / np.sqrt(curvature + ridge)

    def scaled(steps: Floats) -> tuple[float, Floats]:
        theta = steps * unit
        value, gradient = loss(theta)
        return value + float(ridge @ theta**2) / 2, (gradient + ridge * theta) * unit

    options = {"maxiter": iterations, "ftol": 1e-6}
    result = optimize.minimize(scaled, start / unit, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(result.x * unit)


def log_loss(logits: Reals, Y: Reals, known: Reals | None = None) -> tuple[float, Reals]:
    """Its sum, and its derivative in each logit. It works in place, and in single precision too."""
    np.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT, out=logits)
    odds = np.exp(logits)
    totals = odds + 1
    odds /= totals
    odds -= Y
    logits *= Y
    losses = np.subtract(np.log(totals, out=totals), logits, out=totals)
    if known is not None:
        losses *= known
        odds *= known
    return float(losses.sum()), odds


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy and SciPy each bring a pool. When calls alternate, the two spin against each other,
    and a fit on a busy machine takes tens of times longer.
    """
    return _controller().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]
