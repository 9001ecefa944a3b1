"""Frames of reference from pairs of directions, on the host."""

import itertools

import numpy as np
from jaxtyping import Float

from mpxjax.motion.kinematics import to_matrices, to_vectors

Direction = Float[np.ndarray, "*batch 3"]
Frame = Float[np.ndarray, "*batch 3 3"]

LEFT, UP, AHEAD = np.eye(3)
"""The axes of SMPL-X's rest pose."""


def unit(vectors: Direction) -> Direction:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def degrees_between(first: Direction, second: Direction) -> Float[np.ndarray, "*batch"]:
    sine = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.degrees(np.arctan2(sine, (first * second).sum(-1)))


def matching(ours: tuple[Direction, Direction], theirs: tuple[Direction, Direction]) -> Frame:
    """The rotation that takes our first direction to theirs, and our second as near as it can."""
    return _frame(*theirs) @ _frame(*ours).T


def swing(start: Direction, end: Direction, most_deg: float = 180.0) -> Frame:
    """The least rotation from one direction towards another."""
    angles = np.radians(np.minimum(degrees_between(start, end), most_deg))
    return to_matrices(unit(np.cross(start, end)) * angles[..., None])


def blend(first: Frame, second: Frame, fraction: float | Float[np.ndarray, "*batch 1"]) -> Frame:
    return first @ to_matrices(fraction * to_vectors(first.mT @ second))


def mean_frame(frames: Frame) -> Frame:
    """The rotation nearest to the mean of the matrices."""
    left, _, right = np.linalg.svd(frames.reshape(-1, 3, 3).mean(0))
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def nearest_square_frame(frame: Frame) -> Frame:
    """The nearest of the 24 rotations that take axes to axes."""
    pairs = itertools.product([*np.eye(3), *-np.eye(3)], repeat=2)
    square = np.array([[x, y, np.cross(x, y)] for x, y in pairs if x @ y == 0])
    return square[(square * frame).sum((1, 2)).argmax()]


def _frame(first: Direction, second: Direction) -> Frame:
    first = unit(first) if first.any() else UP
    third = np.cross(first, second)
    if np.linalg.norm(third) < 1e-9:  # Any second direction is then as good as another.
        third = np.cross(first, np.eye(3)[np.abs(first).argmin()])
    third = unit(third)
    return np.stack([first, np.cross(third, first), third], axis=-1)
