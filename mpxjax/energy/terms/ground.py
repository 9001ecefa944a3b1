"""The published term that keeps the soles above the floor."""

from mpxjax.energy.landmarks import sole_corners
from mpxjax.energy.problem import Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values


@term(sole_corners)
def ground(problem: Problem, _: None, corners_cm: Values) -> Residuals:
    """Sole corners below the floor, in cm²."""
    yield Residual(-corners_cm[:, :, 2], one_sided=True)
