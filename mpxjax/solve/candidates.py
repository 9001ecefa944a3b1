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
from mpxjax.geometry.vectors import Vec3

PROBES = 24
"""Directed pairs kept in each tile."""
POINTS = 4
"""Points kept for each of them in each frame."""
_RANKING_STRIDE = 3


class Candidates(struct.PyTreeNode):
    """The axes are (tile, probe) and (tile, probe, point, frame)."""

    movers: Int[Array, "tile probe"]
    obstacles: Int[Array, "tile probe"]
    points_cm: Vec3
    """In the mover's frame."""
    normals: Vec3
    """The field's gradient at each point, in the obstacle's frame."""
    offsets_cm: Float[Array, "tile probe point frame"]
    """A point x of the obstacle's frame exceeds the allowance by offset − normal · x."""


def search(problem: Problem, pose: Pose) -> Candidates:
    tiles = to_tiles((pose.blocks, problem.frame_mask))
    return jax.lax.map(lambda tile: _search_tile(problem, *tile), tiles)


def penetration(problem: Problem, pose: Pose, candidates: Candidates) -> published.Scalar:
    """`published.penetration` over the candidates alone."""

    def tile_penetration(blocks: Rigid, tile: Candidates) -> Float[Array, "frame"]:
        probes = relative_frames(blocks, tile.movers, tile.obstacles).apply(tile.points_cm)
        return published.excess_cm2(materialise(tile.offsets_cm - tile.normals.dot(probes)))

    per_frame = jax.vmap(tile_penetration)(to_tiles(pose.blocks), candidates).ravel()
    timeline = problem.source.timeline
    return timeline.mean(per_frame[: timeline.frames])


def _search_tile(problem: Problem, blocks: Rigid, mask: Float[Array, "frame"]) -> Candidates:
    physique, allowances = problem.physique, both_ways(problem.allowance_cm)
    sparse_frames = (..., slice(None, None, _RANKING_STRIDE))
    rough = point_depths_cm(physique, blocks[sparse_frames], look_up=fields.rough_distance).max(1)
    nearness = jnp.where(mask[sparse_frames][None] > 0, rough, -jnp.inf).max(1) - allowances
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
    return Candidates(movers, obstacles, points, normals, offsets)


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
