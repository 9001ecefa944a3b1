"""Plays a rig's motion on an SMPL-X body."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from mpxjax.body import anatomy
from mpxjax.body.body import Body
from mpxjax.body.model import RestJoints
from mpxjax.motion.kinematics import RootPath, Rotations, to_vectors
from mpxjax.motion.rest_pose import limbs_of
from mpxjax.motion.skeletons import axes
from mpxjax.motion.skeletons.aiming import Limbs
from mpxjax.motion.skeletons.axes import Direction
from mpxjax.motion.skeletons.calibration import Calibration
from mpxjax.motion.skeletons.rig import Matrices, Rig, RigPose, Vectors
from mpxjax.motion.skeletons.roles import Roles, both, spine_of
from smplx_jax import JOINT_NAMES, PARENTS

Played = tuple[Rotations, RootPath, RootPath]
"""In the rig's axes: rotations, the pelvis, and the node that carries the pelvis along."""
Oriented = tuple[dict[str, Matrices], Vectors]
"""World orientations of some joints, and the pelvis in metres. The rest follow their parents."""

_CHUNK_FRAMES = 4096
_SAME_REST_POSE_DEG = 9.0
# Where the middles of SMPL-X's lower two spine bones are, from the hips (0) to the shoulders (1).
_SPINE_HEIGHTS = {"spine1": 0.5, "spine2": 0.68}
_CHEST_BELOW = 0.88


def smplx_roles(rig: Rig, rest_joints: RestJoints) -> Roles | None:
    """A node for each joint if the rig is SMPL-X's own skeleton, by names, tree and rest pose."""
    nodes = {node.name: index for index, node in enumerate(rig.nodes) if not node.is_end}
    roles = {name: nodes[name] for name in JOINT_NAMES if name in nodes}
    if not set(JOINT_NAMES[: anatomy.BODY_JOINTS]) <= set(roles):
        return None
    for name, node in roles.items():
        parent = PARENTS[anatomy.joint(name)]
        if parent >= 0 and rig.nodes[node].parent != roles.get(JOINT_NAMES[parent]):
            return None
    ours = limbs_of(rest_joints)
    turns = [axes.degrees_between(rig.bones[roles[name]], bone) for name, bone in ours.items()]
    return roles if max(turns) < _SAME_REST_POSE_DEG else None


def copy_rotations(rig: Rig, roles: Roles, metres: float) -> Played:
    """From SMPL-X's own skeleton, with every rotation intact."""

    def orient(pose: RigPose) -> Oriented:
        world = {name: pose.orientations[node] for name, node in roles.items()}
        return world, metres * pose.positions[roles["pelvis"]]

    return _played(rig, roles, metres, orient)


def transfer(rig: Rig, roles: Roles, body: Body, metres: float, up: Direction | None) -> Played:
    """From any other skeleton. Limb bones point as the rig's do, and the hips follow its hips.

    Soles are levelled if `up` is known.
    """
    rest_joints = np.asarray(body.rest_joints)
    calibration = Calibration(rig, roles, rest_joints, up)
    fits, (spine, middles) = calibration.fits(), _spine(rig, roles)
    spine_fits = [calibration.trunk_fit(node) for node in spine]
    from_pelvis = rest_joints - rest_joints[anatomy.PELVIS]
    bones = anatomy.bones(rest_joints)

    def orient(pose: RigPose) -> Oriented:
        world = {name: pose.orientations[node] @ fit for name, (node, fit) in fits.items()}
        along_spine = [pose.orientations[n] @ fit for n, fit in zip(spine, spine_fits, strict=True)]
        world["spine3"] = along_spine[-1]
        for name, height in _SPINE_HEIGHTS.items():
            below, fraction = divmod(np.interp(height, middles, range(len(spine))), 1)
            above = min(int(below) + 1, len(spine) - 1)
            world[name] = axes.blend(along_spine[int(below)], along_spine[above], fraction)
        if "head" in world and "neck" not in world:
            world["neck"] = axes.blend(world["spine3"], world["head"], 0.5)

        hips = metres * pose.middle(both(roles, "hip"))
        pelvis = hips - world["pelvis"] @ from_pelvis[anatomy.HIPS].mean(0)
        Limbs(world, bones, pose, roles, metres).aim()
        return world, pelvis

    return _played(rig, roles, metres, orient)


def _spine(rig: Rig, roles: Roles) -> tuple[list[int], Float[np.ndarray, "node"]]:
    """The nodes from the pelvis to the chest, and how high each one's bone is along the trunk."""
    nodes, _, heights = spine_of(rig, roles)
    heights /= max(heights[-1], 1e-12)
    # Some rigs hang the collars from the neck, which must not turn the chest.
    count = max(int((heights[:-1] < _CHEST_BELOW).sum()), 1)
    return nodes[:count], ((heights[:-1] + heights[1:]) / 2)[:count]


def _played(rig: Rig, roles: Roles, metres: float, orient: Callable[[RigPose], Oriented]) -> Played:
    frames, carrier = len(rig.channels), rig.carrier(roles["pelvis"])
    rotations, (root, path) = np.zeros((frames, anatomy.JOINT_COUNT, 3)), np.empty((2, frames, 3))
    for start in range(0, frames, _CHUNK_FRAMES):
        chunk = slice(start, start + _CHUNK_FRAMES)
        world, root[chunk] = orient(pose := rig.pose(chunk))
        path[chunk] = metres * pose.positions[carrier]
        rotations[chunk, anatomy.PELVIS] = to_vectors(world["pelvis"])
        for joint, name in enumerate(JOINT_NAMES[1:], start=1):
            parent = world[JOINT_NAMES[PARENTS[joint]]]
            if name in world:
                rotations[chunk, joint] = to_vectors(parent.swapaxes(1, 2) @ world[name])
            world.setdefault(name, parent)
    return rotations, root, path
