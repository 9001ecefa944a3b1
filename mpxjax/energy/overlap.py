"""How deep the points of one solid lie inside another."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mpxjax.body import anatomy
from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy import surface
from mpxjax.energy.frames import map_tiles
from mpxjax.geometry import fields
from mpxjax.geometry.arrays import Values, materialise
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3

_PROBES_AT_ONCE = 7


@dataclasses.dataclass(frozen=True, eq=False)
class Probes:
    """Directed pairs of solids. A mover's points probe an obstacle's field."""

    movers: Int[Values, "probe"]
    obstacles: Int[Values, "probe"]
    on_skin: bool
    """Whether these use the skin's points and the bending trunk, or the published rigid blocks."""

    def __getitem__(self, chosen: Int[Values, "probe"]) -> Self:
        movers, obstacles = (
            jnp.asarray(solids)[chosen] for solids in (self.movers, self.obstacles)
        )
        return dataclasses.replace(self, movers=movers, obstacles=obstacles)

    @property
    def carriers(self) -> tuple[Int[Array, "probe"], Int[Array, "probe"]]:
        """The movers' joints, and the obstacles'."""
        carriers = jnp.asarray(anatomy.SOLID_CARRIERS, jnp.int32)
        return carriers[self.movers], carriers[self.obstacles]

    def points_cm(self, geometry: BodyGeometry) -> Vec3:
        """(probe, point), in the mover's frame."""
        points = geometry.skin.points_cm if self.on_skin else geometry.query_points_cm
        return Vec3.from_array(points[:, : surface.PROBE_POINTS])[self.movers]

    def distance_cm(
        self, geometry: BodyGeometry, joints: Rigid, places_cm: Vec3
    ) -> Float[Array, "probe point frame"]:
        """From places in the obstacles' frames."""
        solids = jnp.asarray(self.obstacles)[:, None, None]
        if self.on_skin:
            return surface.solid_distance_cm(geometry, joints, solids, places_cm)
        return fields.distance(geometry.fields_cm, solids, places_cm)

    def places_cm(self, joints: Rigid, points_cm: Vec3) -> Vec3:
        """The movers' (probe, point, frame) points in their obstacles' frames."""
        return materialise(relative_frames(joints, *self.carriers).apply(points_cm))

    def depths_cm(self, geometry: BodyGeometry, joints: Rigid) -> Float[Array, "probe point frame"]:
        """The depth of each mover's points in its obstacle; negative outside."""
        places = self.places_cm(joints, self.points_cm(geometry)[..., None])
        return materialise(-self.distance_cm(geometry, joints, places))


BLOCKS = Probes(anatomy.MOVERS, anatomy.OBSTACLES, on_skin=False)
SKIN = Probes(anatomy.SKIN_PROBES[:, 0], anatomy.SKIN_PROBES[:, 1], on_skin=True)


def relative_frames(
    joints: Rigid, movers: Int[Values, "probe"], obstacles: Int[Values, "probe"]
) -> Rigid:
    """Each mover's joint as its obstacle's sees it: (probe, 1, frame)."""
    mover, obstacle = materialise((joints[movers], joints[obstacles]))
    return materialise(mover.seen_from(obstacle))[:, None]


def pair_depths_cm(
    geometry: BodyGeometry, joints: Rigid, mask: Float[Array, "frame"]
) -> Float[Array, "pair frame"]:
    """The deepest point of each pair of blocks in either direction, or zero if they are apart.

    It is exact in the frames that `mask` marks. Only pairs whose boxes meet there are looked up.
    """

    def of_tile(tile: tuple[Rigid, Array]) -> Float[Array, "probe frame"]:
        joints, mask = tile
        near = (_boxes_meet(geometry, joints) & (mask[None] > 0)).any(1)
        nearest_first = jnp.argsort(~near)

        def deepest(probes: Array) -> Array:
            return jax.lax.cond(
                near[probes[0]],
                lambda: BLOCKS[probes].depths_cm(geometry, joints).max(1),
                lambda: jnp.zeros((_PROBES_AT_ONCE, len(mask)), mask.dtype),
            )

        depths = jax.lax.map(deepest, nearest_first.reshape(-1, _PROBES_AT_ONCE))
        return depths.reshape(len(near), -1)[jnp.argsort(nearest_first)]

    depths = map_tiles(of_tile, (joints, mask))
    return depths.reshape(2, -1, len(mask)).max(0, initial=0.0)


def _boxes_meet(geometry: BodyGeometry, joints: Rigid) -> Bool[Array, "probe frame"]:
    """False where one of six axes parts the box of a mover's points from its obstacle's grid."""
    grids, points = geometry.fields_cm, jnp.asarray(geometry.query_points_cm)
    far_corners = grids.corners + (grids.distances.shape[-1] - 1) * grids.spacings

    def box(low: Values, high: Values, solids: Values) -> list[Vec3]:
        return [Vec3.from_array(part / 2)[solids, None] for part in (high + low, high - low)]

    centre, half = box(points.min(1), points.max(1), BLOCKS.movers)
    grid_centre, grid_half = box(grids.corners, far_corners, BLOCKS.obstacles)
    relative = relative_frames(joints, *BLOCKS.carriers)[:, 0]
    units = [Vec3.from_array(unit) for unit in jnp.eye(3, dtype=points.dtype)]
    gap, axes = materialise(
        (relative.apply(centre) - grid_centre, [relative.rotation.rotate(unit) for unit in units])
    )

    def parts(along: Vec3) -> Array:
        reach = Vec3(*(jnp.abs(along.dot(axis)) for axis in axes)).dot(half)
        return jnp.abs(gap.dot(along)) > reach + along.map(jnp.abs).dot(grid_half)

    return ~functools.reduce(jnp.logical_or, map(parts, [*units, *axes]))


def both_ways(per_pair: Float[Values, "pair"]) -> Float[Array, "probe"]:
    """A value for each pair of blocks, in the order of `BLOCKS`."""
    return jnp.concatenate([per_pair, per_pair])
