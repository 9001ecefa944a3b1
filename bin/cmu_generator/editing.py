"""Makes more motion from a take: a longer gait, a bent path, and another manner."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float

from mpxjax.body import anatomy
from mpxjax.body.body import Body
from mpxjax.motion.kinematics import UP, pose_skeleton, to_matrices, to_vectors
from mpxjax.motion.motion import Motion

_CYCLE_S = (0.55, 1.9)
_LEGS = np.concatenate([anatomy.HIPS, anatomy.KNEES, anatomy.ANKLES])
_ARMS = np.concatenate([anatomy.both(name) for name in ("collar", "shoulder", "elbow")])
_TRUNK = np.array([anatomy.joint(f"spine{number}") for number in (1, 2, 3)])
_POSTURES_DEG = {
    "spine1": (4, 0, 1),
    "spine3": (4, 2, 1),
    "neck": (7, 0, 2),
    "left_collar": (0, 4, 4),
    "left_shoulder": (7, 6, 4),
    "left_hip": (0, 4, 1.2),
}
"""The spread of a manner's turn of each joint, about its parent's left, up and forward axes."""
_ELBOW_DEG = 14
_LOPSIDED = 0.35
"""How far the two sides differ, as a share of the spread."""


def cycle_of(take: Motion) -> Motion:
    """The stretch that comes nearest to where it began, with what is left spread all through it.

    Its last frame is its first, a stride further on.
    """
    legs = take.rotations[:, _LEGS].reshape(len(take.root), -1)
    states = np.hstack([legs, 0.1 * take.fps * np.asarray(np.gradient(legs, axis=0))])
    gaps = np.linalg.norm(states[:, None] - states, axis=-1)
    spans_s = -np.subtract.outer(*[np.arange(len(legs)) / take.fps] * 2)
    gaps[(spans_s < _CYCLE_S[0]) | (spans_s > _CYCLE_S[1])] = np.inf
    first, last = np.unravel_index(gaps.argmin(), gaps.shape)
    turns, root = to_matrices(take.rotations[first : last + 1]), take.root[first : last + 1].copy()
    shares = np.linspace(0, 1, len(root))
    closing = to_matrices(shares[:, None, None] * to_vectors(turns[0] @ turns[-1].mT))
    root[:, UP] += shares * (root[0, UP] - root[-1, UP])
    return Motion(to_vectors(closing @ turns), root, take.fps, 0)


def repeated(cycle: Motion, frames: int, start: int) -> Motion:
    laps, within = np.divmod(start + np.arange(frames), len(cycle.root) - 1)
    root = cycle.root[within] + laps[:, None] * (cycle.root[-1] - cycle.root[0])
    return Motion(cycle.rotations[within], root, cycle.fps, 0)


def retimed(motion: Motion, tempo: float) -> Motion:
    """A negative tempo plays it backwards."""
    order = slice(None, None, 1 if tempo > 0 else -1)
    return Motion(motion.rotations[order], motion.root[order], motion.fps * abs(tempo), 0)


def steered(motion: Motion, body: Body, headings_rad: Float[np.ndarray, "frame"]) -> Motion:
    """Turned to the left by so much, about the foot that stands, which therefore does not slide."""
    body_rotations = motion.rotations[:, : anatomy.BODY_JOINTS]
    feet = pose_skeleton(np.asarray(body.rest_joints), body_rotations, motion.root)[1]
    feet = feet[:, anatomy.TOES]
    stillness = 1 / (np.sum(np.diff(feet, axis=0) ** 2, axis=-1, keepdims=True) + 1e-6)
    pivots = np.sum(stillness * feet[1:], axis=1) / stillness.sum(1)
    yaws = to_matrices(np.outer(headings_rad, np.eye(3)[UP]))
    steps = np.matvec(yaws[1:], motion.root[1:] - pivots)
    steps -= np.matvec(yaws[:-1], motion.root[:-1] - pivots)
    rotations = motion.rotations.copy()
    rotations[:, anatomy.PELVIS] = to_vectors(yaws @ to_matrices(rotations[:, anatomy.PELVIS]))
    return Motion(rotations, np.cumsum(np.vstack([motion.root[:1], steps]), axis=0), motion.fps, 0)


@dataclasses.dataclass(frozen=True)
class Manner:
    """An invented habit of posture, swing and pace. The default changes nothing."""

    posture_rad: Float[np.ndarray, "55 3"] = dataclasses.field(
        default_factory=lambda: np.zeros((anatomy.JOINT_COUNT, 3))
    )
    swing: Float[np.ndarray, "55"] = dataclasses.field(
        default_factory=lambda: np.ones(anatomy.JOINT_COUNT)
    )
    """By how much a gait's movement of each joint grows."""
    tempo: float = 1.0

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        manner = cls(tempo=float(random.lognormal(0, 0.08)))
        for name, spread_deg in _POSTURES_DEG.items():
            joint = anatomy.joint(name)
            shared, uneven = random.normal(0, np.radians(spread_deg), (2, 3))
            manner.posture_rad[anatomy.OPPOSITE[joint]] = shared * [1, -1, -1]
            manner.posture_rad[joint] = shared + _LOPSIDED * uneven
        # An elbow that straightened further would bend the wrong way.
        bends = np.radians(_ELBOW_DEG) * (random.normal(0, 1) + random.normal(0, _LOPSIDED, 2))
        manner.posture_rad[anatomy.both("elbow"), 1] = np.maximum(bends, -0.1) * [-1, 1]
        for joints, spread in (_LEGS, 0.08), (_ARMS, 0.35), (_TRUNK, 0.3):
            manner.swing[joints] = random.lognormal(0, spread)
        return manner

    def on_gait(self, cycle: Motion, vigour: float) -> Motion:
        """`vigour` is the power that the swing is raised to: a run's arms have less room."""
        mean, swing = cycle.rotations.mean(0), self.swing**vigour
        rotations = cycle.rotations + (swing - 1)[:, None] * (cycle.rotations - mean)
        stride = swing[anatomy.HIPS[0]]
        return Motion(rotations, cycle.root * [stride, stride, 1], cycle.fps, 0)

    def on(self, motion: Motion) -> Motion:
        rotations = motion.rotations.copy()
        joints = np.flatnonzero(self.posture_rad.any(1))
        turns = to_matrices(self.posture_rad[joints]) @ to_matrices(rotations[:, joints])
        rotations[:, joints] = to_vectors(turns)
        return dataclasses.replace(motion, rotations=rotations)
