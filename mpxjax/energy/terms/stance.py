"""The published term that keeps a planted foot on the floor."""

from mpxjax.energy.extremes import greatest_of_groups
from mpxjax.energy.landmarks import sole_corners
from mpxjax.energy.problem import Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values


@term(sole_corners)
def stance(problem: Problem, _: None, corners_cm: Values) -> Residuals:
    """Height of a planted foot's lowest corner, in cm²."""
    yield Residual(greatest_of_groups(-corners_cm[:, :, 2], 1), problem.planted[:, None])
