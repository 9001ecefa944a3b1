"""Euler angles that stay continuous over time, on the host."""

import numpy as np
from jaxtyping import Float

Series = Float[np.ndarray, "frame joint"]

# Nearer to gimbal lock than this, float32 input no longer says how the outer angles share a turn.
_LOCKED = 1e-6


def continuous_yzx(
    quaternions: Float[np.ndarray, "frame joint xyzw"],
) -> Float[np.ndarray, "frame joint 3"]:
    """Angles (a, b, c) in radians, with R = Ry(a) Rz(b) Rx(c), that never jump between frames.

    A quaternion splits into two complex numbers, whose phases are (a + c) / 2 and (a − c) / 2 and
    whose lengths give b. Letting a length pass through zero to negative values, instead of letting
    its phase jump by π, carries the angles through gimbal lock.
    """
    x, y, z, w = np.moveaxis(quaternions, -1, 0)
    sum_length, half_sum = _signed_polar(w + z, y + x)
    difference_length, half_difference = _signed_polar(w - z, y - x)
    middle = _unwrap(2 * np.arctan2(sum_length, difference_length) - np.pi / 2, 2 * np.pi)
    angles = half_sum + half_difference, middle, half_sum - half_difference
    return np.stack([a - 2 * np.pi * np.round(a[:1] / (2 * np.pi)) for a in angles], axis=-1)


def _signed_polar(real: Series, imaginary: Series) -> tuple[Series, Series]:
    """A length of either sign and a continuous phase. At zero length the phase holds its value."""
    length = np.sqrt(real * real + imaginary * imaginary)
    phase = held = np.arctan2(imaginary, real)
    if not (known := length > _LOCKED).all():
        frames = np.arange(len(phase))[:, None]
        latest_known = np.maximum.accumulate(np.where(known, frames, known.argmax(0)), axis=0)
        held = np.take_along_axis(phase, latest_known, axis=0)
    continuous = _unwrap(held, np.pi)
    return length * np.cos(continuous - phase), continuous


def _unwrap(angles: Series, period: float) -> Series:
    """`np.unwrap` along time, in a fifth of its time."""
    jumps = np.rint(np.diff(angles, axis=0, prepend=angles[:1]) / period)
    return angles - period * jumps.cumsum(0)
