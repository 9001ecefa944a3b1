"""The zero-moment point, and the polygon of the planted soles that it belongs in."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.frames import REFERENCE_FPS, Timeline
from mpxjax.energy.placement import Placement, centre_of_mass_cm
from mpxjax.geometry.arrays import materialise
from mpxjax.geometry.vectors import Vec3

_GRAVITY_CM_PER_FRAME2 = 981.0 / REFERENCE_FPS**2
_SIDES = np.linspace(0, 2 * np.pi, 8, endpoint=False)
_SPAN_KNOTS = 2
"""Acceleration is taken across 0.2 s each way. From frame to frame, noise outweighs gravity."""


def zero_moment_point_cm(geometry: BodyGeometry, timeline: Timeline, placement: Placement) -> Vec3:
    """Of the whole mass at its centre, as for an inverted pendulum: (frame,), on the floor."""
    centre, span = centre_of_mass_cm(geometry, placement), _SPAN_KNOTS * timeline.knot_frames
    before, after = (timeline.shifted(side * span) for side in (-1, 1))
    inside = (after - before == 2 * span).astype(centre.z.dtype)
    centre = materialise(centre)
    acceleration = (centre[before] + centre[after] - centre * 2.0) * (timeline.rate / span) ** 2
    return (centre - acceleration * (inside * centre.z / _GRAVITY_CM_PER_FRAME2)).on_floor()


def along_sides(heading_rad: Float[Array, ""], points: Vec3) -> Float[Array, "side *shape"]:
    """How far the points lie towards each of the polygon's eight sides."""
    angles = jnp.asarray(_SIDES, points.x.dtype) + heading_rad
    angles = angles.reshape(-1, *[1] * points.x.ndim)
    return jnp.cos(angles) * points.x[None] + jnp.sin(angles) * points.y[None]


def support_polygon_cm(
    heading_rad: Float[Array, ""], corners_cm: Vec3, planted: Float[Array, "foot frame"]
) -> Float[Array, "side frame"]:
    """The tightest octagon about the planted soles' corners; about both soles in flight."""
    lifted = planted < planted.max(0, keepdims=True)
    return jnp.where(lifted[None], -jnp.inf, along_sides(heading_rad, corners_cm).max(2)).max(1)
