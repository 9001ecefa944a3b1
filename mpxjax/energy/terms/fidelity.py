"""The published term that keeps the copy's pose."""

import numpy as np

from mpxjax.energy.landmarks import root_offset, turns
from mpxjax.energy.problem import Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values


@term(turns, root_offset)
def fidelity(problem: Problem, _: None, turns_rad: Values, offset_cm: Values) -> Residuals:
    """Departure from the copy: ‖δ‖² in rad², plus 0.01 ‖ρ‖² in cm² with the vertical × 0.3."""
    yield Residual(turns_rad)
    yield Residual(offset_cm, 0.01 * np.array([[1.0], [1.0], [0.3]]))
