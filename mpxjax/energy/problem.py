"""One clip on one body: the geometric copy, and the targets and allowances that judge a motion."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from mpxjax._errors import InputError
from mpxjax.body.anatomy import BLOCK_CARRIERS
from mpxjax.body.body import Body
from mpxjax.body.geometry import CM_PER_M, BodyGeometry
from mpxjax.energy.aims import Aims, take_aim
from mpxjax.energy.frames import knot_frames, map_tiles
from mpxjax.energy.placement import Placement, place, trunk_lean_deg
from mpxjax.energy.source import Source, analyse
from mpxjax.geometry.arrays import masked_quantile
from mpxjax.geometry.vectors import Vec3
from mpxjax.motion.clip import Clip

LEAST_ALLOWANCE_CM = 1.0

LeanSlopes = tuple[float, float]
"""Degrees of forward and of side lean for each metre of hip width."""
LEAN_SLOPES: LeanSlopes = (150.0, 65.0)


class Problem(struct.PyTreeNode):
    """A pytree that holds all that the terms need. Only its three properties are public."""

    source: Source
    geometry: BodyGeometry
    """Of the target body."""
    copy_root_cm: Vec3
    """(frame,)."""
    copy_lean_deg: Float[Array, "2 frame"]
    """Forward, and to the left."""
    anchors_cm: Vec3
    """Where each toe belongs while it is pinned: (foot, frame), on the floor."""
    allowance_cm: Float[Array, "pair"]
    more_lean_deg: Float[Array, "2"]
    """What hip width adds to mean forward and side lean."""
    aims: Aims

    @property
    def copy_rotations(self) -> Float[Array, "frame 23 3"]:
        """The geometric copy's local rotation vectors."""
        return self.source.rotations.log().to_array().swapaxes(-2, -3)

    @property
    def copy_root(self) -> Float[Array, "frame 3"]:
        """The geometric copy's pelvis, in metres."""
        return self.copy_root_cm.to_array() / CM_PER_M + self.source.origin_m[..., None, :]

    @property
    def frame_mask(self) -> Float[Array, "frame"]:
        """One for each frame that counts, and zero for a leading T-pose."""
        return self.source.timeline.mask


def make_problem(clip: Clip, body: Body, *, lean_slopes: LeanSlopes = LEAN_SLOPES) -> Problem:
    """The problem of moving `clip` onto `body`.

    Problems of equal length and frame rate have the same structure, so they stack for `jax.vmap`.
    `lean_slopes` are the degrees of forward and of side lean that a metre of hip width adds.
    """
    check_same_model(clip, body)
    source = analyse(clip.take, clip.body.geometry, clip.fps, knot_frames(clip.fps))
    return adapt(source, body.geometry, lean_slopes)


def check_same_model(clip: Clip, body: Body) -> None:
    if clip.body.model.digest != body.model.digest:
        raise InputError(
            f"{clip.name} is on the model {clip.body.model.identity}, but {body.name} is of "
            f"{body.model.identity}. Load both with the same model."
        )


@jax.jit
def adapt(source: Source, geometry: BodyGeometry, lean_slopes: LeanSlopes) -> Problem:
    """The part of `make_problem` that depends on the target body."""
    timeline, performer, target = source.timeline, source.measures, geometry.measures
    stride, rise = target.leg_m / performer.leg_m, target.hip_height_m / performer.hip_height_m
    root = Vec3(source.root_cm.x * stride, source.root_cm.y * stride, source.root_cm.z * rise)
    copy = place(geometry, source.rotations, root)
    hover = masked_quantile(_lowest_cm(geometry, copy), source.grounded, 0.5)
    root, copy = root.replace(z=root.z - hover), copy.raised(-hover)

    wider_m = target.hip_width_m - performer.hip_width_m
    more_lean = jnp.array([slope * wider_m for slope in lean_slopes])
    inherited = jnp.maximum(source.overlap_cm, geometry.rest_overlap_cm)
    return Problem(
        source=source,
        geometry=geometry,
        copy_root_cm=root,
        copy_lean_deg=jnp.stack(trunk_lean_deg(copy)),
        anchors_cm=copy.toes_cm.on_floor().map(
            lambda path: jax.vmap(_interval_means)(path, source.pinned)
        ),
        allowance_cm=jnp.maximum(inherited, LEAST_ALLOWANCE_CM),
        more_lean_deg=more_lean,
        aims=take_aim(
            source.habits,
            geometry,
            timeline,
            copy,
            planted=source.planted,
            heading_rad=source.heading_rad,
            inherited_cm=source.overlap_cm,
            stride=stride,
            more_lean_deg=more_lean,
        ),
    )


def _lowest_cm(geometry: BodyGeometry, placement: Placement) -> Float[Array, "frame"]:
    """The height of the body's lowest point, so that a lying body rests on the floor too."""
    points = Vec3.from_array(geometry.query_points_cm)[..., None]
    blocks = placement.joints[BLOCK_CARRIERS]
    skin = map_tiles(lambda tile: tile[:, None].apply(points).z.min((0, 1)), blocks)
    return jnp.minimum(skin, placement.sole_corners_cm.z.min((0, 1)))


def _interval_means(
    values: Float[Array, "frame"], flags: Float[Array, "frame"]
) -> Float[Array, "frame"]:
    """In each run of set flags, the mean of its values."""
    intervals = jnp.cumsum(jnp.diff(flags, prepend=0.0) > 0, dtype=jnp.int32)
    sums, counts = (
        jax.ops.segment_sum(summand, intervals, len(flags) + 1, indices_are_sorted=True)
        for summand in (values * flags, flags)
    )
    return (sums / jnp.maximum(counts, 1.0))[intervals]
