"""Turns walking on the spot into the same walk over the ground."""

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from mpxjax.body import anatomy
from mpxjax.motion.kinematics import UP, Posed, velocity

_SLOWEST_LEGS_S = 0.15
_NEAR_FLOOR_LEGS, _FLOOR_WINDOW_S = 0.06, 0.7


def belt_travel(posed: Posed, fps: float) -> Float[np.ndarray, "frame 3"]:
    """How far in metres a level belt at one speed has carried the feet; zero on firm ground."""
    leg_m, corners = float(posed.geometry.measures.leg_m), posed.sole_corners()
    corners = corners.reshape(len(corners), -1, 3)
    heights, speeds = corners[..., UP], velocity(corners, fps)
    floor = ndimage.minimum_filter1d(heights.min(1), round(_FLOOR_WINDOW_S * fps))
    low = speeds[heights < floor[:, None] + _NEAR_FLOOR_LEGS * leg_m]
    # A low point that rises or falls is landing or lifting off, and does not ride the belt yet.
    rising = np.abs(low[:, UP])
    belt_m_s = np.median(low[rising <= np.median(rising)], axis=0) * [1, 1, 0]

    # Feet that skate in a poor capture do so more slowly than the body travels.
    pelvis_m_s = np.linalg.norm(velocity(posed.joints[:, anatomy.PELVIS, :UP], fps), axis=1).mean()
    least_m_s = max(pelvis_m_s, _SLOWEST_LEGS_S * leg_m)
    is_running = np.linalg.norm(belt_m_s) > least_m_s
    return np.outer(np.arange(len(corners)) / fps, belt_m_s * is_running)
