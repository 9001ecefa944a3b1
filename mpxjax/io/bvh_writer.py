"""Writes the specification's BVH: 55 joints, Y-up, centimetres, and a root offset of zero."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
from jaxtyping import Float

from mpxjax.body.anatomy import JOINT_COUNT, PELVIS
from mpxjax.body.geometry import CM_PER_M
from mpxjax.body.model import RestJoints
from mpxjax.geometry.euler import continuous_yzx
from mpxjax.io.decimals import decimal_rows
from mpxjax.io.files import whole_file
from mpxjax.motion.kinematics import (
    Y_UP_TO_Z_UP,
    RootPath,
    Rotations,
    to_quaternions,
    y_up_quaternions,
)
from smplx_jax import JOINT_NAMES, PARENTS

# Many readers assume one order for the whole file. This one has the heading outermost and the
# flexion of hips, knees and spine innermost, so that neither passes through gimbal lock.
_ROTATION_CHANNELS = "Yrotation Zrotation Xrotation"
_END_SITE_CM = 2.0
_FRAME_TIME_DIGITS = 12
_ROWS_AT_ONCE, _ANGLES_AT_ONCE = 64, 8192
"""Few enough for the processor's cache."""


def write_bvh(
    path: Path, rest_joints: RestJoints, rotations: Rotations, pelvis: RootPath, fps: float
) -> None:
    """`rotations` and `pelvis` are in the Z-up world, and lengths in metres."""
    frames, angles = len(rotations), _degrees(rotations)
    bones = CM_PER_M * (rest_joints - rest_joints[np.maximum(PARENTS, 0)])
    # Importers drop or misdraw a bone of no length, so each end site continues its joint's bone.
    ends = _END_SITE_CM * bones / np.linalg.norm(bones, axis=1, keepdims=True).clip(1e-12)
    offsets = decimal_rows(np.vstack([bones, ends])).tobytes().decode().splitlines()

    # Rounding down makes int(1 / frame_time) the rate, not one less.
    frame_time = math.floor(10**_FRAME_TIME_DIGITS / Fraction(fps)) / 10**_FRAME_TIME_DIGITS
    header = [
        "HIERARCHY",
        _HIERARCHY.format(*offsets),
        "MOTION",
        f"Frames: {frames}",
        f"Frame Time: {frame_time:.{_FRAME_TIME_DIGITS}f}",
    ]
    with whole_file(path) as stream:
        stream.write("\n".join([*header, ""]).encode())
        for start in range(0, frames, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            places = CM_PER_M * pelvis[rows] @ Y_UP_TO_Z_UP
            turns = angles[rows].take(_FILE_ORDER, axis=1).reshape(len(places), -1)
            stream.write(decimal_rows(np.hstack([places, turns])).data)


def _degrees(rotations: Rotations) -> Float[np.ndarray, "frame joint 3"]:
    """The rotation channels. A joint that never moves, as most fingers, is converted once."""
    angles = np.empty(rotations.shape)
    angles[:] = continuous_yzx(to_quaternions(rotations[:1]))
    angles[:, [PELVIS]] = continuous_yzx(y_up_quaternions(rotations[:, [PELVIS]]))
    moving = np.flatnonzero((rotations != rotations[0]).any(0).any(1))
    moving, count = moving[moving != PELVIS], 1 + _ANGLES_AT_ONCE // len(rotations)
    for start in range(0, len(moving), count):
        joints = moving[start : start + count]
        angles[:, joints] = continuous_yzx(to_quaternions(rotations[:, joints]))
    angles *= 180 / np.pi
    return angles


def _children(joint: int) -> list[int]:
    return [child for child, parent in enumerate(PARENTS) if parent == joint]


def _depth_first(joint: int) -> list[int]:
    return [joint, *(below for child in _children(joint) for below in _depth_first(child))]


def _hierarchy(joint: int) -> list[str]:
    """Lines for `str.format`, which takes each joint's offset and then each end site's."""
    is_root = joint == PELVIS
    positions = "6 Xposition Yposition Zposition" if is_root else "3"
    lines = [f"OFFSET {{{joint}}}", f"CHANNELS {positions} {_ROTATION_CHANNELS}"]
    for child in _children(joint):
        lines += _hierarchy(child)
    if not _children(joint):
        lines += _block("End Site", [f"OFFSET {{{JOINT_COUNT + joint}}}"])
    return _block(f"{'ROOT' if is_root else 'JOINT'} {JOINT_NAMES[joint]}", lines)


def _block(title: str, lines: list[str]) -> list[str]:
    return [title, "{{", *(f"\t{line}" for line in lines), "}}"]


_FILE_ORDER, _HIERARCHY = _depth_first(PELVIS), "\n".join(_hierarchy(PELVIS))
