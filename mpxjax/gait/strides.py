"""Cuts a motion into strides, whichever way it travels, and on a treadmill too."""

import dataclasses

import numpy as np
import scipy
from jaxtyping import Float
from scipy import ndimage

from mpxjax.body import anatomy
from mpxjax.motion.kinematics import UP, Posed, velocity
from mpxjax.motion.skeletons.axes import unit

_TRAVEL_SIGMA_S = 0.3
_LEAST_SWING_LEGS = 0.15
_SLOWEST_LEGS_S = 0.15
_STRIDE_S = (0.3, 3.0)
_STEPS_IN_A_STRIDE = 2
_NEAR_FLOOR_LEGS, _FLOOR_WINDOW_S = 0.06, 0.7


@dataclasses.dataclass(frozen=True)
class Stride:
    """Two steps. Times are in frames, and fall between them."""

    start: float
    middle: float
    end: float

    @property
    def frames(self) -> slice:
        return slice(round(self.start), round(self.end))

    def ends_of(self, path: Float[np.ndarray, "frame axis"]) -> Float[np.ndarray, "2 axis"]:
        times = np.arange(len(path))
        return np.stack([np.interp([self.start, self.end], times, axis) for axis in path.T], axis=1)


def find_strides(
    joints: Float[np.ndarray, "frame joint 3"], leg_m: float, fps: float
) -> list[Stride]:
    """A step ends when one ankle is farthest ahead of the other, along the way of travel.

    That is the coordinate method of Zeni et al. (2008), with the other ankle for a reference.
    Unlike contacts, it needs no threshold of height or speed. Every step starts a stride.
    """
    pelvis = joints[:, anatomy.PELVIS, :UP] / leg_m
    travel = ndimage.gaussian_filter1d(velocity(pelvis, fps), _TRAVEL_SIGMA_S * fps, axis=0)
    left, right = joints[:, anatomy.ANKLES, :UP].swapaxes(0, 1) / leg_m
    lead = np.sum((left - right) * unit(travel), axis=1)
    steps = sorted((time, side) for side in (1, -1) for time in _peaks(side * lead))

    strides = []
    for index in range(len(steps) - _STEPS_IN_A_STRIDE):
        times, sides = zip(*steps[index : index + _STEPS_IN_A_STRIDE + 1], strict=True)
        stride = Stride(*times)
        seconds = (stride.end - stride.start) / fps
        length = np.linalg.norm(np.subtract(*stride.ends_of(pelvis)))
        alternates = sides[0] == -sides[1] == sides[2]
        is_timely = _STRIDE_S[0] <= seconds <= _STRIDE_S[1]
        if alternates and is_timely and length > _SLOWEST_LEGS_S * seconds:
            strides.append(stride)
    return strides


def belt_travel(posed: Posed, fps: float) -> Float[np.ndarray, "frame 3"]:
    """How far in metres a level belt at one speed has carried the feet; zero on firm ground."""
    leg_m, corners = float(posed.geometry.measures.leg_m), posed.sole_corners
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


def _peaks(values: Float[np.ndarray, "frame"]) -> list[float]:
    """Each at the top of the parabola through its three frames."""
    # Low ends let a peak near the start or the end of a short clip stand out as the others do.
    padded = np.pad(values, 1, constant_values=values.min())
    frames = scipy.signal.find_peaks(padded, prominence=_LEAST_SWING_LEGS)[0] - 1
    frames = frames[(frames > 0) & (frames < len(values) - 1)]
    before, at, after = (values[frames + shift] for shift in (-1, 0, 1))
    return (frames + (before - after) / np.minimum(2 * (before - 2 * at + after), -1e-12)).tolist()
