"""A sparse stand-in for the terms that keep solids apart.

They make thousands of field look-ups a frame, and nearly all of them find air. Between runs of
steps, each tile of frames picks the pairs of solids that are nearest to exceeding their allowance,
and in each frame those pairs' deepest points. A point keeps the tangent plane of its obstacle's
field, so a step needs no look-up at all. Points that are still outside are kept too: they are the
ones about to touch.
"""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.energy import published, refined, surface
from mpxjax.energy.frames import to_tiles
from mpxjax.energy.overlap import BLOCKS, SKIN, Probes, relative_frames
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.geometry import fields
from mpxjax.geometry.arrays import materialise, with_slope
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Components, Vec3


@dataclasses.dataclass(frozen=True)
class Budget:
    """How much a search keeps."""

    probes: Probes
    pairs: int
    """Directed pairs in each tile."""
    points: int
    """For each of those pairs in each frame."""
    ranking_points: int
    """How many of a mover's points decide whether its pair is kept."""


PENETRATION = Budget(BLOCKS, pairs=24, points=8, ranking_points=16)
CLEARANCE = Budget(SKIN, pairs=16, points=refined.CLEARANCE_GROUPS, ranking_points=12)


class Contact(Components):
    """One point of each probe in each frame, with its plane. The axes are (probe, 1, frame)."""

    point_cm: Vec3
    """In the mover's frame."""
    normal: Vec3
    """The field's gradient at the point, in the obstacle's frame."""
    offset_cm: Array
    """A place x in the obstacle's frame exceeds the allowance by offset − normal · x."""


class Candidates(struct.PyTreeNode):
    """What one tile of frames keeps. `search` stacks the tiles on a first axis."""

    movers: Int[Array, "probe"]
    """The joints that carry them."""
    obstacles: Int[Array, "probe"]
    contacts: tuple[Contact, ...]
    """A tuple, not an axis: the gradient would sum over that axis, and short sums are slow."""


def search(
    problem: Problem, pose: Pose, budget: Budget, allowance_cm: Float[Array, "probe"]
) -> Candidates:
    tiles = to_tiles((pose.joints, problem.frame_mask))
    return jax.lax.map(lambda tile: _search_tile(problem, budget, allowance_cm, *tile), tiles)


def overlap(problem: Problem, pose: Pose, candidates: Candidates) -> published.Scalar:
    """`penetration` or `clearance`, over the candidates alone."""

    def tile_overlap(joints: Rigid, tile: Candidates) -> Float[Array, "frame"]:
        relative = relative_frames(joints, tile.movers, tile.obstacles)
        excesses = (
            contact.offset_cm - contact.normal.dot(relative.apply(contact.point_cm))
            for contact in tile.contacts
        )
        return jnp.sum(jnp.stack([published.excess_cm2(materialise(cm)) for cm in excesses]), 0)

    per_frame = jax.vmap(tile_overlap)(to_tiles(pose.joints), candidates).ravel()
    timeline = problem.source.timeline
    return timeline.mean(per_frame[: timeline.frames])


def _search_tile(
    problem: Problem,
    budget: Budget,
    allowance_cm: Float[Array, "probe"],
    joints: Rigid,
    mask: Float[Array, "frame"],
) -> Candidates:
    geometry, every = problem.geometry, budget.probes
    # Farthest-point order makes the first few points an even cover. Frames cannot be thinned
    # instead: a running foot passes the other shank within two of them.
    few = every.places_cm(joints, every.points_cm(geometry)[:, : budget.ranking_points, None])
    solids = jnp.asarray(every.obstacles)[:, None, None]
    rough = materialise(-fields.rough_distance(geometry.fields_cm, solids, few)).max(1)
    nearness = jnp.where(mask[None] > 0, rough, -jnp.inf).max(1) - allowance_cm
    _, chosen = jax.lax.top_k(nearness, budget.pairs)
    near = every[chosen]

    _, deepest = surface.greatest_with_index(near.depths_cm(geometry, joints), budget.points)
    points = materialise(near.points_cm(geometry)[jnp.arange(budget.pairs)[:, None, None], deepest])
    places = near.places_cm(joints, points)
    distances, normals = with_slope(lambda at: near.distance_cm(geometry, joints, at), places)
    offsets = normals.dot(places) - distances - allowance_cm[chosen, None, None]
    contacts = Contact(points, normals, offsets)
    return Candidates(*near.carriers, tuple(contacts[:, i : i + 1] for i in range(budget.points)))
