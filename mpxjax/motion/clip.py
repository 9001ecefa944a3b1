"""A source motion with its body, floor and contacts."""

from pathlib import PurePath
from typing import Self

import jax
import numpy as np
from flax import struct
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from mpxjax.body.body import Body
from mpxjax.geometry.arrays import Values
from mpxjax.motion.kinematics import pose_body
from mpxjax.motion.labels import Labels, labels_in_path
from mpxjax.motion.motion import Motion, as_motion
from mpxjax.motion.support import Support, find_support


class Take(struct.PyTreeNode):
    """The arrays of a clip. Every one that varies in time has frames first."""

    rotations: Float[Values, "frame joint 3"]
    root: Float[Values, "frame 3"]
    mask: Bool[Values, "frame"]
    """False for a leading T-pose and for padding, which take no part in anything."""
    support: Support

    def at_frames(self, frames: np.ndarray) -> Self:
        return jax.tree.map(lambda leaf: leaf[frames] if np.ndim(leaf) else leaf, self)


class Clip(struct.PyTreeNode):
    """A motion on its own body. Get one from `load_clip`, `demo_clip` or `make_clip`."""

    name: str = struct.field(pytree_node=False)
    fps: float = struct.field(pytree_node=False)
    body: Body
    """The performer's body."""
    take: Take = struct.field(repr=False)
    """The arrays that the energy uses. Their layout is private."""
    body_origin: str = struct.field(pytree_node=False)
    """Where `body` came from, as the manifest's `source_body` says it."""
    labels: Labels = struct.field(pytree_node=False)

    @property
    def rotations(self) -> Float[Values, "frame 55 3"]:
        """Local rotation vectors of the SMPL-X joints, in a Z-up world."""
        return self.take.rotations

    @property
    def root(self) -> Float[Values, "frame 3"]:
        """The pelvis in metres. This is not SMPL's `trans`, which omits the rest pelvis."""
        return self.take.root

    @property
    def frames(self) -> int:
        return len(self.root)


def moving_part(clip: Clip, rotations: Values, root: Values) -> Motion:
    """The clip's own arrays or a result's, without the frames of a leading T-pose."""
    mask = np.asarray(clip.take.mask)
    return Motion(np.asarray(rotations, float)[mask], np.asarray(root, float)[mask], clip.fps, 0)


def make_clip(
    rotations: ArrayLike, root: ArrayLike, fps: float, body: Body, *, name: str = "clip"
) -> Clip:
    """A clip from arrays in memory. Its floor and foot contacts are found here.

    Args:
        rotations: (frames, joints, 3) local rotation vectors of the first 22, the first 23 or all
            55 SMPL-X joints, in a Z-up world. Eye rotations are set to zero.
        root: (frames, 3) positions of the pelvis, in metres.
        fps: frames per second.
        body: the body that performs the motion.
        name: what results call the clip.

    Raises:
        InputError: if a shape is wrong or a value is not finite.
    """
    return clip_of(
        as_motion(rotations, root, fps), body, name, "given", labels_in_path(PurePath(name))
    )


def clip_of(motion: Motion, body: Body, name: str, body_origin: str, labels: Labels) -> Clip:
    moving = motion.without_t_pose()
    support = find_support(pose_body(body.geometry, moving.rotations, moving.root), motion.fps)
    support = jax.tree.map(
        lambda leaf: np.insert(leaf, [0] * motion.t_poses, False, axis=0) if leaf.ndim else leaf,
        support,
    )
    mask = np.arange(len(motion.root)) >= motion.t_poses
    take = Take(motion.rotations, motion.root, mask, support)
    return Clip(name, motion.fps, body, take, body_origin, labels)
