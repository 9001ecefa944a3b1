"""Which point of each sole grips the floor, and the path on which that point would not slip."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.body.geometry import BodyGeometry
from mpxjax.body.skin import Skin
from mpxjax.energy import surface
from mpxjax.energy.frames import Timeline, map_tiles
from mpxjax.geometry.arrays import ramp
from mpxjax.geometry.linear import solve_chain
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


class Feet(struct.PyTreeNode):
    """What some motion does with the feet. The axes are (foot, frame)."""

    lowest_cm: Float[Array, "foot frame"]
    grips_cm: Vec3
    """Where the gripping points are."""
    slip_cm: Vec3
    """How far they move by the next frame."""


def find_footwork(
    geometry: BodyGeometry, timeline: Timeline, joints: Rigid, planted: Float[Array, "foot frame"]
) -> Footwork:
    size = geometry.measures.leg_m / _REFERENCE_LEG_M

    def stillest(tile: tuple[Rigid, Rigid]) -> tuple[Array, Array, Array]:
        now, then = (surface.foot_points_cm(geometry.skin, part) * (1 / size) for part in tile)
        lowest = now.z.min(1)
        above_sole = jax.nn.relu(now.z - lowest[:, None] - _SOLE_CM)
        speed = (then - now).norm() * (timeline.rate / timeline.lag)
        negated, point = surface.greatest_with_index(-speed - 4 * above_sole, 1)
        return lowest, -negated[:, 0], point[:, 0]

    def towards(step: Array) -> tuple[Array, Array, Array]:
        other = timeline.shifted(step)
        lowest, speed, point = map_tiles(stillest, (joints, joints[:, other]))
        # At a clip's end there is no frame to compare with on this side.
        return (
            lowest,
            jnp.where((other != jnp.arange(timeline.frames))[None], speed, jnp.inf),
            point,
        )

    (lowest, _), speeds, (_, points) = jax.lax.map(towards, timeline.lag * jnp.array([-1, 1]))
    speed = jnp.nan_to_num(speeds.min(0), posinf=0.0)
    still = ramp(lowest, *_HEIGHT_CM[::-1]) * ramp(speed, *_SPEED_CM_PER_FRAME[::-1])
    # The source's own contacts bridge the noise of a poor capture, but their ends are generous.
    before, after = (planted[:, timeline.shifted(side * timeline.lag)] for side in (-1, 1))
    grip = jnp.maximum(still, before * planted * after) * timeline.mask[None]
    # A point holds for 1/30 s. Passed on in every frame of a fast capture, a grip would creep.
    first, frames = timeline.nearest_real(jnp.zeros((), int)), timeline.shifted(0)
    return Footwork(grip, points[:, frames - (frames - first) % timeline.lag])


def read_feet(skin: Skin, timeline: Timeline, joints: Rigid, footwork: Footwork) -> Feet:
    def of_tile(tile: tuple[Rigid, Array, Array]) -> tuple[Array, Vec3, Vec3]:
        feet = surface.foot_points_cm(skin, tile[0])
        gripping, gripped = (
            feet.map(lambda axis, at=at: jnp.take_along_axis(axis, at[:, None], 1)[:, 0])
            for at in tile[1:]
        )
        return feet.z.min(1), gripping, gripped

    earlier = footwork.points[:, timeline.shifted(-1)]
    lowest, gripping, gripped = map_tiles(of_tile, (joints, footwork.points, earlier))
    return Feet(lowest, gripping, gripped[:, timeline.shifted(1)] - gripping)


def settling_shift_cm(footwork: Footwork, timeline: Timeline, feet: Feet) -> Vec3:
    """The least (foot, frame) shift that puts a gripping foot on the floor and holds it still.

    Each axis is a chain of springs along time: stiff ones undo the slip or the height where the
    foot grips, and soft ones let the shift fade in the air. That is one tridiagonal system.
    """
    grip, mask = footwork.grip, timeline.mask[None]
    following = timeline.shifted(1)
    slip, lowest = feet.slip_cm, feet.lowest_cm
    linked = mask * (following > jnp.arange(timeline.frames)).astype(mask.dtype)[None]
    fade = (_FADE_FRAMES * timeline.rate) ** 2

    # These stiffnesses undo the share `grip` of a slip or a height, and so set in gently.
    def against(stiffness: Array | float, share: Array) -> Array:
        return stiffness * share / (1 - share + _FADE_FRAMES**2 / _GRIP_STIFFNESS)

    hold = linked * against(fade, jnp.minimum(grip, grip[:, following]))
    pulls = jnp.stack([hold * slip.x, hold * slip.y])
    press, loose = against(2 * _FADE_FRAMES, grip), jnp.broadcast_to(linked * fade, grip.shape)
    x, y, rise = solve_chain(
        1 + jnp.stack([0 * press, 0 * press, press]),
        jnp.stack([loose + hold, loose + hold, loose]),
        jnp.concatenate([pulls - jnp.roll(pulls, 1, axis=-1), -(press * lowest)[None]]),
    )
    return Vec3(x, y, jnp.maximum(rise, -lowest) * mask)
