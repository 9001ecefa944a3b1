"""The posed skin: where its points are, and how far a point is from each solid."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mpxjax.body import anatomy
from mpxjax.body.geometry import BodyGeometry
from mpxjax.body.model import REST_UP
from mpxjax.body.skin import Skin
from mpxjax.energy.frames import map_tiles
from mpxjax.geometry import fields
from mpxjax.geometry.arrays import Values, combine_rows, greatest, materialise
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3

PROBE_POINTS = 64
"""How many of a block's skin points probe other solids."""

_ALL_BLOCKS = np.arange(len(anatomy.BLOCK_NAMES), dtype=np.int32)


def skin_along(
    skin: Skin, joints: Rigid, axis: int, blocks: Int[np.ndarray, "block"] = _ALL_BLOCKS
) -> Float[Array, "block point frame"]:
    """One world coordinate of the blocks' points, by linear blend skinning.

    It is linear in one row of each joint's transform, so a single product does it.
    """
    rest = skin.points_cm[blocks] + skin.joints_cm[anatomy.BLOCK_CARRIERS[blocks], None]
    from_joints = Vec3.from_array(rest[:, :, None] - skin.joints_cm[None, None])
    weights = skin.weights[blocks]
    blend = jnp.concatenate([*jax.tree.leaves(from_joints * weights), weights], axis=-1)
    direction = Vec3.from_array(jnp.eye(3, dtype=weights.dtype)[axis])
    turned = joints.rotation.inverse().rotate(direction)
    rows = jnp.concatenate([*jax.tree.leaves(turned), jax.tree.leaves(joints.origin)[axis]])
    return combine_rows(blend.reshape(-1, len(rows)), rows).reshape(*weights.shape[:2], -1)


def foot_points_cm(skin: Skin, joints: Rigid) -> Vec3:
    """(foot, point, frame)."""
    return Vec3(*(skin_along(skin, joints, axis, anatomy.FOOT_BLOCKS) for axis in range(3)))


def lowest_of_halves_cm(skin: Skin, joints: Rigid) -> Float[Array, "block half frame"]:
    """The height of the lowest point of each half of each block."""
    return map_tiles(lambda tile: -greatest_of_groups(-skin_along(skin, tile, 2), 2), joints)


def greatest_of_groups(values: Array, groups: int) -> Array:
    """(item, point, frame) to (item, group, frame). Point i is in group i modulo `groups`."""
    items, _, frames = values.shape
    return greatest(values.reshape(items, -1, groups, frames), 1)


def greatest_with_index(
    values_cm: Float[Array, "item point frame"], groups: int
) -> tuple[Float[Array, "item group frame"], Int[Array, "item group frame"]]:
    """`greatest_of_groups` to 0.01 mm and with no gradient, and which point has that value.

    `argmax` over a middle axis is some ten times slower on a CPU than `max`, so the index rides in
    the low bits of a fixed-point value.
    """
    points, scale = values_cm.shape[1], 1024
    fixed_point = (jnp.clip(values_cm, -1000.0, 1000.0) * scale).astype(jnp.int32)
    keys = fixed_point * points + jnp.arange(points, dtype=jnp.int32)[None, :, None]
    value, index = jnp.divmod(greatest_of_groups(materialise(keys), groups), points)
    return value.astype(values_cm.dtype) / scale, index


def solid_distance_cm(
    geometry: BodyGeometry, joints: Rigid, solids: Int[Values, "*#shape"], places_cm: Vec3
) -> Float[Array, "*shape"]:
    """Signed distance from places in their solids' frames. The last axis is the frame."""
    is_trunk = jnp.asarray(solids) == anatomy.TRUNK
    straightened = _straighten(geometry.skin, joints, places_cm)
    at_rest = straightened.map(lambda bent, rigid: jnp.where(is_trunk, bent, rigid), places_cm)
    return fields.distance(geometry.fields_cm, jnp.asarray(solids), materialise(at_rest))


def _straighten(skin: Skin, joints: Rigid, places_cm: Vec3) -> Vec3:
    """Where places in spine1's frame would be if the spine were at rest: skinning, undone."""
    rest, base = Vec3.from_array(skin.joints_cm), int(anatomy.SPINE[0])
    leading = (None,) * (places_cm.x.ndim - 1)

    def carried_by(joint: int) -> Vec3:
        relative = materialise(joints[base].seen_from(joints[joint]))
        return relative[leading].apply(places_cm) + (rest[joint] - rest[base])

    levels = [carried_by(anatomy.PELVIS), places_cm, *map(carried_by, anatomy.SPINE[1:].tolist())]
    height, straight = jax.tree.leaves(levels[2])[REST_UP], levels[0]
    for (low, high), below, above in zip(skin.spine_ramps_cm, levels[:-1], levels[1:], strict=True):
        straight += (above - below) * jnp.clip((height - low) / (high - low), 0.0, 1.0)
    return straight
