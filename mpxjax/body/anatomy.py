"""Names for the joints and the fifteen rigid blocks, and which blocks may collide."""

import itertools

import numpy as np

from smplx_jax import JOINT_NAMES, PARENTS

joint = JOINT_NAMES.index


def both(name: str) -> np.ndarray:
    """The left and the right joint of that name."""
    return np.array([joint(f"left_{name}"), joint(f"right_{name}")])


PELVIS, NECK, JAW = joint("pelvis"), joint("neck"), joint("jaw")
HIPS, KNEES, ANKLES, TOES, EYES = map(both, ("hip", "knee", "ankle", "foot", "eye"))

JOINT_COUNT = len(JOINT_NAMES)
BODY_JOINTS = JAW
"""Joints 0 to 21, which SMPL, SMPL-H and SMPL-X share."""
CORRECTED_JOINTS = JAW + 1
"""The body and the jaw. Eyes and fingers pass through."""
JOINT_COUNTS = (BODY_JOINTS, CORRECTED_JOINTS, JOINT_COUNT)
"""How many joints an array of rotations may have."""
FIRST_FINGER = joint("left_index1")

# Each block's joints. The first one carries it.
_BLOCKS = {
    "pelvis": ("pelvis",),
    "torso": ("spine3", "spine1", "spine2", "left_collar", "right_collar"),
    "head": ("head", "neck"),
    **{
        f"{side}_{block}": (f"{side}_{carrier}",)
        for block, carrier in (
            ("thigh", "hip"),
            ("shank", "knee"),
            ("foot", "ankle"),
            ("upper_arm", "shoulder"),
            ("forearm", "elbow"),
            ("hand", "wrist"),
        )
        for side in ("left", "right")
    },
}
BLOCK_NAMES = tuple(_BLOCKS)
BLOCK_CARRIERS = np.array([joint(names[0]) for names in _BLOCKS.values()])
FOOT_BLOCKS = np.array([BLOCK_NAMES.index("left_foot"), BLOCK_NAMES.index("right_foot")], np.int32)


def _block_of(index: int) -> int:
    """Joints that no block lists (toes, fingers, jaw and eyes) go with their parents."""
    for block, names in enumerate(_BLOCKS.values()):
        if JOINT_NAMES[index] in names:
            return block
    return _block_of(PARENTS[index])


JOINT_BLOCKS = np.array([_block_of(index) for index in range(JOINT_COUNT)])

_JOINED = {frozenset(JOINT_BLOCKS[[child, PARENTS[child]]]) for child in range(1, JOINT_COUNT)}
BLOCK_PAIRS = np.array(
    [pair for pair in itertools.combinations(range(len(_BLOCKS)), 2) if set(pair) not in _JOINED]
)
"""The 91 pairs that are not parent and child."""
MOVERS, OBSTACLES = np.concatenate([BLOCK_PAIRS, BLOCK_PAIRS[:, ::-1]], dtype=np.int32).T
"""Each pair in one direction, then in the other: a mover's points probe an obstacle's field."""

TRUNK = len(_BLOCKS)
"""A sixteenth solid: the pelvis and the torso as one, which bends with the spine."""
TRUNK_BLOCKS = np.array([BLOCK_NAMES.index("pelvis"), BLOCK_NAMES.index("torso")])
SPINE = np.array([joint(f"spine{level}") for level in (1, 2, 3)])
SOLID_CARRIERS = np.append(BLOCK_CARRIERS, SPINE[0])

LINEAGE = np.rint(
    np.linalg.inv(np.eye(JOINT_COUNT) - (np.array(PARENTS)[:, None] == np.arange(JOINT_COUNT)))
)
"""Entry (j, k) is one if k is j or an ancestor of j: the geometric series of the parent matrix."""


def _blocks(*endings: str) -> list[int]:
    return [block for block, name in enumerate(BLOCK_NAMES) if name.endswith(endings)]


def _are_apart(mover: int, obstacle: int) -> bool:
    blocks = TRUNK_BLOCKS if obstacle == TRUNK else [obstacle]
    return mover != obstacle and all({mover, block} not in _JOINED for block in blocks)


EXTREMITIES = _blocks("forearm", "hand", "shank", "foot")
_SOLIDS = [TRUNK, *(block for block in range(TRUNK) if block not in TRUNK_BLOCKS)]
SKIN_PROBES = np.array(
    [
        probe
        for movers, obstacles in (
            (EXTREMITIES, _SOLIDS),
            (_blocks("upper_arm"), _blocks("head", "thigh", "pelvis")),
            (_blocks("thigh"), _blocks("thigh", "torso")),
        )
        for probe in itertools.product(movers, obstacles)
        if _are_apart(*probe)
    ],
    np.int32,
)
"""Mover and obstacle for the refined terms. Flesh that folds at a joint is no collision."""
