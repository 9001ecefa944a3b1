"""Takes out, frame by frame, the slip and hover that a smooth correction cannot follow.

A spline with a knot every 0.1 s leaves the capture's own tremor in a planted foot. That is a few
millimetres, so one linear solve for each leg and frame removes it.
"""

import jax
import jax.numpy as jnp
import numpy as np

from mpxjax.body.anatomy import ANKLES, HIPS, KNEES
from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy import footwork
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.geometry.arrays import materialise
from mpxjax.geometry.rotations import Quat
from mpxjax.geometry.vectors import Vec3

# A straight leg cannot lengthen. It gives way in height, where a millimetre does not show.
_GIVE_OF_LEG = (0.002, 0.002, 0.08)


def settle(problem: Problem, pose: Pose) -> Vec3:
    """The (joint, frame) corrections that move each foot by its settling shift, unturned."""
    source, joints = problem.source, pose.joints
    feet = footwork.read_feet(
        problem.geometry.skin, source.timeline, joints, source.habits.footwork
    )
    shift = footwork.settling_shift_cm(source.habits.footwork, source.timeline, feet)
    hip, knee, ankle = materialise(tuple(joints[level] for level in (HIPS, KNEES, ANKLES)))

    leg, shank = ankle.origin - hip.origin, ankle.origin - knee.origin
    hinge = knee.rotation.rotate(Vec3.from_array(jnp.eye(3, dtype=leg.x.dtype)[0]))
    flexing = hinge.cross(shank)
    pull = _pull(leg, flexing, shift, CM_PER_M * problem.geometry.measures.leg_m)
    swing, flexion = leg.cross(pull), hinge * flexing.dot(pull)

    # The turns are small, so those about the world's axes add up along the leg.
    legs = np.concatenate([HIPS, KNEES, ANKLES])
    in_world = swing.map(lambda *levels: jnp.concatenate(levels), flexion, (swing + flexion) * -1.0)
    turns = materialise(joints.rotation[legs].inverse().rotate(materialise(in_world)))
    before, change = materialise((Quat.exp(pose.corrections_rad[legs]), Quat.exp(turns)))
    settled = materialise(before * change).log()
    return pose.corrections_rad.map(lambda old, new: old.at[legs].set(new), settled)


def _pull(leg: Vec3, flexing: Vec3, shift: Vec3, leg_cm: float) -> Vec3:
    """Damped least squares: (J Jᵀ + Λ)⁻¹ shift, for a ball hip and a hinged knee."""
    columns = []
    for axis, give in enumerate(_GIVE_OF_LEG):
        unit = Vec3.from_array(jnp.eye(3, dtype=leg.x.dtype)[axis])
        own = leg.squared_norm() + (give * leg_cm) ** 2
        columns.append(unit * own - leg * leg.dot(unit) + flexing * flexing.dot(unit))
    x, y, z = materialise(columns)
    cramer = Vec3(*(shift.dot(a.cross(b)) for a, b in ((y, z), (z, x), (x, y))))
    return materialise(cramer * jax.lax.reciprocal(x.dot(y.cross(z))))
