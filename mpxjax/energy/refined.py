"""The terms of the refined objective, unweighted.

They measure a motion against its source, where the published ones measure it against zero, and they
follow the skin, where those follow rigid blocks. Units and means are as in `published`.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Float

from mpxjax.body import anatomy
from mpxjax.energy import stance, surface, touches
from mpxjax.energy.frames import map_tiles
from mpxjax.energy.overlap import SKIN
from mpxjax.energy.placement import trunk_lean_deg, unwrapped_deg
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.energy.published import Scalar, excess_cm2
from mpxjax.geometry.arrays import materialise
from mpxjax.geometry.rotations import Rigid
from smplx_jax import JOINT_NAMES

DEG2_PER_RAD2 = math.degrees(1) ** 2

# How much a degree about each of a joint's own axes shows. Trunk joints move everything above them,
# and a knee or an elbow is a hinge.
_STIFFNESS = {
    "pelvis": (6, 6, 6),
    "spine": (4, 6, 6),
    "neck": (2, 2, 2),
    "head": (2, 2, 2),
    "collar": (3, 3, 3),
    "knee": (1, 6, 6),
    "elbow": (2, 1, 3),
    "wrist": (1, 1, 1),
}
JOINT_STIFFNESS = np.array(
    [
        _STIFFNESS.get(name.split("_")[-1].rstrip("123"), (1, 1, 1))
        for name in JOINT_NAMES[: anatomy.CORRECTED_JOINTS]
    ],
    np.float32,
)
ROOT_STIFFNESS = 2.0
"""A centimetre of the pelvis shows as much as this many degrees² of a limb."""
TURN_STEADINESS = 0.4
SWING_FOOTING, ATTITUDE_FOOTING = 0.02, 0.05
PLACE_TOUCH, _PLACE_RADIUS_CM = 0.1, 3.0
CLEARANCE_GROUPS = 4

FLOOR_MARGIN_CM = np.where(np.isin(np.arange(anatomy.TRUNK), anatomy.FOOT_BLOCKS), 0.0, 0.55)
"""Points are sparser on the other blocks, so the skin between them sags further."""


def manner(problem: Problem, pose: Pose) -> Scalar:
    """Departure from the copy: δ in deg², by each joint's stiffness, plus 2 ‖ρ‖² in cm²."""
    mean, turn = problem.source.timeline.mean, pose.corrections_rad
    x, y, z = jnp.asarray(JOINT_STIFFNESS.T[..., None], turn.x.dtype)
    turns_rad2 = x * turn.x**2 + y * turn.y**2 + z * turn.z**2
    root_cm2 = pose.root_offset_cm.squared_norm()
    return DEG2_PER_RAD2 * mean(turns_rad2) + ROOT_STIFFNESS * mean(root_cm2)


def steadiness(problem: Problem, pose: Pose) -> Scalar:
    """Acceleration that the copy lacks: of the joints in cm², plus 0.4 × that of δ in deg²."""
    timeline = problem.source.timeline
    joints_cm2 = timeline.acceleration(pose.joints_cm - problem.aims.copy_joints_cm).squared_norm()
    turns_deg2 = timeline.acceleration(pose.corrections_rad).squared_norm() * DEG2_PER_RAD2
    return timeline.mean(joints_cm2 + TURN_STEADINESS * turns_deg2, order=2)


def clearance(problem: Problem, pose: Pose) -> Scalar:
    """Depth of the limbs in the rest of the body beyond the allowance, in cm²."""

    def of_tile(joints: Rigid) -> Float[Array, "frame"]:
        depths = surface.greatest_of_groups(
            SKIN.depths_cm(problem.geometry, joints), CLEARANCE_GROUPS
        )
        return excess_cm2(depths - problem.aims.allowance_cm[:, None, None])

    return problem.source.timeline.mean(map_tiles(of_tile, pose.joints))


def touch(problem: Problem, pose: Pose) -> Scalar:
    """Opening of the source's self-contacts, plus 0.1 × their straying over the skin, in cm²."""
    held = problem.source.habits.touches
    points = touches.touching_cm(problem.geometry, pose.joints, held)
    gap = surface.solid_distance_cm(problem.geometry, pose.joints, held.obstacles, points)
    return touch_of(problem, gap, (points - problem.aims.touched_cm).norm())


def floor(problem: Problem, pose: Pose) -> Scalar:
    """The lowest skin of each half of each block below the floor, in cm²."""
    return floor_of(problem, surface.lowest_of_halves_cm(problem.geometry.skin, pose.joints))


def resting(problem: Problem, pose: Pose) -> Scalar:
    """Height of hands, knees and whatever else but feet lies on the floor in the source, in cm²."""
    return resting_of(problem, surface.lowest_of_halves_cm(problem.geometry.skin, pose.joints))


def footing(problem: Problem, pose: Pose) -> Scalar:
    """Each sole's gripping point off its path in cm², plus 0.05 × the foot's turn in deg²."""
    aims, ankles = problem.aims, pose.ankles
    astray = materialise(ankles.apply(aims.grip_points_cm) - aims.grip_paths_cm)
    turn = materialise((aims.foot_attitudes.inverse() * ankles.rotation).v * 2.0)
    squares = astray.squared_norm() + ATTITUDE_FOOTING * DEG2_PER_RAD2 * turn.squared_norm()
    return problem.source.timeline.mean(footing_share(problem) * squares)


def posture(problem: Problem, pose: Pose) -> Scalar:
    """Forward and side lean against what hip width asks of each upright frame, in deg²."""
    (forward, left), (forward_aim, left_aim) = trunk_lean_deg(pose), problem.aims.lean_deg
    squares = (unwrapped_deg(forward, forward_aim) - forward_aim) ** 2 + (left - left_aim) ** 2
    return problem.source.timeline.mean(problem.source.habits.upright * squares)


def stability(problem: Problem, pose: Pose) -> Scalar:
    """The zero-moment point further outside the support polygon than the source's, in cm²."""
    source = problem.source
    point = materialise(stance.zero_moment_point_cm(problem.geometry, source.timeline, pose))
    outside = relu(stance.along_sides(source.heading_rad, point) - problem.aims.support_cm)
    return source.timeline.mean(source.planted.max(0, keepdims=True) * outside**2)


def footing_share(problem: Problem) -> Float[Array, "foot frame"]:
    """A foot in the air keeps loosely to its path too, so that it does not scuff the floor."""
    return SWING_FOOTING + (1 - SWING_FOOTING) * problem.source.habits.footwork.grip


def touch_of(
    problem: Problem, gap_cm: Float[Array, "slot frame"], astray_cm: Float[Array, "slot frame"]
) -> Scalar:
    reach = problem.source.habits.touches.reach_cm
    squares = (
        relu(gap_cm - reach) ** 2 + PLACE_TOUCH * relu(astray_cm - reach - _PLACE_RADIUS_CM) ** 2
    )
    return problem.source.timeline.mean(squares)


def floor_of(problem: Problem, lowest_cm: Float[Array, "block half frame"]) -> Scalar:
    return problem.source.timeline.mean(relu(sinking_cm(lowest_cm)) ** 2)


def resting_of(problem: Problem, lowest_cm: Float[Array, "block half frame"]) -> Scalar:
    source = problem.source
    return source.timeline.mean(relu(rising_cm(lowest_cm, source.habits.floor_reach_cm)) ** 2)


def sinking_cm(lowest_cm: Float[Array, "block half frame"]) -> Float[Array, "block half frame"]:
    return jnp.asarray(FLOOR_MARGIN_CM[:, None, None], lowest_cm.dtype) - lowest_cm


def rising_cm(
    lowest_cm: Float[Array, "block half frame"], reach_cm: Float[Array, "block half frame"]
) -> Float[Array, "block half frame"]:
    """Feet are left to `footing`."""
    return jnp.where(FLOOR_MARGIN_CM[:, None, None] > 0, lowest_cm - reach_cm, -jnp.inf)
