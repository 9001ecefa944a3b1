"""The posed skin: where its points are, and how low each block lies."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Float

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.extremes import greatest_of_groups, greatest_with_index, pick
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.quantity import Linearised, Quantity, moved_by, wrenches
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, gathered_rows, materialise, product, rows
from mpxjax.motion.copy import Joints

_TOUCHING_CM, _HELD_CM, RELEASE = 2.2, 0.8, 4.0

Take = Callable[[Values, Values], Values]
"""`rows`, whose gradient is cheap, or `gathered_rows` where none is taken."""


def reach_cm(gap_cm: Values) -> Values:
    """How wide a gap may become. A touch is held, and the hold lets go gradually as it opens."""
    return _HELD_CM + RELEASE * (gap_cm - _TOUCHING_CM).clip(min=0.0)


def skin_points(
    geometry: BodyGeometry,
    joints: Joints,
    blocks: Values | slice,
    axes: slice,
    count: int | None = None,
    take: Take = rows,
) -> Float[Values, "block point axis frame"]:
    """Some world coordinates of the blocks' points. Linear blend skinning is one matrix product."""
    skin = geometry.skin
    moving = materialise(take(joints[:, axes].swapaxes(1, 2), skin.movers[blocks]))
    return materialise(product("bpjk,bjkaf->bpaf", skin.blend[blocks, :count], moving))


def _heights_cm(
    geometry: BodyGeometry, joints: Joints, take: Take = rows
) -> Float[Values, "block point frame"]:
    return skin_points(geometry, joints, slice(None), slice(2, 3), take=take)[:, :, 0]


def lowest_of_halves(geometry: BodyGeometry, joints: Joints) -> Float[Values, "block half frame"]:
    """A stage: the height of the lowest point of each half of each block."""
    return -greatest_of_groups(-_heights_cm(geometry, joints), 2)


def _linearise(problem: Problem, pose: Pose) -> Linearised:
    """As if its block's carrier alone moved each lowest point."""
    geometry, carriers = problem.geometry, problem.geometry.skeleton.block_carriers
    depths_cm, chosen = greatest_with_index(-_heights_cm(geometry, pose.joints, gathered_rows), 2)
    local = pick(geometry.skin.points_cm, chosen)
    points = materialise(vectors.apply(rows(pose.joints, carriers)[:, None], local))
    up = jnp.array([0, 0, 1], points.dtype)[None, None, :, None]
    return Linearised(-depths_cm, wrenches(pose, points, up), moved_by(problem, carriers))


lowest_skin = Quantity(
    lambda problem, pose: lowest_of_halves(problem.geometry, pose.joints), _linearise
)
"""`lowest_of_halves`, in centimetres above the floor."""
