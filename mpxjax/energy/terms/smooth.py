"""The published term against acceleration."""

from mpxjax.energy.landmarks import DEG2_PER_RAD2, joint_places, turns
from mpxjax.energy.problem import Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values


@term(joint_places, turns)
def smooth(problem: Problem, _: None, joints_cm: Values, turns_rad: Values) -> Residuals:
    """Second differences: of the joints in cm², plus 0.4 × those of δ in deg²."""
    yield Residual(joints_cm, order=2)
    yield Residual(turns_rad, 0.4 * DEG2_PER_RAD2, order=2)
