"""Forward kinematics on the host, in float64, for understanding a source clip."""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from mpxjax.body import anatomy
from mpxjax.body.geometry import CM_PER_M, BodyGeometry
from smplx_jax import PARENTS

Rotations = Float[np.ndarray, "frame joint 3"]
"""Local rotation vectors, in radians."""
RootPath = Float[np.ndarray, "frame 3"]
"""The pelvis in the world, in metres."""

UP = 2
Y_UP_TO_Z_UP = np.array([[1.0, 0.0, 0.0], [0.0, 0.0, -1.0], [0.0, 1.0, 0.0]])
"""+90° about X."""


def to_matrices(vectors: Float[np.ndarray, "*shape 3"]) -> Float[np.ndarray, "*shape 3 3"]:
    flat = np.array(vectors, np.float64).reshape(-1, 3)
    return Rotation.from_rotvec(flat).as_matrix().reshape(*vectors.shape, 3)


def to_vectors(matrices: Float[np.ndarray, "*shape 3 3"]) -> Float[np.ndarray, "*shape 3"]:
    return Rotation.from_matrix(matrices.reshape(-1, 3, 3)).as_rotvec().reshape(matrices.shape[:-1])


@dataclasses.dataclass(frozen=True)
class Posed:
    """A body in motion, in metres."""

    geometry: BodyGeometry
    orientations: Float[np.ndarray, "frame joint 3 3"]
    joints: Float[np.ndarray, "frame joint 3"]

    def sole_corners(self) -> Float[np.ndarray, "frame foot corner 3"]:
        local = np.asarray(self.geometry.sole_corners_cm) / CM_PER_M
        turned = np.einsum("tfab,fcb->tfca", self.orientations[:, anatomy.ANKLES], local)
        return self.joints[:, anatomy.ANKLES, None] + turned

    def lowest(self, axis: int = UP) -> Float[np.ndarray, "frame"]:
        """The least coordinate of the whole body along a world axis."""
        soles = self.sole_corners()[..., axis].min((1, 2))
        return np.minimum(soles, self.lowest_of_blocks(axis).min(1))

    def lowest_of_blocks(self, axis: int = UP) -> Float[np.ndarray, "frame block"]:
        points = np.asarray(self.geometry.query_points_cm) / CM_PER_M
        heights = [
            self.joints[:, carrier, axis] + (self.orientations[:, carrier, axis] @ block.T).min(1)
            for carrier, block in zip(anatomy.SKELETON.block_carriers, points, strict=True)
        ]
        return np.stack(heights, axis=1)


def pose_body(geometry: BodyGeometry, rotations: Rotations, root: RootPath) -> Posed:
    bones = np.asarray(geometry.bones_cm) / CM_PER_M
    return Posed(geometry, *_chain(bones, rotations[:, : anatomy.BODY_JOINTS], root))


def pose_skeleton(
    rest_joints: Float[np.ndarray, "joint 3"], rotations: Rotations, root: RootPath
) -> tuple[Float[np.ndarray, "frame joint 3 3"], Float[np.ndarray, "frame joint 3"]]:
    """The orientations and places of as many joints as have rotations."""
    return _chain(rest_joints - rest_joints[list(PARENTS[: len(rest_joints)])], rotations, root)


def _chain(
    bones_m: Float[np.ndarray, "joint 3"], rotations: Rotations, root: RootPath
) -> tuple[Float[np.ndarray, "frame joint 3 3"], Float[np.ndarray, "frame joint 3"]]:
    orientations = to_matrices(rotations)
    joints = np.repeat(root[:, None], rotations.shape[1], axis=1)
    for joint in range(1, rotations.shape[1]):
        parent = PARENTS[joint]
        joints[:, joint] = joints[:, parent] + orientations[:, parent] @ bones_m[joint]
        orientations[:, joint] = orientations[:, parent] @ orientations[:, joint]
    return orientations, joints


def velocity(path: Float[np.ndarray, "frame *shape"], fps: float) -> np.ndarray:
    """Per second, by central differences over ±1/30 s, so that it is alike at any frame rate."""
    frames, reach = np.arange(len(path)), max(1, round(fps / 30))
    before, after = np.maximum(frames - reach, 0), np.minimum(frames + reach, len(path) - 1)
    seconds = np.maximum(after - before, 1) / fps
    return (path[after] - path[before]) / seconds.reshape(-1, *[1] * (path.ndim - 1))
