"""Where the source touches itself, and the corresponding places on another body."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.body import anatomy
from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy import surface
from mpxjax.energy.frames import map_tiles
from mpxjax.energy.overlap import SKIN
from mpxjax.geometry.arrays import materialise, with_slope
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3

SLOTS = 8
"""How many touches a frame can hold."""

_TOUCHING_CM, _HELD_CM, _RELEASE = 2.2, 0.8, 4.0

# Two extremities touch each other once, not once in each direction.
_CAN_TOUCH = np.flatnonzero(
    np.isin(SKIN.movers, anatomy.EXTREMITIES)
    & ~(np.isin(SKIN.obstacles, anatomy.EXTREMITIES) & (SKIN.movers < SKIN.obstacles))
)


class Touches(struct.PyTreeNode):
    """The nearest pairs of solids in each frame. The axes are (slot, frame)."""

    movers: Int[Array, "slot frame"]
    obstacles: Int[Array, "slot frame"]
    points: Int[Array, "slot frame"]
    """The mover's nearest skin point."""
    cells: Vec3
    """The place that it touches, counted in cells of the obstacle's field, which scale with it."""
    reach_cm: Float[Array, "slot frame"]
    """How far apart they may be."""


def reach_cm(gap_cm: Array) -> Array:
    """How wide a gap may become. A touch is held, and the hold lets go gradually as it opens."""
    return _HELD_CM + _RELEASE * jax.nn.relu(gap_cm - _TOUCHING_CM)


def find_touches(geometry: BodyGeometry, joints: Rigid) -> Touches:
    probes = SKIN[_CAN_TOUCH]

    def nearest(tile: Rigid) -> tuple[Array, Array]:
        depth, point = surface.greatest_with_index(probes.depths_cm(geometry, tile), 1)
        return depth[:, 0], point[:, 0]

    depths, points = map_tiles(nearest, joints)
    depths, chosen = (array.T for array in jax.lax.top_k(depths.T, SLOTS))
    found = probes[chosen]
    movers, obstacles = jnp.asarray(found.movers), jnp.asarray(found.obstacles)
    points = jnp.take_along_axis(points, chosen, 0)
    touches = Touches(movers, obstacles, points, Vec3(depths, depths, depths), reach_cm(-depths))
    touched = _on_surface(geometry, joints, obstacles, touching_cm(geometry, joints, touches))
    corner, spacing = _grids(geometry, obstacles)
    return touches.replace(cells=(touched - corner).map(jnp.divide, spacing))


def touched_places_cm(geometry: BodyGeometry, joints: Rigid, touches: Touches) -> Vec3:
    """The places on this body's skin that the source's correspond to, in the obstacles' frames."""
    corner, spacing = _grids(geometry, touches.obstacles)
    scaled = corner + touches.cells.map(jnp.multiply, spacing)
    return _on_surface(geometry, joints, touches.obstacles, scaled)


def touching_cm(geometry: BodyGeometry, joints: Rigid, touches: Touches) -> Vec3:
    """The touching points in their obstacles' frames."""
    mover, obstacle = carriers(joints, touches)
    points = Vec3.from_array(geometry.skin.points_cm)[touches.movers, touches.points]
    world = materialise(mover.apply(materialise(points)) - obstacle.origin)
    return materialise(obstacle.rotation.inverse().rotate(world))


def carriers(joints: Rigid, touches: Touches) -> tuple[Rigid, Rigid]:
    """The frames of the movers and of the obstacles."""
    table = jnp.asarray(anatomy.SOLID_CARRIERS, jnp.int32)

    def pick(solids: Array) -> Rigid:
        chosen = table[solids]
        return joints.map(
            lambda rows: jnp.take_along_axis(rows, chosen, 0, mode="promise_in_bounds")
        )

    return materialise((pick(touches.movers), pick(touches.obstacles)))


def _on_surface(geometry: BodyGeometry, joints: Rigid, solids: Array, places_cm: Vec3) -> Vec3:
    def step(_: Array, places: Vec3) -> Vec3:
        distance, normal = with_slope(
            lambda at: surface.solid_distance_cm(geometry, joints, solids, at), places
        )
        return places - normal * (distance / jnp.maximum(normal.squared_norm(), 0.5))

    return jax.lax.fori_loop(0, 2, step, places_cm)


def _grids(geometry: BodyGeometry, solids: Array) -> tuple[Vec3, Vec3]:
    fields = geometry.fields_cm
    return Vec3.from_array(fields.corners)[solids], Vec3.from_array(fields.spacings)[solids]
