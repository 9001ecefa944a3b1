"""The unknowns of a solve: control points of the correction spline."""

import jax
import jax.numpy as jnp
from flax import struct

from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy.posing import Pose, corrected_pose, sample_spline, zero_controls
from mpxjax.energy.problem import Problem
from mpxjax.geometry.rotations import Quat
from mpxjax.geometry.vectors import Vec3


class Knots(struct.PyTreeNode):
    """`energy.Controls` in the layout of the loop."""

    rotations_rad: Vec3
    """(joint, control)."""
    root_m: Vec3
    """(control,), along the clip's own axes: Adam's steps depend on the choice of axes."""


def zero_knots(problem: Problem) -> Knots:
    controls = zero_controls(problem)
    return Knots(Vec3.from_array(controls.rotations.swapaxes(0, 1)), Vec3.from_array(controls.root))


def root_axes(problem: Problem) -> Quat:
    heading = problem.source.heading_rad
    return Quat.exp(Vec3(jnp.zeros_like(heading), jnp.zeros_like(heading), heading))


@jax.jit
def pose_of(problem: Problem, knots: Knots) -> Pose:
    offset_cm = sample_spline(problem, root_axes(problem).rotate(knots.root_m) * CM_PER_M)
    return corrected_pose(problem, sample_spline(problem, knots.rotations_rad), offset_cm)
