"""How deep the points of one solid lie inside another."""

import dataclasses
from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mpxjax.body import anatomy
from mpxjax.body.physique import Physique
from mpxjax.energy import surface
from mpxjax.energy.frames import map_tiles
from mpxjax.geometry import fields
from mpxjax.geometry.arrays import Values, materialise
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3


@dataclasses.dataclass(frozen=True, eq=False)
class Probes:
    """Directed pairs of solids. A mover's points probe an obstacle's field."""

    movers: Int[Values, "probe"]
    obstacles: Int[Values, "probe"]
    on_skin: bool
    """Whether these use the skin's points and the bending trunk, or the published rigid blocks."""

    def __getitem__(self, chosen: Int[Values, "probe"]) -> Self:
        movers, obstacles = (jnp.asarray(solids)[chosen] for solids in self._solids)
        return dataclasses.replace(self, movers=movers, obstacles=obstacles)

    @property
    def _solids(self) -> tuple[Values, Values]:
        return self.movers, self.obstacles

    @property
    def carriers(self) -> tuple[Int[Array, "probe"], Int[Array, "probe"]]:
        """The movers' joints, and the obstacles'."""
        carriers = jnp.asarray(anatomy.SOLID_CARRIERS, jnp.int32)
        return carriers[self.movers], carriers[self.obstacles]

    def points_cm(self, physique: Physique) -> Vec3:
        """(probe, point), in the mover's frame."""
        points = physique.skin.points_cm if self.on_skin else physique.query_points_cm
        return Vec3.from_array(points[:, : surface.PROBE_POINTS])[self.movers]

    def distance_cm(
        self, physique: Physique, joints: Rigid, places_cm: Vec3
    ) -> Float[Array, "probe point frame"]:
        """From places in the obstacles' frames."""
        solids = jnp.asarray(self.obstacles)[:, None, None]
        if self.on_skin:
            return surface.solid_distance_cm(physique, joints, solids, places_cm)
        return fields.distance(physique.fields_cm, solids, places_cm)

    def places_cm(self, joints: Rigid, points_cm: Vec3) -> Vec3:
        """The movers' (probe, point, frame) points in their obstacles' frames."""
        return materialise(relative_frames(joints, *self.carriers).apply(points_cm))

    def depths_cm(self, physique: Physique, joints: Rigid) -> Float[Array, "probe point frame"]:
        """The depth of each mover's points in its obstacle; negative outside."""
        places = self.places_cm(joints, self.points_cm(physique)[..., None])
        return materialise(-self.distance_cm(physique, joints, places))


BLOCKS = Probes(anatomy.MOVERS, anatomy.OBSTACLES, on_skin=False)
SKIN = Probes(*np.unstack(anatomy.SKIN_PROBES, axis=1), on_skin=True)


def relative_frames(
    joints: Rigid, movers: Int[Values, "probe"], obstacles: Int[Values, "probe"]
) -> Rigid:
    """Each mover's joint as its obstacle's sees it: (probe, 1, frame)."""
    mover, obstacle = materialise((joints[movers], joints[obstacles]))
    return materialise(mover.seen_from(obstacle))[:, None]


def pair_depths_cm(physique: Physique, joints: Rigid) -> Float[Array, "pair frame"]:
    """The deepest point of each pair of blocks, in either direction."""
    deepest = map_tiles(lambda tile: BLOCKS.depths_cm(physique, tile).max(1), joints)
    return deepest.reshape(2, -1, deepest.shape[-1]).max(0)


def both_ways(per_pair: Float[Array, "pair"]) -> Float[Array, "probe"]:
    """A value for each pair of blocks, in the order of `BLOCKS`."""
    return jnp.concatenate([per_pair, per_pair])
