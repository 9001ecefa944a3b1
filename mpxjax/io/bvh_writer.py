"""Writes the specification's BVH: 55 joints, Y-up, centimetres, and a root offset of zero."""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mpxjax.body.anatomy import JOINT_COUNT, PELVIS
from mpxjax.body.geometry import CM_PER_M
from mpxjax.body.model import RestJoints
from mpxjax.geometry.euler import continuous_yzx
from mpxjax.io.files import whole_file
from mpxjax.motion.kinematics import Y_UP_TO_Z_UP, RootPath, Rotations
from smplx_jax import JOINT_NAMES, PARENTS

# Many readers assume one order for the whole file. This one has the heading outermost and the
# flexion of hips, knees and spine innermost, so that neither passes through gimbal lock.
_ROTATION_CHANNELS = "Yrotation Zrotation Xrotation"
_END_SITE_CM = 2.0
_FRAME_TIME_DIGITS = 12


def write_bvh(
    path: Path, rest_joints: RestJoints, rotations: Rotations, pelvis: RootPath, fps: float
) -> None:
    """`rotations` and `pelvis` are in the Z-up world, and lengths in metres."""
    frames = len(rotations)
    turns = Rotation.from_rotvec(rotations.astype(np.float64).reshape(-1, 3))
    quaternions = turns.as_quat().reshape(frames, JOINT_COUNT, 4)
    to_y_up = Rotation.from_matrix(Y_UP_TO_Z_UP.T)
    quaternions[:, PELVIS] = (to_y_up * Rotation.from_quat(quaternions[:, PELVIS])).as_quat()
    angles = np.degrees(continuous_yzx(quaternions[:, list(_depth_first(PELVIS))]))
    channels = np.hstack([CM_PER_M * pelvis @ Y_UP_TO_Z_UP, angles.reshape(frames, -1)])

    # Rounding down makes int(1 / frame_time) the rate, not one less.
    frame_time = math.floor(10**_FRAME_TIME_DIGITS / Fraction(fps)) / 10**_FRAME_TIME_DIGITS
    header = [
        "HIERARCHY",
        *_hierarchy(PELVIS, CM_PER_M * rest_joints),
        "MOTION",
        f"Frames: {frames}",
        f"Frame Time: {frame_time:.{_FRAME_TIME_DIGITS}f}",
    ]
    with whole_file(path) as stream:
        np.savetxt(stream, channels, fmt="%.6f", header="\n".join(header), comments="")


def _children(joint: int) -> list[int]:
    return [child for child, parent in enumerate(PARENTS) if parent == joint]


def _depth_first(joint: int) -> Iterator[int]:
    yield joint
    for child in _children(joint):
        yield from _depth_first(child)


def _hierarchy(joint: int, rest_cm: RestJoints) -> list[str]:
    is_root = joint == PELVIS
    bone = np.zeros(3) if is_root else rest_cm[joint] - rest_cm[PARENTS[joint]]
    positions = "6 Xposition Yposition Zposition" if is_root else "3"
    lines = [_offset(bone), f"CHANNELS {positions} {_ROTATION_CHANNELS}"]
    for child in _children(joint):
        lines += _hierarchy(child, rest_cm)
    if not _children(joint):
        # Importers drop or misdraw a bone of no length.
        lines += _block("End Site", [_offset(_END_SITE_CM * bone / np.linalg.norm(bone))])
    return _block(f"{'ROOT' if is_root else 'JOINT'} {JOINT_NAMES[joint]}", lines)


def _block(title: str, lines: list[str]) -> list[str]:
    return [title, "{", *(f"\t{line}" for line in lines), "}"]


def _offset(vector: np.ndarray) -> str:
    return "OFFSET " + " ".join(f"{value:.6f}" for value in vector)
