"""Frames of reference from pairs of directions, on the host."""

import itertools

import numpy as np
from jaxtyping import Float

from mpxjax.motion.kinematics import to_matrices, to_vectors

Direction = Float[np.ndarray, "*batch 3"]
Frame = Float[np.ndarray, "*batch 3 3"]

LEFT, UP, AHEAD = np.eye(3)
"""The axes of SMPL-X's rest pose."""

_NEXT = np.array([1, 2, 0])
_PAIRS = itertools.product([*np.eye(3), *-np.eye(3)], repeat=2)
_SQUARE_FRAMES = np.array([[x, y, np.cross(x, y)] for x, y in _PAIRS if x @ y == 0])


def cross(a: Direction, b: Direction) -> Direction:
    """`np.cross`, whose checks cost more than the product does."""
    return (a * b.take(_NEXT, -1) - a.take(_NEXT, -1) * b).take(_NEXT, -1)


def unit(vectors: Direction) -> Direction:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def degrees_between(first: Direction, second: Direction) -> Float[np.ndarray, "*batch"]:
    sine = np.linalg.norm(cross(first, second), axis=-1)
    return np.degrees(np.arctan2(sine, (first * second).sum(-1)))


def matching(ours: tuple[Direction, Direction], theirs: tuple[Direction, Direction]) -> Frame:
    """The rotation that takes our first direction to theirs, and our second as near as it can."""
    return _frame(*theirs) @ _frame(*ours).mT


def swing(start: Direction, end: Direction, most_deg: float = 180.0) -> Frame:
    """The least rotation from one direction towards another. Opposite ones get some half turn."""
    degrees = degrees_between(start, end)[..., None]
    across = cross(start, np.where(degrees > 180 - 1e-4, [0.6, 0.48, 0.64], end))
    return to_matrices(unit(across) * np.radians(np.minimum(degrees, most_deg)))


def blend(first: Frame, second: Frame, fraction: float | Float[np.ndarray, "*batch 1"]) -> Frame:
    return first @ to_matrices(fraction * to_vectors(first.mT @ second))


def nearest_frame(matrices: Float[np.ndarray, "*batch 3 3"]) -> Frame:
    """The rotation nearest to each matrix."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def hinge_bend(upper: Direction, lower: Direction, hinge: Direction, dots: np.ndarray) -> Direction:
    """Rotation vectors about the hinge, which turn `lower` to those dot products with `upper`."""
    # The dot product is a sinusoid in the bend.
    level = (upper @ hinge) * (lower @ hinge)
    cosine, sine = upper @ lower - level, upper @ cross(hinge, lower)
    wanted = np.clip((dots - level) / np.hypot(cosine, sine), -1, 1)
    return (np.arctan2(sine, cosine) + np.arccos(wanted))[:, None] * hinge


def nearest_square_frame(frame: Frame) -> Frame:
    """The nearest of the 24 rotations that take axes to axes."""
    return _SQUARE_FRAMES[(_SQUARE_FRAMES * frame).sum((1, 2)).argmax()]


def _frame(first: Direction, second: Direction) -> Frame:
    first = unit(first) if first.any() else UP
    third = cross(first, second)
    if np.linalg.norm(third) < 1e-9:  # Any second direction is then as good as another.
        third = cross(first, np.eye(3)[np.abs(first).argmin()])
    third = unit(third)
    return np.stack([first, cross(third, first), third], axis=-1)
