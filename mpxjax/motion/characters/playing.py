"""Plays a result on a character's own nodes."""

import numpy as np
from jaxtyping import Float

from mpxjax.body.asset import Animation
from mpxjax.body.character import STILL, Character, Twist
from mpxjax.motion.kinematics import (
    Y_UP_TO_Z_UP,
    RootPath,
    Rotations,
    pose_skeleton,
    to_matrices,
    to_quaternions,
)

Moves = Float[np.ndarray, "frame item 4 4"]
"""Rigid, from the stance."""


def play(
    character: Character, name: str, rotations: Rotations, root: RootPath, fps: float
) -> Animation:
    """From 55 local rotations and the pelvis in a Z-up world. The floor is at the file's origin.

    Each node is put where its joint takes it, whatever it hangs from in the file.
    """
    armature, parents = character.asset.armature, np.array(character.asset.armature.parents)
    moves = _joint_moves(character, rotations, root)
    movers = np.pad(character.follows, (0, 1), constant_values=STILL)
    twisted = [_twisted(character, each, rotations, moves) for each in character.twists]
    movers[[each.node for each in character.twists]] = moves.shape[1] + np.arange(len(twisted))
    moves = np.concatenate([moves, *twisted, np.tile(np.eye(4), (len(root), 1, 1, 1))], axis=1)

    stance = np.vstack([character.stance, character.to_stance[None]])
    standing = np.linalg.solve(stance[parents], stance[:-1])
    is_restanced = ~np.isclose(standing, armature.rest_local, rtol=1e-7, atol=1e-7).all((1, 2))
    nodes = np.flatnonzero((movers[:-1] != movers[parents]) | is_restanced)
    relative = _undone(moves[:, movers[parents[nodes]]]) @ moves[:, movers[nodes]]
    return Animation(
        name, fps, nodes, np.linalg.inv(stance[parents[nodes]]) @ relative @ stance[nodes]
    )


def _joint_moves(character: Character, rotations: Rotations, root: RootPath) -> Moves:
    turns, places = pose_skeleton(character.joints, rotations, root)
    moves = np.tile(np.eye(4), (*turns.shape[:2], 1, 1))
    moves[..., :3, :3] = Y_UP_TO_Z_UP.T @ turns
    moves[..., :3, 3] = places @ Y_UP_TO_Z_UP - np.einsum(
        "fjab,jb->fja", moves[..., :3, :3], character.joints
    )
    return moves


def _twisted(character: Character, twist: Twist, rotations: Rotations, moves: Moves) -> Moves:
    quaternions = to_quaternions(rotations[:, twist.joint])
    quaternions *= np.copysign(1.0, quaternions[:, 3:])
    angles = np.unwrap(2 * np.arctan2(quaternions[:, :3] @ twist.axis, quaternions[:, 3]))
    about_bone, pivot = np.tile(np.eye(4), (len(angles), 1, 1)), character.joints[twist.joint]
    about_bone[:, :3, :3] = to_matrices(twist.share * angles[:, None] * twist.axis)
    about_bone[:, :3, 3] = pivot - about_bone[:, :3, :3] @ pivot
    return (moves[:, character.follows[twist.node]] @ about_bone)[:, None]


def _undone(moves: Moves) -> Moves:
    inverses = moves.copy()
    inverses[..., :3, :3] = moves[..., :3, :3].mT
    inverses[..., :3, 3] = -np.einsum("fiba,fib->fia", moves[..., :3, :3], moves[..., :3, 3])
    return inverses
