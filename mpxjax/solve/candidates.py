"""A sparse stand-in for the penetration term.

The exact term makes 11,648 field look-ups a frame, and nearly all of them find air. Between runs of
steps, each tile of frames picks the pairs of blocks that are nearest to exceeding their allowance,
and in each frame those pairs' deepest points. A point keeps the tangent plane of its obstacle's
field, so a step needs no look-up at all. Points that are still outside are kept too: they are the
ones about to touch.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.body.anatomy import MOVERS, OBSTACLES
from mpxjax.energy import published
from mpxjax.energy.frames import to_tiles
from mpxjax.energy.overlap import both_ways, point_depths_cm, relative_frames
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.geometry import fields
from mpxjax.geometry.arrays import materialise
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Components, Vec3

PROBES = 24
"""Directed pairs kept in each tile."""
POINTS = 8
"""Points kept for each of them in each frame."""
_RANKING_POINTS = 16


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
    obstacles: Int[Array, "probe"]
    contacts: tuple[Contact, ...]
    """A tuple, not an axis: the gradient would sum over that axis, and short sums are slow."""


def search(problem: Problem, pose: Pose) -> Candidates:
    tiles = to_tiles((pose.blocks, problem.frame_mask))
    return jax.lax.map(lambda tile: _search_tile(problem, *tile), tiles)


def penetration(problem: Problem, pose: Pose, candidates: Candidates) -> published.Scalar:
    """`published.penetration` over the candidates alone."""

    def tile_penetration(blocks: Rigid, tile: Candidates) -> Float[Array, "frame"]:
        relative = relative_frames(blocks, tile.movers, tile.obstacles)
        excesses = (
            contact.offset_cm - contact.normal.dot(relative.apply(contact.point_cm))
            for contact in tile.contacts
        )
        return jnp.sum(jnp.stack([published.excess_cm2(materialise(cm)) for cm in excesses]), 0)

    per_frame = jax.vmap(tile_penetration)(to_tiles(pose.blocks), candidates).ravel()
    timeline = problem.source.timeline
    return timeline.mean(per_frame[: timeline.frames])


def _search_tile(problem: Problem, blocks: Rigid, mask: Float[Array, "frame"]) -> Candidates:
    physique, allowances = problem.physique, both_ways(problem.allowance_cm)
    # Farthest-point order makes the first few points an even cover. Frames cannot be thinned
    # instead: a running foot passes the other shank within two of them.
    thinned = physique.replace(query_points_cm=physique.query_points_cm[:, :_RANKING_POINTS])
    rough = point_depths_cm(thinned, blocks, look_up=fields.rough_distance).max(1)
    nearness = jnp.where(mask[None] > 0, rough, -jnp.inf).max(1) - allowances
    _, probes = jax.lax.top_k(nearness, PROBES)
    movers, obstacles = jnp.asarray(MOVERS)[probes], jnp.asarray(OBSTACLES)[probes]

    deepest = _deepest_of_groups(point_depths_cm(physique, blocks, movers, obstacles))
    points = materialise(Vec3.from_array(physique.query_points_cm)[movers[:, None, None], deepest])
    places = materialise(relative_frames(blocks, movers, obstacles).apply(points))
    distances, pull_back = jax.vjp(
        lambda at: fields.distance(physique.fields_cm, obstacles[:, None, None], at), places
    )
    (normals,) = materialise(pull_back(jnp.ones_like(distances)))
    offsets = normals.dot(places) - distances - allowances[probes, None, None]
    contacts = Contact(points, normals, offsets)
    return Candidates(movers, obstacles, tuple(contacts[:, i : i + 1] for i in range(POINTS)))


def _deepest_of_groups(
    depths_cm: Float[Array, "probe point frame"],
) -> Int[Array, "probe kept frame"]:
    """The index of the deepest point in each of `POINTS` groups.

    `argmax` over a middle axis is some ten times slower on a CPU than `max`, so the index rides in
    the low bits of a fixed-point depth.
    """
    probes, points, frames = depths_cm.shape
    fixed_point = (jnp.clip(depths_cm, -1000.0, 1000.0) * 1024).astype(jnp.int32)
    keys = fixed_point * points + jnp.arange(points, dtype=jnp.int32)[None, :, None]
    return materialise(keys).reshape(probes, -1, POINTS, frames).max(1) % points
