"""How deep each block's query points lie inside the other blocks."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mpxjax.body.anatomy import MOVERS, OBSTACLES
from mpxjax.body.physique import Physique
from mpxjax.energy.frames import map_tiles
from mpxjax.geometry import fields
from mpxjax.geometry.arrays import Values, materialise
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3

LookUp = Callable[[fields.Fields, Array, Vec3], Array]


def relative_frames(
    blocks: Rigid, movers: Int[Values, "probe"], obstacles: Int[Values, "probe"]
) -> Rigid:
    """Each mover as its obstacle sees it: (probe, 1, frame)."""
    mover, obstacle = materialise((blocks[movers], blocks[obstacles]))
    return materialise(mover.seen_from(obstacle))[:, None]


def point_depths_cm(
    physique: Physique,
    blocks: Rigid,
    movers: Int[Values, "probe"] = MOVERS,
    obstacles: Int[Values, "probe"] = OBSTACLES,
    look_up: LookUp = fields.distance,
) -> Float[Array, "probe point frame"]:
    """The depth of each mover's query points in its obstacle; negative outside."""
    points = Vec3.from_array(physique.query_points_cm)[movers][..., None]
    probes = materialise(relative_frames(blocks, movers, obstacles).apply(points))
    solids = jnp.asarray(obstacles)[:, None, None]
    return materialise(-look_up(physique.fields_cm, solids, probes))


def pair_depths_cm(physique: Physique, blocks: Rigid) -> Float[Array, "pair frame"]:
    """The deepest point of each pair, in either direction."""
    deepest = map_tiles(lambda tile: point_depths_cm(physique, tile).max(1), blocks)
    return deepest.reshape(2, -1, deepest.shape[-1]).max(0)


def both_ways(per_pair: Float[Array, "pair"]) -> Float[Array, "probe"]:
    """A value for each pair, in the order of `MOVERS` and `OBSTACLES`."""
    return jnp.concatenate([per_pair, per_pair])
