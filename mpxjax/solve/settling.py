"""Takes out, frame by frame, the slip and hover that a smooth correction cannot follow.

A spline with a knot every 0.1 s leaves the capture's own tremor in a planted foot. That is a few
millimetres, so one linear solve for each leg and frame removes it.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mpxjax.body.anatomy import ANKLES, HIPS, KNEES
from mpxjax.energy import footwork, surface
from mpxjax.energy.posing import Pose, corrected_pose
from mpxjax.energy.problem import Problem
from mpxjax.geometry.arrays import materialise
from mpxjax.geometry.rotations import Quat
from mpxjax.geometry.vectors import Vec3

# A straight leg cannot lengthen. It gives way in height, where a millimetre does not show.
_GIVE_OF_LEG = (0.002, 0.002, 0.05)


def settle(problem: Problem, pose: Pose) -> Pose:
    """Moves each foot by its settling shift, and keeps its attitude."""
    source, joints = problem.source, pose.joints
    feet = surface.foot_points_cm(problem.physique.skin, joints)
    shift = footwork.settling_shift_cm(source.habits.footwork, source.timeline, feet)
    hip, knee, ankle = materialise(tuple(joints[level] for level in (HIPS, KNEES, ANKLES)))

    leg, shank = ankle.origin - hip.origin, ankle.origin - knee.origin
    hinge = knee.rotation.rotate(Vec3.from_array(jnp.eye(3, dtype=leg.x.dtype)[0]))
    flexing = hinge.cross(shank)
    pull = _pull(leg, flexing, shift, 100 * problem.physique.measures.leg_m)
    at_hip = materialise(Quat.exp(leg.cross(pull)))
    at_knee = materialise(at_hip * materialise(Quat.exp(hinge * flexing.dot(pull))))

    def turned(own: Quat, parents_turn: Quat | None, turn: Quat | None) -> Quat:
        """The change of a local rotation, when its world rotation and its parent's turn."""
        net = turn if parents_turn is None else parents_turn.inverse()
        net = net * turn if parents_turn is not None and turn is not None else net
        return Quat(net.w, own.inverse().rotate(net.v))

    corrections = pose.corrections_rad
    for level, change in (
        (HIPS, turned(hip.rotation, None, at_hip)),
        (KNEES, turned(knee.rotation, at_hip, at_knee)),
        (ANKLES, turned(ankle.rotation, at_knee, None)),
    ):
        settled = materialise(Quat.exp(corrections[level]) * materialise(change)).log()
        corrections = corrections.map(lambda old, new, at=level: old.at[at].set(new), settled)
    return corrected_pose(problem, corrections, pose.root_offset_cm)


def _pull(leg: Vec3, flexing: Vec3, shift: Vec3, leg_cm: Float[Array, ""]) -> Vec3:
    """Damped least squares: (J Jᵀ + Λ)⁻¹ shift, for a ball hip and a hinged knee."""
    columns = []
    for axis, give in enumerate(_GIVE_OF_LEG):
        unit = Vec3.from_array(jnp.eye(3, dtype=leg.x.dtype)[axis])
        own = leg.squared_norm() + (give * leg_cm) ** 2
        columns.append(unit * own - leg * leg.dot(unit) + flexing * flexing.dot(unit))
    x, y, z = materialise(columns)
    cramer = Vec3(*(shift.dot(a.cross(b)) for a, b in ((y, z), (z, x), (x, y))))
    return materialise(cramer * jax.lax.reciprocal(x.dot(y.cross(z))))
