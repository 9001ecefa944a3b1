"""What a clip asks of any body. It is worked out once a clip, on the performer's own body."""

import functools

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from mpxjax.body.anatomy import CORRECTED_JOINTS, HIPS
from mpxjax.body.geometry import CM_PER_M, BodyGeometry
from mpxjax.body.measures import Measures
from mpxjax.energy.aims import Habits, find_habits
from mpxjax.energy.frames import REFERENCE_FPS, Timeline
from mpxjax.energy.overlap import pair_depths_cm
from mpxjax.energy.placement import acceleration_effort, place
from mpxjax.geometry.arrays import masked_quantile, safe_arctan2
from mpxjax.geometry.rotations import Quat
from mpxjax.geometry.vectors import Vec3
from mpxjax.motion.clip import Take

RANGE_MARGIN_RAD = 0.15
INHERITED_QUANTILE = 0.95


class Source(struct.PyTreeNode):
    """A clip in the energy's layout: frames last, and centimetres from `origin_m`."""

    timeline: Timeline
    measures: Measures
    """Of the performer's body."""
    origin_m: Float[Array, "3"]
    """The point of the floor under the first real frame's pelvis, taken as height zero."""
    heading_rad: Float[Array, ""]
    """The direction of the hips' axis in that frame."""
    rotations: Quat
    """(joint, frame)."""
    root_cm: Vec3
    """(frame,)."""
    grounded: Bool[Array, "frame"]
    planted: Float[Array, "foot frame"]
    pinned: Float[Array, "foot frame"]
    mean_rotations: Quat
    """(joint, 1)."""
    range_rad: tuple[Vec3, Vec3]
    """Lower and upper limits of the rotation vectors about the means: (joint, 1) each."""
    overlap_cm: Float[Array, "pair"]
    """The 95th percentile over frames of each pair's depth."""
    effort: Float[Array, "frame"]
    """Of the second difference that starts at each frame."""
    habits: Habits


@functools.partial(jax.jit, static_argnames="knot_frames")
def analyse(take: Take, geometry: BodyGeometry, fps: float, knot_frames: int) -> Source:
    """`knot_frames` follows from `fps`, but fixes shapes: rates that share it share a program."""
    real = jnp.asarray(take.mask)
    root = jnp.asarray(take.root)
    timeline = Timeline(
        real.astype(root.dtype), jnp.asarray(fps / REFERENCE_FPS, root.dtype), knot_frames
    )
    first = jnp.argmax(real)
    origin = root[first].at[2].set(0.0)
    root_cm = Vec3.from_array(root - origin.at[2].set(take.support.floor)[None]) * CM_PER_M
    rotations = Quat.exp(Vec3.from_array(take.rotations[:, :CORRECTED_JOINTS].swapaxes(0, 1)))

    placement = place(geometry, rotations, root_cm)
    hips = (placement.joints_cm[HIPS[0]] - placement.joints_cm[HIPS[1]])[first]
    means = rotations.mean(timeline.mask)
    about_means = (means.inverse() * rotations).log()

    def extreme(sign: float) -> Vec3:
        farthest = (about_means * sign).map(
            lambda angles: jnp.where(real[None], angles, -jnp.inf).max(1, keepdims=True)
        )
        return farthest.map(lambda angles: angles + RANGE_MARGIN_RAD) * sign

    depths = pair_depths_cm(geometry, placement.joints, timeline.mask)
    effort = acceleration_effort(geometry, timeline, placement)
    heading = safe_arctan2(hips.y, hips.x)
    planted = (real[None] & take.support.planted.T).astype(root.dtype)
    return Source(
        timeline=timeline,
        measures=geometry.measures,
        origin_m=origin,
        heading_rad=heading,
        rotations=rotations,
        root_cm=root_cm,
        grounded=real & take.support.grounded,
        planted=planted,
        pinned=(real[None] & take.support.pinned.T).astype(root.dtype),
        mean_rotations=means,
        range_rad=(extreme(-1.0), extreme(1.0)),
        overlap_cm=masked_quantile(depths, real, INHERITED_QUANTILE),
        effort=jnp.pad(effort, (0, timeline.frames - len(effort))),
        habits=find_habits(geometry, timeline, placement, planted, heading),
    )
