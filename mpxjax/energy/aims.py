"""What the refined terms keep of a source, and what that comes to on another body."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.nn import relu
from jaxtyping import Array, Float

from mpxjax.body import anatomy
from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy import footwork, stance, surface, touches
from mpxjax.energy.frames import Timeline
from mpxjax.energy.overlap import BLOCKS, SKIN, both_ways
from mpxjax.energy.placement import Placement, trunk_lean_deg
from mpxjax.geometry.arrays import ramp
from mpxjax.geometry.rotations import Quat
from mpxjax.geometry.vectors import Vec3

_UPRIGHT_DEG = (30.0, 60.0)
_MOST_SWAY_GAIN = 2.0
_STABILITY_MARGIN_CM = 1.0

# Points sample the skin, so keeping them just clear keeps what lies between them out.
_CLEARANCE_CM = 0.3
FLESH_CM = 2.0

_IS_EXTREMITY = np.isin(SKIN.movers, anatomy.EXTREMITIES)
# A rigid block overstates how far a belly folds onto a thigh, so the source's depth is no fault.
_MOST_INHERITED_CM = np.where(np.isin(SKIN.obstacles, anatomy.TRUNK_BLOCKS), np.inf, FLESH_CM)
_AS_BLOCKS = np.argmax(
    (SKIN.movers[:, None] == BLOCKS.movers) & (SKIN.obstacles[:, None] == BLOCKS.obstacles), axis=1
)


class Habits(struct.PyTreeNode):
    """How the source meets the floor and itself. It holds for any body."""

    footwork: footwork.Footwork
    touches: touches.Touches
    floor_reach_cm: Float[Array, "block half frame"]
    """How high above the floor each half of a block may be."""
    upright: Float[Array, "frame"]
    """One while the trunk is upright, falling to zero as it tilts."""
    overreach_cm: Float[Array, "side frame"]
    """How far the zero-moment point is beyond each side of the support."""


class Aims(struct.PyTreeNode):
    """`Habits` on one target body."""

    copy_joints_cm: Vec3
    """(joint, frame)."""
    foot_attitudes: Quat
    """The copy's feet in the world: (foot, frame)."""
    grip_points_cm: Vec3
    """In the ankle's frame: (foot, frame)."""
    grip_paths_cm: Vec3
    """Where those points belong in the world."""
    touched_cm: Vec3
    """In the obstacles' frames: (slot, frame)."""
    allowance_cm: Float[Array, "probe"]
    lean_deg: Float[Array, "2 frame"]
    """Forward and to the left."""
    support_cm: Float[Array, "side frame"]
    """How far towards each side the zero-moment point may go."""


def find_habits(
    geometry: BodyGeometry,
    timeline: Timeline,
    placement: Placement,
    planted: Float[Array, "foot frame"],
    heading_rad: Float[Array, ""],
) -> Habits:
    joints = placement.joints
    trunk = placement.joints_cm[anatomy.NECK] - placement.joints_cm[anatomy.PELVIS]
    tilt_deg = jnp.degrees(jnp.arctan2(trunk.on_floor().norm(), trunk.z))
    point = stance.zero_moment_point_cm(geometry, timeline, placement)
    polygon = stance.support_polygon_cm(heading_rad, placement.sole_corners_cm, planted)
    return Habits(
        footwork=footwork.find_footwork(geometry, timeline, joints, planted),
        touches=touches.find_touches(geometry, joints),
        floor_reach_cm=touches.reach_cm(surface.lowest_of_halves_cm(geometry.skin, joints)),
        upright=ramp(tilt_deg, *_UPRIGHT_DEG[::-1]) * timeline.mask,
        overreach_cm=relu(stance.along_sides(heading_rad, point) - polygon),
    )


def skin_allowance_cm(
    geometry: BodyGeometry, inherited_cm: Float[Array, "pair"]
) -> Float[Array, "probe"]:
    """Extremities stay clear. Thighs and upper arms may overlap as flesh gives, but no further."""
    at_rest = both_ways(geometry.rest_overlap_cm) + FLESH_CM
    inherited = jnp.clip(both_ways(inherited_cm)[_AS_BLOCKS], 1.0, _MOST_INHERITED_CM)
    return jnp.where(_IS_EXTREMITY, -_CLEARANCE_CM, jnp.maximum(at_rest[_AS_BLOCKS], inherited))


def take_aim(
    habits: Habits,
    geometry: BodyGeometry,
    timeline: Timeline,
    copy: Placement,
    *,
    planted: Float[Array, "foot frame"],
    heading_rad: Float[Array, ""],
    inherited_cm: Float[Array, "pair"],
    stride: float,
    more_lean_deg: Float[Array, "2"],
) -> Aims:
    """`stride` is the ratio of leg lengths. `more_lean_deg` is forward, and of the mean sway."""
    feet = footwork.read_feet(geometry.skin, timeline, copy.joints, habits.footwork)
    grips, ankles = feet.grips_cm, copy.ankles
    shift = footwork.settling_shift_cm(habits.footwork, timeline, feet)

    upright, (forward, left) = habits.upright, trunk_lean_deg(copy)
    sway = jnp.sum(upright * jnp.abs(left)) / jnp.maximum(upright.sum(), 1.0)
    more_sway = jnp.clip(more_lean_deg[1] / (sway + 1e-3), -1.0, _MOST_SWAY_GAIN - 1)
    polygon = stance.support_polygon_cm(heading_rad, copy.sole_corners_cm + shift[:, None], planted)
    return Aims(
        copy_joints_cm=copy.joints_cm,
        foot_attitudes=ankles.rotation,
        grip_points_cm=ankles.rotation.inverse().rotate(grips - ankles.origin),
        grip_paths_cm=grips + shift,
        touched_cm=touches.touched_places_cm(geometry, copy.joints, habits.touches),
        allowance_cm=skin_allowance_cm(geometry, inherited_cm),
        lean_deg=jnp.stack(
            [forward + upright * more_lean_deg[0], left * (1 + upright * more_sway)]
        ),
        support_cm=polygon + habits.overreach_cm * stride + _STABILITY_MARGIN_CM,
    )
