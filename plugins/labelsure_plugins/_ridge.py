"""Minimising a smooth loss with a ridge penalty."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from labelsure.typing import Floats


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
