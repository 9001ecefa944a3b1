"""Keeps corrections from adding jitter."""

from mpxjax.energy.landmarks import DEG2_PER_RAD2, joint_places, turns
from mpxjax.energy.problem import Copy, Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values


def _copy_joints_cm(copy: Copy, _: None) -> Values:
    return vectors.origins(copy.pose.joints)


@term(joint_places, turns, prepare=_copy_joints_cm)
def steadiness(
    problem: Problem, copy_cm: Values, joints_cm: Values, turns_rad: Values
) -> Residuals:
    """Acceleration that the copy lacks: of the joints in cm², plus 0.4 × that of δ in deg²."""
    yield Residual(joints_cm - copy_cm, order=2)
    yield Residual(turns_rad, 0.4 * DEG2_PER_RAD2, order=2)
