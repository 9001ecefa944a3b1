"""Which point of each sole grips the floor, and the path on which that point would not slip."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.body.physique import Physique
from mpxjax.energy import surface
from mpxjax.energy.frames import Timeline
from mpxjax.geometry.arrays import ramp
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3

# A foot grips fully at the first of each pair, and not at all at the second. They are for a leg of
# the reference length, and scale with the source's.
_REFERENCE_LEG_M = 0.75
_HEIGHT_CM = (3.5, 7.0)
_SPEED_CM_PER_FRAME = (0.6, 1.4)
_SOLE_CM = 0.6
"""Points this close to a foot's lowest may be the one that grips."""

_FADE_FRAMES = 4.0
"""A foot's shift dies away over about this long once it leaves the floor."""
_GRIP_STIFFNESS = 3e4


class Footwork(struct.PyTreeNode):
    """Read from the source. The axes are (foot, frame)."""

    grip: Float[Array, "foot frame"]
    """From zero in the air to one on the floor."""
    points: Int[Array, "foot frame"]
    """The skin point that grips until the next frame. It travels from heel to toe in a step."""


def find_footwork(
    physique: Physique, timeline: Timeline, joints: Rigid, planted: Float[Array, "foot frame"]
) -> Footwork:
    size = physique.measures.leg_m / _REFERENCE_LEG_M
    feet = surface.foot_points_cm(physique.skin, joints) * (1 / size)
    lowest = feet.z.min(1)
    above_sole = jax.nn.relu(feet.z - lowest[:, None] - _SOLE_CM)

    def stillest(step: int) -> tuple[Array, Array]:
        other = timeline.shifted(step)
        elapsed = jnp.abs(other - jnp.arange(timeline.frames)).astype(lowest.dtype)
        speed = (feet[..., other] - feet).norm() * (timeline.rate / timeline.lag)
        negated, point = surface.greatest_with_index(-speed - 4 * above_sole, 1)
        # At a clip's end there is no frame to compare with on this side.
        return jnp.where(elapsed[None] > 0, -negated[:, 0], jnp.inf), point[:, 0]

    (arriving, _), (leaving, points) = stillest(-timeline.lag), stillest(timeline.lag)
    speed = jnp.nan_to_num(jnp.minimum(arriving, leaving), posinf=0.0)
    still = ramp(lowest, *_HEIGHT_CM[::-1]) * ramp(speed, *_SPEED_CM_PER_FRAME[::-1])
    # The source's own contacts bridge the noise of a poor capture, but their ends are generous.
    before, after = (planted[:, timeline.shifted(side * timeline.lag)] for side in (-1, 1))
    return Footwork(jnp.maximum(still, before * planted * after) * timeline.mask[None], points)


def gripping_points_cm(footwork: Footwork, feet_cm: Vec3) -> Vec3:
    """From (foot, point, frame) to (foot, frame)."""
    return feet_cm.map(lambda axis: jnp.take_along_axis(axis, footwork.points[:, None], 1)[:, 0])


def settling_shift_cm(footwork: Footwork, timeline: Timeline, feet_cm: Vec3) -> Vec3:
    """The least (foot, frame) shift that puts a gripping foot on the floor and holds it still.

    Each axis is a chain of springs along time: stiff ones undo the slip or the height where the
    foot grips, and soft ones let the shift fade in the air. That is one tridiagonal system.
    """
    grip, mask = footwork.grip, timeline.mask[None]
    following = timeline.shifted(1)
    slip = gripping_points_cm(footwork, feet_cm[..., following] - feet_cm)
    linked = mask * (following > jnp.arange(timeline.frames)).astype(mask.dtype)[None]
    fade = (_FADE_FRAMES * timeline.rate) ** 2

    # These stiffnesses undo the share `grip` of a slip or a height, and so set in gently.
    def against(stiffness: Array | float, share: Array) -> Array:
        return stiffness * share / (1 - share + _FADE_FRAMES**2 / _GRIP_STIFFNESS)

    hold = linked * against(fade, jnp.minimum(grip, grip[:, following]))
    pulls = jnp.stack([hold * slip.x, hold * slip.y], axis=-1)
    along = _solve_chain(
        jnp.ones_like(grip), linked * fade + hold, pulls - jnp.roll(pulls, 1, axis=1)
    )
    lowest, press = feet_cm.z.min(1), against(2 * _FADE_FRAMES * timeline.rate**0, grip)
    links = jnp.broadcast_to(linked * fade, grip.shape)
    rise = _solve_chain(1 + press, links, (-press * lowest)[..., None])[..., 0]
    return Vec3(along[..., 0], along[..., 1], jnp.maximum(rise, -lowest) * mask)


def _solve_chain(
    tethers: Float[Array, "foot frame"],
    links: Float[Array, "foot frame"],
    forces: Float[Array, "foot frame axis"],
) -> Float[Array, "foot frame axis"]:
    """Beads that are tethered to zero, and each linked to the next. The last link must be zero."""
    before = jnp.roll(links, 1, axis=1)
    return jax.lax.linalg.tridiagonal_solve(-before, tethers + before + links, -links, forces)
