"""Turns a motion, or a spline of corrections, into the `Pose` that the terms read."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from mpxjax.body import anatomy
from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy.placement import Placement, place
from mpxjax.energy.problem import Problem
from mpxjax.geometry import bspline
from mpxjax.geometry.arrays import Values, materialise
from mpxjax.geometry.rotations import Quat
from mpxjax.geometry.vectors import Vec3


class Pose(Placement):
    """A motion on a problem's body. It is a pytree whose fields are private."""

    rotations: Quat
    """Local: (joint, frame)."""
    corrections_rad: Vec3
    """δ, from the copy's rotations to these: (joint, frame)."""
    root_offset_cm: Vec3
    """ρ, from the copy's pelvis to this one: (frame,)."""


class Controls(struct.PyTreeNode):
    """Control points of a cubic B-spline of corrections to the copy, 0.1 s apart."""

    rotations: Float[Array, "control 23 3"]
    """Rotation vectors in radians, applied in each joint's own frame."""
    root: Float[Array, "control 3"]
    """Offsets of the pelvis, in metres."""


@jax.jit
def pose(
    problem: Problem,
    rotations: Float[Values, "frame joint *rotation"],
    root: Float[Values, "frame 3"],
) -> Pose:
    """Places any motion on the problem's body.

    Args:
        problem: from `make_problem`.
        rotations: local rotations of the first 22, the first 23 or all 55 SMPL-X joints, as
            rotation vectors (…, 3), scalar-first quaternions (…, 4) or matrices (…, 3, 3). With
            22 joints the jaw is the copy's. Eyes and fingers are not read.
        root: the pelvis in metres, in the clip's Z-up world with the floor at zero.
    """
    frames, copied = problem.source.timeline.frames, problem.source.rotations
    if rotations.shape[:2] not in [(frames, count) for count in anatomy.JOINT_COUNTS]:
        raise ValueError(f"rotations have shape {rotations.shape}, not ({frames}, 22|23|55, …)")
    if root.shape != (frames, 3):
        raise ValueError(f"root has shape {root.shape}, not ({frames}, 3)")
    given = _quaternions(jnp.asarray(rotations[:, : anatomy.CORRECTED_JOINTS]).swapaxes(0, 1))
    local = given.map(lambda own, copy: jnp.concatenate([own, copy[len(own) :]]), copied)
    root_cm = Vec3.from_array(jnp.asarray(root) - problem.source.origin_m[None]) * CM_PER_M
    corrections = materialise(copied.inverse() * materialise(local)).log()
    return _assemble(problem, local, corrections, root_cm - problem.copy_root_cm)


def zero_controls(problem: Problem) -> Controls:
    """The spline that leaves the copy as it is."""
    timeline = problem.source.timeline
    count = bspline.control_count(timeline.frames, timeline.knot_frames)
    zeros = jnp.zeros((count, anatomy.CORRECTED_JOINTS, 3), timeline.mask.dtype)
    return Controls(rotations=zeros, root=zeros[:, 0])


@jax.jit
def spline_pose(problem: Problem, controls: Controls) -> Pose:
    """The copy with smooth corrections: q = q̄ ⊗ exp(δ) and r = r̄ + ρ."""
    corrections = sample_spline(problem, Vec3.from_array(controls.rotations.swapaxes(0, 1)))
    offset = sample_spline(problem, Vec3.from_array(controls.root))
    return corrected_pose(problem, corrections, offset * CM_PER_M)


def joint_positions(problem: Problem, pose: Pose) -> Float[Array, "frame 23 3"]:
    """The corrected joints in the world, in metres."""
    return pose.joints_cm.to_array().swapaxes(0, 1) / CM_PER_M + problem.source.origin_m[None, None]


def sample_spline(problem: Problem, controls: Vec3) -> Vec3:
    timeline = problem.source.timeline
    return controls.map(lambda row: bspline.evaluate(row, timeline.frames, timeline.knot_frames))


def corrected_pose(problem: Problem, corrections_rad: Vec3, root_offset_cm: Vec3) -> Pose:
    corrections_rad, root_offset_cm = materialise((corrections_rad, root_offset_cm))
    local = problem.source.rotations * materialise(Quat.exp(corrections_rad))
    return _assemble(problem, local, corrections_rad, root_offset_cm)


def _assemble(problem: Problem, local: Quat, corrections_rad: Vec3, root_offset_cm: Vec3) -> Pose:
    local = materialise(local)
    placement = place(problem.geometry, local, problem.copy_root_cm + root_offset_cm)
    return Pose(
        **vars(placement),
        rotations=local,
        corrections_rad=corrections_rad,
        root_offset_cm=root_offset_cm,
    )


def _quaternions(rotations: Float[Array, "joint frame *rotation"]) -> Quat:
    match rotations.shape[2:]:
        case (3,):
            return Quat.exp(Vec3.from_array(rotations))
        case (4,):
            return Quat.from_array(rotations)
        case (3, 3):
            return Quat.from_matrix(rotations)
        case other:
            raise ValueError(f"a rotation has shape {other}, not (3,), (4,) or (3, 3)")
