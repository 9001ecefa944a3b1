"""Moves rotations from SMPL's rest pose to SMPL-X's.

The two models have the same body joints, but at rest their limbs point differently: SMPL-X's upper
arms hang some 13° lower. The same rotations would press its hands into its thighs.
"""

import dataclasses

import numpy as np

from mpxjax.body import anatomy
from mpxjax.body.model import RestJoints
from mpxjax.motion.kinematics import to_matrices, to_vectors
from mpxjax.motion.motion import Motion
from mpxjax.motion.skeletons.axes import swing
from smplx_jax import PARENTS

# The mean neutral SMPL skeleton in metres, as published in the humanoid of Luo et al., "Perpetual
# Humanoid Control" (ICCV 2023). SMPL-H has the same body.
SMPL_PELVIS = np.array([-0.0018, -0.2233, 0.0282])
SMPL_LIMBS = {
    "left_knee": (0.0343, -0.3752, -0.0045),
    "right_knee": (-0.0383, -0.3826, -0.0089),
    "left_ankle": (-0.0136, -0.3980, -0.0437),
    "right_ankle": (0.0158, -0.3984, -0.0423),
    "left_elbow": (0.2596, -0.0128, -0.0275),
    "right_elbow": (-0.2537, -0.0133, -0.0214),
    "left_wrist": (0.2492, 0.0090, -0.0012),
    "right_wrist": (-0.2553, 0.0078, -0.0056),
}
"""The eight long bones, each named for the joint that it leads to."""


def limbs_of(joints: RestJoints) -> dict[str, np.ndarray]:
    bones = anatomy.bones(joints)
    return {name: bones[anatomy.joint(name)] for name in SMPL_LIMBS}


def from_other_rest_pose(
    motion: Motion, their_joints: RestJoints | None, joints: RestJoints
) -> Motion:
    """Makes each long bone of `joints` point as it does on the other skeleton (SMPL's if None).

    Every other joint keeps its orientation in the world, so feet stay flat and hands keep theirs.
    """
    theirs = SMPL_LIMBS if their_joints is None else limbs_of(their_joints)
    swings = np.tile(np.eye(3), (anatomy.BODY_JOINTS, 1, 1))
    uppers = [PARENTS[anatomy.joint(name)] for name in SMPL_LIMBS]
    swings[uppers] = swing(np.array([*limbs_of(joints).values()]), np.array([*theirs.values()]))
    undo_parents = swings[np.maximum(PARENTS[: anatomy.BODY_JOINTS], 0)].swapaxes(1, 2)
    changed = np.flatnonzero((swings != undo_parents).any((1, 2)))

    rotations = motion.rotations.copy()
    moving = rotations[motion.t_poses :]
    local = to_matrices(moving[:, changed])
    moving[:, changed] = to_vectors(undo_parents[changed] @ local @ swings[changed])
    return dataclasses.replace(motion, rotations=rotations)
