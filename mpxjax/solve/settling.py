"""Takes out, frame by frame, the slip and hover that a smooth correction cannot follow.

A spline with a knot every 0.1 s leaves the capture's own tremor in a planted foot. That is a few
millimetres, so one linear solve for each leg and frame removes it.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mpxjax.body.geometry import CM_PER_M, BodyGeometry
from mpxjax.energy.footwork import Feet, grips_and_shift_cm, on_own_soles
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.tiles import Tiler
from mpxjax.geometry import rotations
from mpxjax.geometry.arrays import Values, materialise, product, rows
from mpxjax.geometry.linear import solve_3x3
from mpxjax.geometry.vectors import cross, dot, origins, unrotate
from mpxjax.motion.copy import Joints

# A straight leg cannot lengthen. It gives way in height, where a millimetre does not show.
_GIVE_OF_LEG = (0.002, 0.002, 0.08)
_DAMPING = 2.0
"""Times the shift. No joint then turns by over 1/4 rad, however far out of reach the foot is."""

Turns = Float[Values, "joint 3 frame"]


def feet_and_shift_cm(problem: Problem, pose: Pose, tiler: Tiler) -> tuple[Feet, Feet]:
    footwork = on_own_soles(problem, pose.joints, problem.targets["footing"].footwork, tiler)
    return grips_and_shift_cm(problem, pose.joints, footwork, tiler, gives=True)


def settle(problem: Problem, pose: Pose, strength: Values, tiler: Tiler) -> Turns:
    """The corrections that also move each foot by `strength` times its settling shift."""
    _, shift_cm = feet_and_shift_cm(problem, pose, tiler)
    return tiler.map_frames(
        bend_legs, problem.geometry, pose.joints, pose.corrections_rad, strength * shift_cm
    )


def bend_legs(
    geometry: BodyGeometry, joints: Joints, corrections_rad: Turns, shift_cm: Feet
) -> Turns:
    """A stage: turns hips, knees and ankles so that each foot is shifted, and not turned."""
    legs = np.stack([geometry.skeleton.both(name) for name in ("hip", "knee", "ankle")])
    frames = rows(joints, legs)
    (hip, knee, ankle), hinge = origins(frames), frames[1, :, :, 0]
    leg, flexing = materialise((ankle - hip, cross(hinge, ankle - knee)))
    pull = _pull(leg, flexing, shift_cm, CM_PER_M * geometry.measures.leg_m)
    swing, flexion = cross(leg, pull), hinge * dot(flexing, pull)[:, None]

    # The turns are small, so those about the world's axes add up along the leg.
    turns = materialise(
        unrotate(frames, materialise(jnp.stack([swing, flexion, -swing - flexion])))
    )
    before = rows(corrections_rad, legs)
    after = rotations.log(rotations.multiply(rotations.exp(before), rotations.exp(turns)))
    return corrections_rad + product("lsj,lskf->jkf", np.eye(len(joints))[legs], after - before)


def _pull(leg: Feet, flexing: Feet, shift: Feet, leg_cm: float) -> Feet:
    """Damped least squares: (J Jᵀ + Λ)⁻¹ shift, for a ball hip and a hinged knee."""
    diagonal = dot(leg, leg)[:, None] + ((np.array(_GIVE_OF_LEG) * leg_cm) ** 2)[None, :, None]
    diagonal += _DAMPING**2 * dot(shift, shift)[:, None]
    outer = flexing[:, :, None] * flexing[:, None] - leg[:, :, None] * leg[:, None]
    return solve_3x3(outer + diagonal[:, None] * np.eye(3)[None, :, :, None], shift)
