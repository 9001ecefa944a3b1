"""Quantities: what terms measure on a pose, and how it changes when the joints turn a little.

A solve linearises each quantity once for a run of steps. That is where any search is done, so the
steps themselves need no kinematics and no look-up.
"""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mpxjax._pytree import Node
from mpxjax.energy.problem import Pose, Problem
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, materialise, rows


class Linearised(Node):
    """A quantity near one pose. The items of a group are moved by the same joints."""

    values: Float[Values, "group *item frame"]
    gradients: Float[Values, "group *item axis frame"]
    """With `moved_by`, wrenches: a torque about the pelvis, then a force. Without it there is a
    group for each joint, and these are against the three components of its own δ."""
    moved_by: Float[Values, "group joint+1"] | None = None
    """One for each joint that moves the group, and minus one if it moves the observer instead.
    The last column is for the root's offset."""


@dataclasses.dataclass(frozen=True, eq=False)
class Quantity:
    measure: Callable[[Problem, Pose], Values]
    """Exactly."""
    linearise: Callable[[Problem, Pose], Linearised]
    """On one tile. It may keep only the groups that are near to mattering."""
    is_stiff: bool = True
    """Whether it is worth its rows in the preconditioner."""

    def __call__(self, problem: Problem, pose: Pose) -> Values:
        return self.measure(problem, pose)


Attachment = Callable[
    [Problem], tuple[Int[np.ndarray, "group"], Float[Values, "group *i 3 #frame"]]
]
"""Gives some joints, and vectors in their frames."""


def carried(attachment: Attachment, *, are_points: bool = True, is_stiff: bool = True) -> Quantity:
    """The world coordinates of points, or of directions, that move rigidly with joints."""

    def measure(problem: Problem, pose: Pose) -> Values:
        joints, local = attachment(problem)
        transforms = rows(pose.joints, joints)[:, *[None] * (local.ndim - 3)]
        return (vectors.apply if are_points else vectors.rotate)(transforms, local)

    def linearise(problem: Problem, pose: Pose) -> Linearised:
        world = materialise(measure(problem, pose))
        axes = jnp.eye(3, dtype=world.dtype).reshape(*[1] * (world.ndim - 2), 3, 3, 1)
        at = world[..., None, :, :]
        gradients = wrenches(pose, at, axes) if are_points else torques(vectors.cross(at, axes))
        return Linearised(world, gradients, moved_by(problem, attachment(problem)[0]))

    return Quantity(measure, linearise, is_stiff)


def wrenches(
    pose: Pose, points_cm: vectors.Vectors, forces: vectors.Vectors
) -> Float[Values, "*item 6 frame"]:
    """Of forces that act at points in the world."""
    pelvis = vectors.origins(pose.joints)[0][(None,) * (points_cm.ndim - 2)]
    moments = vectors.cross(points_cm - pelvis, forces)
    return vectors.stack(*vectors.components(moments), *vectors.components(forces))


def torques(moments: vectors.Vectors) -> Float[Values, "*item 6 frame"]:
    return jnp.concatenate([moments, jnp.zeros_like(moments)], axis=-2)


def moved_by(problem: Problem, joints: Int[Values, "group"]) -> Float[Array, "group joint+1"]:
    """For what those joints carry, as the world sees it."""
    lineage = np.pad(problem.geometry.skeleton.lineage, ((0, 0), (0, 1)), constant_values=1)
    return jnp.asarray(lineage, problem.root_cm.dtype)[joints]
