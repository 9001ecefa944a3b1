"""Skins chosen vertices over many frames, on the host.

Points are float32 centimetres from the pelvis, with the three components as the first axis, so
that every later operation runs over long rows.
"""

import dataclasses
import functools
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from mpxjax.analysis import parts
from mpxjax.body.body import Body
from mpxjax.body.model import BodyModel
from mpxjax.motion.kinematics import RootPath, Rotations, to_matrices
from smplx_jax import PARENTS

CM_PER_M = 100.0
_FRAMES_AT_ONCE = 128

Frames = Int[np.ndarray, "frame"]
Paths = Float[np.ndarray, "3 frame point"]


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    """Some vertices of a model, with only the joints that move them."""

    vertices: Int[np.ndarray, "vertex"]
    joints: Int[np.ndarray, "joint"]
    weights: Float[np.ndarray, "joint vertex"]
    correctives_cm: Float[np.ndarray, "3 feature vertex"] | None

    @classmethod
    def of(cls, model: BodyModel, vertices: Int[np.ndarray, "vertex"]) -> Self:
        weights = np.asarray(model.arrays.weights)[vertices].T
        joints = np.flatnonzero(weights.any(1))
        correctives = model.arrays.pose_directions
        if correctives is not None:
            correctives = CM_PER_M * np.asarray(correctives)[vertices].astype(np.float32)
            correctives = np.ascontiguousarray(correctives.transpose(1, 2, 0))
        return cls(vertices, joints, weights[joints].astype(np.float32), correctives)


@functools.lru_cache(maxsize=2)
def part_pieces(model: BodyModel) -> tuple[Piece, ...]:
    """Every vertex, in the part that holds most of its weight."""
    labels = parts.shares(model).argmax(1)
    return tuple(Piece.of(model, np.flatnonzero(labels == p)) for p in range(len(parts.NAMES)))


class Figure:
    """One body in one motion."""

    def __init__(self, body: Body, rotations: Rotations, root_m: RootPath) -> None:
        self.model = body.model
        self.root_cm: Float[np.ndarray, "frame 3"] = CM_PER_M * np.asarray(root_m, np.float64)
        self.local: Float[np.ndarray, "frame joint 3 3"] = to_matrices(np.asarray(rotations))
        vertices, joints = (
            CM_PER_M * rest for rest in self.model.rest_pose(np.asarray(body.betas))
        )

        world, offsets = self.local.copy(), np.zeros(self.local.shape[:-1])
        for joint, parent in enumerate(PARENTS[1:], start=1):
            bone = joints[joint] - joints[parent]
            offsets[:, joint] = offsets[:, parent] + np.einsum("tab,b->ta", world[:, parent], bone)
            world[:, joint] = world[:, parent] @ world[:, joint]
        self.joints_cm: Float[np.ndarray, "frame joint 3"] = offsets + self.root_cm[:, None]

        shifts = offsets - np.einsum("tjab,jb->tja", world, joints)
        rows = np.concatenate([world, shifts[..., None]], axis=-1, dtype=np.float32)
        self._rows: Float[np.ndarray, "3 frame joint 4"] = rows.transpose(2, 0, 1, 3)
        self._rest = np.concatenate([vertices.T, np.ones((1, len(vertices)))], dtype=np.float32)
        self._bases: dict[Piece, Float[np.ndarray, "joint*4 vertex"]] = {}

    def skin(self, piece: Piece, frames: Frames, axes: slice = slice(None)) -> Paths:
        """Linear blend skinning, written as one matrix product for all frames."""
        if piece not in self._bases:
            basis = piece.weights[:, None] * self._rest.take(piece.vertices, axis=1)
            self._bases[piece] = basis.reshape(-1, len(piece.vertices))
        rows = self._rows[axes][:, frames[:, None], piece.joints]
        shape = (-1, len(frames), len(piece.vertices))
        posed = (rows.reshape(-1, 4 * len(piece.joints)) @ self._bases[piece]).reshape(shape)
        if piece.correctives_cm is not None:
            features = (self.local[frames, 1:] - np.eye(3)).reshape(len(frames), -1)
            for axis, bulge in enumerate(features.astype(np.float32) @ piece.correctives_cm):
                turns = rows[..., axis].reshape(-1, len(piece.joints)) @ piece.weights
                posed += turns.reshape(shape) * bulge
        return posed


def in_runs(frames: Frames) -> list[Frames]:
    """Few enough frames at a time that memory does not grow with a clip's length."""
    return np.array_split(frames, -(-len(frames) // _FRAMES_AT_ONCE)) if len(frames) else []
