"""Changes of frame rate. A leading T-pose stays where it is, and is never blended."""

import numpy as np

from mpxjax.motion.kinematics import to_matrices, to_vectors
from mpxjax.motion.motion import Motion, check_length, clean_fps
from mpxjax.motion.skeletons.axes import blend


def with_stride(motion: Motion, stride: int) -> Motion:
    """Every `stride`-th frame. With a T-pose and a stride of 2, frame k is frame 2k − 1."""
    moving = motion.without_t_pose()
    fps = clean_fps(motion.fps / stride)
    return motion.with_frames(moving.rotations[::stride], moving.root[::stride], fps)


def with_fps(motion: Motion, fps: float) -> Motion:
    """The same duration at another rate, by spherical and linear interpolation."""
    fps, moving = clean_fps(fps), motion.without_t_pose()
    last, step = len(moving.root) - 1, motion.fps / fps
    frames = int(last / step + 1e-6) + 1
    check_length(frames)
    places = np.arange(frames) * step
    before = (places + 1e-6).astype(int)
    rotations, root = moving.rotations[before], moving.root[before]

    # Frames that fall on a source frame keep their exact values.
    between = places - before > 1e-6
    after = np.minimum(before[between] + 1, last)
    fraction = (places - before)[between, None]
    root[between] += fraction * (moving.root[after] - root[between])
    for joint in range(rotations.shape[1] if between.any() else 0):
        start, end = (to_matrices(moving.rotations[at, joint]) for at in (before[between], after))
        rotations[between, joint] = to_vectors(blend(start, end, fraction))
    return motion.with_frames(rotations, root, fps)
