"""Look-ups in a stack of signed-distance grids. Distances are negative inside."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.geometry.arrays import Values, materialise
from mpxjax.geometry.vectors import Vec3


class Fields(struct.PyTreeNode):
    """One cubic grid for each of several solids, each in its solid's own frame."""

    distances: Float[Values, "solid node node node"]
    """Signed distance at each node. Every node on a grid's boundary is outside."""
    corners: Float[Values, "solid 3"]
    """Position of node (0, 0, 0)."""
    spacings: Float[Values, "solid 3"]
    """Distance between nodes along each axis."""


def distance(fields: Fields, solids: Int[Array, "*#shape"], points: Vec3) -> Float[Array, "*shape"]:
    """Trilinear signed distance. Beyond a grid, the distance to the grid is added."""
    position, beyond = _locate(fields, solids, points)
    last_cell = fields.distances.shape[-1] - 2
    cell = position.map(lambda along: jnp.minimum(jnp.floor(along), last_cell))
    first_node, fraction = _node_index(fields, solids, cell), position - cell
    nodes = fields.distances.shape[-1]

    def bilinear(face: Array) -> Array:
        def along_z(row: int) -> Array:
            low, high = (
                _read(fields, first_node + (face * nodes + row) * nodes + k) for k in (0, 1)
            )
            return _mix(low, high, fraction.z)

        return _mix(along_z(0), along_z(1), fraction.y)

    # A loop's inputs are always stored. Unrolled, XLA would work out the points anew for each of
    # the eight reads wherever `materialise` has no effect, and take several times as long.
    near_face, far_face = jax.lax.map(bilinear, jnp.arange(2, dtype=jnp.int32))
    return _mix(near_face, far_face, fraction.x) + beyond


def rough_distance(
    fields: Fields, solids: Int[Array, "*#shape"], points: Vec3
) -> Float[Array, "*shape"]:
    """The distance at the nearest node: one read in place of eight, and off by up to a cell."""
    position, beyond = _locate(fields, solids, points)
    nearest = materialise(_node_index(fields, solids, position.map(lambda along: along + 0.5)))
    return _read(fields, nearest) + beyond


def _locate(fields: Fields, solids: Array, points: Vec3) -> tuple[Vec3, Array]:
    """The nearest place within the grid, counted in cells, and how far away it is."""
    spacing = Vec3.from_array(fields.spacings)[solids]
    unbounded = (points - Vec3.from_array(fields.corners)[solids]).map(jnp.divide, spacing)
    last_node = fields.distances.shape[-1] - 1
    position = unbounded.map(lambda along: jnp.clip(along, 0, last_node))
    return position, (unbounded - position).map(jnp.multiply, spacing).norm()


def _node_index(fields: Fields, solids: Array, node: Vec3) -> Int[Array, "*shape"]:
    nodes = fields.distances.shape[-1]
    index = solids.astype(jnp.int32)
    for along in (node.x, node.y, node.z):
        index = index * nodes + along.astype(jnp.int32)
    return index


def _read(fields: Fields, index: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
    # Flat gathers are several times faster than `map_coordinates`.
    flat = jnp.ravel(fields.distances)
    return flat.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _mix(low: Array, high: Array, fraction: Array) -> Array:
    return low + fraction * (high - low)
