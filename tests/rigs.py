"""Writes a known motion as BVH on skeletons of many kinds."""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

import reference
from smplx_jax import JOINT_NAMES, PARENTS

ORDERS = ["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"]
TO_Y_UP = Rotation.from_rotvec([-np.pi / 2, 0, 0]).as_matrix()
HINTS = {
    "hip": "UpLeg",
    "knee": "Leg",
    "ankle": "Foot",
    "foot": "Toe",
    "shoulder": "Arm",
    "elbow": "ForeArm",
    "wrist": "Hand",
    "collar": "Shoulder",
}


@dataclasses.dataclass
class Joint:
    name: str
    parent: str | None
    world: np.ndarray
    position: np.ndarray
    is_end: bool = False


def skeleton(clip, *, spine=3, twists=False, toes=True, fingers=False, tail=False, wider=0.0):
    """Joints in the order of their parents, with SMPL-X's names and axes.

    Each limb starts `wider` metres further out.
    """
    world, positions = reference.forward_kinematics(
        clip.body.rest_joints, clip.rotations, clip.root
    )
    joints = {}
    for carrier, left_limb in ((0, [1, 4, 7, 10]), (9, [16, 18, 20])):
        outwards = wider * world[:, carrier, None, :, 0]
        positions[:, left_limb] += outwards
        positions[:, np.add(left_limb, 1)] -= outwards

    def add(name, parent, like, position, is_end=False):
        joints[name] = Joint(name, parent, world[:, like], position, is_end)

    def tip(parent, like, offset):
        add(f"{parent}_tip", parent, like, joints[parent].position + world[:, like] @ offset, True)

    add("pelvis", None, 0, positions[:, 0])
    chest = "pelvis"
    for index, like in enumerate({2: [3, 9]}.get(spine) or np.sort(np.resize([3, 6, 9], spine))):
        # Several joints share one of SMPL-X's spine bones, at equal steps along it.
        likes = list({2: [3, 9]}.get(spine) or np.sort(np.resize([3, 6, 9], spine)))
        along = (index - likes.index(like)) / likes.count(like) * (0.5 if like == 9 else 1)
        bone = positions[:, like + 3] - positions[:, like]
        add(f"back{index}", chest, like, positions[:, like] + along * bone)
        chest = f"back{index}"
    for joint, name in enumerate(JOINT_NAMES):
        is_kept = joint < 22 or (fingers and joint >= 25)
        if joint in (0, 3, 6, 9) or not is_kept:
            continue
        parent = chest if PARENTS[joint] == 9 else JOINT_NAMES[PARENTS[joint]]
        if twists and joint in (4, 5, 7, 8, 18, 19, 20, 21):
            middle = 0.45 * positions[:, PARENTS[joint]] + 0.55 * positions[:, joint]
            add(f"{parent}_twist", parent, PARENTS[joint], middle)
            parent += "_twist"
        if twists and joint in (1, 2):
            add(f"{name}_stub", parent, 0, positions[:, 0])
            parent = f"{name}_stub"
        add(name, parent, joint, positions[:, joint], is_end=joint in (10, 11) and not toes)
        bone = clip.body.rest_joints[joint] - clip.body.rest_joints[PARENTS[joint]]
        if joint == 15:
            tip(name, joint, [0, 0.17, 0])
        elif (joint in (10, 11) and toes) or (joint in (20, 21) and not fingers):
            tip(name, joint, [0, 0, 0.06] if joint < 20 else 0.6 * bone)
        elif name.endswith("3"):
            tip(name, joint, 0.9 * bone)
    for index in range(8 * tail):
        place = positions[:, 0] + world[:, 0] @ [0, -0.02, -0.12] * (index + 1)
        add(f"tail{index}", f"tail{index - 1}" if index else "pelvis", 0, place)
    if tail:
        tip("tail7", 0, [0, 0, -0.1])
    return list(joints.values())


def write(
    path,
    clip,
    *,
    rest="t",
    names="hints",
    metres=0.01,
    z_up=False,
    dummy_root=False,
    six_channels=False,
    seed=0,
    **structure,
):
    """Returns the file's name for each joint. `rest` chooses each joint's own axes."""
    rng, joints = np.random.default_rng(seed), skeleton(clip, **structure)
    turn = np.eye(3) if z_up else TO_Y_UP
    if dummy_root:
        still = np.tile(turn.T, (clip.frames, 1, 1))
        joints[0].parent = "reference"
        joints.insert(0, Joint("reference", None, still, 0 * clip.root))
    by_name = {joint.name: joint for joint in joints}
    for joint in joints:
        if joint.name != "reference":
            joint.world = joint.world @ _axes(rest, joint, joints, rng)
    labels = {joint.name: _label(joint.name, names, index) for index, joint in enumerate(joints)}
    columns = []

    def block(joint):
        parent = by_name.get(joint.parent)
        above = turn.T[None] if parent is None else parent.world
        start = 0 if parent is None else parent.position
        place = (above.swapaxes(1, 2) @ (joint.position - start)[..., None])[..., 0] / metres
        lines = ["{", "OFFSET " + " ".join(f"{value:.7f}" for value in place[0])]
        if joint.is_end:
            return ["End Site", *lines, "}"]
        order = ORDERS[rng.integers(6)]
        channels = [f"{axis}rotation" for axis in order]
        if six_channels or parent is None or joint.name == "pelvis":
            channels = ["Xposition", "Yposition", "Zposition", *channels]
            columns.append(place)
        local = Rotation.from_matrix(above.swapaxes(1, 2) @ joint.world)
        columns.append(local.as_euler(order, degrees=True, suppress_warnings=True))
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        children = [child for child in joints if child.parent == joint.name]
        for index in rng.permutation(len(children)):
            lines += block(children[index])
        return [f"{'JOINT' if parent else 'ROOT'} {labels[joint.name]}", *lines, "}"]

    header = [
        "HIERARCHY",
        *block(joints[0]),
        "MOTION",
        f"Frames: {clip.frames}",
        f"Frame Time: {1 / clip.fps:.7f}",
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.hstack(columns), "%.6f", header="\n".join(header), comments="")
    return labels


def _axes(rest, joint, joints, rng):
    side = 1 if "left" in joint.name else -1
    is_arm = any(
        part in joint.name
        for part in ("shoulder", "elbow", "wrist", "index", "middle", "pinky", "ring", "thumb")
    )
    if rest in ("a", "down") and is_arm:
        return Rotation.from_euler(
            "z", side * {"a": 35, "down": 80}[rest], degrees=True
        ).as_matrix()
    if rest == "first frame":
        return joint.world[0].T @ TO_Y_UP.T
    if rest == "z_up":
        return TO_Y_UP
    if rest == "along_x":
        # X runs along the bone, and the other axes are rolled by some number of right angles.
        child = next((other for other in joints if other.parent == joint.name), None)
        is_limb = any(part in joint.name for part in ("hip", "knee", "shoulder", "elbow"))
        square = Rotation.create_group("O").as_matrix()[rng.integers(24)]
        if child is None or not is_limb:
            return square
        bone = joint.world[0].T @ (child.position[0] - joint.position[0])
        return Rotation.align_vectors([bone], [square[:, 0]])[0].as_matrix() @ square
    return np.eye(3)


def _label(name, names, index):
    if names == "none":
        return f"bone{index:02d}"
    side, _, part = name.partition("_")
    label = f"{side.title()}{HINTS.get(part, part.title())}"
    return {"hints": f"mixamorig:{label}", "spaces": f"Bip01 {label}"}[names]
