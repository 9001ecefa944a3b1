"""The eleven terms of the MotionPersonaX objective, unweighted.

Each is a sum over its items (joints, points or feet) and a mean over the clip's real frames.
"Per frame" means at 30 Hz, whatever the clip's own rate.
"""

import math

import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array, Float

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.frames import map_tiles
from mpxjax.energy.overlap import BLOCKS, both_ways
from mpxjax.energy.placement import (
    acceleration_effort,
    centre_of_mass_cm,
    trunk_lean_deg,
    unwrapped_deg,
)
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.geometry.arrays import Values, greatest, materialise

Scalar = Float[Array, ""]

# Two terms have two published weights. `PAPER` holds the first; these are the second over it.
_ROOT_FIDELITY = 0.01 / 1.0
_CORRECTION_SMOOTHNESS = 0.02 / 0.05

_VERTICAL_FIDELITY = 0.3
_BALANCE_MARGIN_CM = 2.0
_EFFORT_BUDGET = 1.25
# A still clip has no effort to compare with. This floor is 0.01 cm per frame² on an 80 cm leg.
_LEAST_EFFORT = (0.01 / 80) ** 2


def fidelity(problem: Problem, pose: Pose) -> Scalar:
    """Departure from the copy: ‖δ‖² in rad², plus 0.01 ‖ρ‖² in cm² with the vertical × 0.3."""
    mean, offset = problem.source.timeline.mean, pose.root_offset_cm
    root_cm2 = offset.x**2 + offset.y**2 + _VERTICAL_FIDELITY * offset.z**2
    return mean(pose.corrections_rad.squared_norm()) + _ROOT_FIDELITY * mean(root_cm2)


def penetration(problem: Problem, pose: Pose) -> Scalar:
    """Depth of every query point in every other block beyond the allowance, in cm²."""
    allowance_cm = both_ways(problem.allowance_cm)[:, None, None]
    per_frame = map_tiles(
        lambda joints: excess_cm2(BLOCKS.depths_cm(problem.geometry, joints) - allowance_cm),
        pose.joints,
    )
    return problem.source.timeline.mean(per_frame)


def ground(problem: Problem, pose: Pose) -> Scalar:
    """Sole corners below the floor, in cm²."""
    depth_cm = relu(-pose.sole_corners_cm.z)
    return problem.source.timeline.mean(depth_cm**2)


def stance(problem: Problem, pose: Pose) -> Scalar:
    """Height of a planted foot's lowest corner, in cm²."""
    height_cm = -greatest(-pose.sole_corners_cm.z, 1)
    return problem.source.timeline.mean(problem.source.planted * height_cm**2)


def slide(problem: Problem, pose: Pose) -> Scalar:
    """Horizontal movement of a pinned toe, in (cm per frame)²."""
    timeline = problem.source.timeline
    still_pinned = timeline.throughout(problem.source.pinned, order=1)
    velocity = timeline.velocity(pose.toes_cm).on_floor()
    return timeline.mean(still_pinned * velocity.squared_norm(), order=1)


def anchor(problem: Problem, pose: Pose) -> Scalar:
    """Horizontal distance of a pinned toe from the anchor of its contact, in cm²."""
    drift_cm = pose.toes_cm.on_floor() - problem.anchors_cm
    return problem.source.timeline.mean(problem.source.pinned * drift_cm.squared_norm())


def balance(problem: Problem, pose: Pose) -> Scalar:
    """Distance of the centre of mass outside the planted feet's support, in cm²."""
    return problem.source.timeline.mean(imbalance_cm(problem, pose) ** 2)


def limits(problem: Problem, pose: Pose) -> Scalar:
    """Rotation outside the source's range widened by 0.15 rad, in rad². The root has no limit."""
    source = problem.source
    lower, upper = source.range_rad
    angles = materialise(source.mean_rotations.inverse() * pose.rotations).log()
    outside = (lower - angles).map(relu) + (angles - upper).map(relu)
    return source.timeline.mean(outside.squared_norm()[1:])


def smooth(problem: Problem, pose: Pose) -> Scalar:
    """Second differences: of the joints in cm², plus 0.4 × those of δ in deg²."""
    timeline = problem.source.timeline
    joints_cm2 = timeline.acceleration(pose.joints_cm).squared_norm()
    corrections_deg2 = (
        timeline.acceleration(pose.corrections_rad).squared_norm() * math.degrees(1) ** 2
    )
    return timeline.mean(joints_cm2 + _CORRECTION_SMOOTHNESS * corrections_deg2, order=2)


def effort(problem: Problem, pose: Pose) -> Scalar:
    """Acceleration effort beyond 1.25 times the source's, squared."""
    return relu(effort_ratio(problem, pose) - _EFFORT_BUDGET) ** 2


def lean(problem: Problem, pose: Pose) -> Scalar:
    """Mean forward and side lean against the targets that hip width sets, in deg²."""
    return jnp.sum((mean_lean_deg(problem, pose) - lean_targets_deg(problem)) ** 2)


def excess_cm2(excess_cm: Float[Array, "probe point frame"]) -> Float[Array, "frame"]:
    """The penetration of each frame, from its points' depths less their allowances."""
    return jnp.sum(relu(excess_cm) ** 2, axis=(0, 1))


def imbalance_cm(problem: Problem, pose: Pose) -> Float[Array, "frame"]:
    """How far the centre of mass stands outside the support; zero in flight.

    The support is the segment between the planted soles' centres, widened by half a foot's length
    and 2 cm.
    """
    planted = problem.source.planted
    centre, soles = materialise(
        (
            centre_of_mass_cm(problem.geometry, pose).on_floor(),
            pose.sole_corners_cm.on_floor().map(lambda along: along.mean(1)),
        )
    )
    left_to_right = soles[1] - soles[0]
    nearest = (centre - soles[0]).dot(left_to_right) / (left_to_right.squared_norm() + 1e-9)
    # A foot that is not planted takes its end of the segment away.
    nearest = jnp.minimum(jnp.maximum(nearest, 1 - planted[0]), planted[1])
    distance_cm = materialise(centre - soles[0] - left_to_right * materialise(nearest)).norm()
    return planted.max(0) * relu(distance_cm - support_radius_cm(problem.geometry))


def support_radius_cm(geometry: BodyGeometry) -> Values:
    return geometry.foot_length_cm / 2 + _BALANCE_MARGIN_CM


def effort_ratio(problem: Problem, pose: Pose) -> Scalar:
    timeline = problem.source.timeline
    ours = acceleration_effort(problem.geometry, timeline, pose)
    theirs = problem.source.effort[: len(ours)]
    return (timeline.mean(ours, order=2) + _LEAST_EFFORT) / (
        timeline.mean(theirs, order=2) + _LEAST_EFFORT
    )


def lean_targets_deg(problem: Problem) -> Float[Array, "2"]:
    """Mean forward and side lean."""
    mean, (forward, left) = problem.source.timeline.mean, problem.copy_lean_deg
    more_forward, more_side = problem.more_lean_deg
    return jnp.stack([mean(forward) + more_forward, relu(mean(jnp.abs(left)) + more_side)])


def mean_lean_deg(problem: Problem, pose: Pose) -> Float[Array, "2"]:
    """Mean forward and side lean."""
    forward, left = trunk_lean_deg(pose)
    angles = unwrapped_deg(forward, problem.copy_lean_deg[0]), jnp.abs(left)
    return jnp.stack([problem.source.timeline.mean(angle) for angle in angles])
