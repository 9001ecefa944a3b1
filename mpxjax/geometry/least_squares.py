"""Small least-squares problems on the host. SciPy's solver takes a second to import."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Unknowns = Float[np.ndarray, "unknown"]

_MOST_STEPS, _MOST_HALVINGS, _NUDGE = 50, 20, 1e-7


def least_squares(
    residuals: Callable[[Unknowns], Float[np.ndarray, "residual"]], count: int
) -> Unknowns:
    """Gauss-Newton from zero, until a step gains under 0.01%. One that loses is halved."""
    unknowns = np.zeros(count)
    misfit = residuals(unknowns)
    for _ in range(_MOST_STEPS):
        slopes = [
            (residuals(unknowns + nudge) - misfit) / _NUDGE for nudge in _NUDGE * np.eye(count)
        ]
        step, cost = np.linalg.lstsq(np.transpose(slopes), -misfit)[0], misfit @ misfit
        for _ in range(_MOST_HALVINGS):
            misfit = residuals(unknowns + step)
            if misfit @ misfit < cost:
                unknowns = unknowns + step
                break
            step /= 2
        if not misfit @ misfit < 0.9999 * cost:
            break
    return unknowns
