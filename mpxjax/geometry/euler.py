"""Euler angles that stay continuous over time, on the host."""

import numpy as np
from jaxtyping import Float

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
    sum_length, half_sum = _signed_polar((w + z) + 1j * (y + x))
    difference_length, half_difference = _signed_polar((w - z) + 1j * (y - x))
    middle = np.unwrap(2 * np.arctan2(sum_length, difference_length) - np.pi / 2, axis=0)
    angles = np.stack([half_sum + half_difference, middle, half_sum - half_difference], axis=-1)
    return angles - 2 * np.pi * np.round(angles[:1] / (2 * np.pi))


def _signed_polar(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A length of either sign and a continuous phase. At zero length the phase holds its value."""
    known = np.abs(series) > _LOCKED
    frames = np.arange(len(series))[:, None]
    latest_known = np.maximum.accumulate(np.where(known, frames, known.argmax(0)), axis=0)
    phase = np.angle(np.take_along_axis(series, latest_known, axis=0))
    phase = np.unwrap(phase, period=np.pi, axis=0)
    return (series * np.exp(-1j * phase)).real, phase
