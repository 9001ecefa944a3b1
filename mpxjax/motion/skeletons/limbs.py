"""Finds the legs and arms of a rig from its structure and geometry, with names as hints."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from mpxjax._errors import InputError
from mpxjax.motion.skeletons.axes import cross, degrees_between, unit
from mpxjax.motion.skeletons.rig import Rig

Limb = tuple[int, int, int]
"""Hip, knee and ankle; or shoulder, elbow and wrist."""

LEG, ARM = ("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist")
NOT_HUMAN = "Give a human skeleton, or name its joints with --skeleton_map."

_LEG_NAMES = ("thigh|up(per)?leg|legupper|femur|hip", "knee|shin|calf|tibia|leg", "ankle|foot")
_ARM_NAMES = (
    "shldr|humerus|shoulder|(?<!fore)arm",
    "elbow|forearm|low(er)?arm|radius",
    "wrist|hand",
)
_HELPER_NAME = re.compile("twist|roll|end|nub")
_LEFT_NAME = re.compile(r"(?i:left)|(?<![A-Za-z])[Ll](?![a-z])")

_MIRROR_TOLERANCE = 0.12
_MOST_LIMB_JOINTS = 24
_NAME_BONUS, _STRAIGHT_RAD = 0.3, 0.01
# Typical proportions, which decide between readings that the motion and the names leave open.
_LEG_OF_ITS_CHAIN, _ARM_OF_LEG, _LOWER_OF_UPPER = 0.78, 0.63, 0.95
_ARM_OF_ITS_CHAIN = 0.6


def find_limbs(rig: Rig, is_cartoon: bool) -> list[Limb]:
    """The legs and the arms, left first."""
    leg_tops, arm_tops = _two_longest_mirrored_pairs(rig)
    legs = [_limb(rig, top, _LEG_NAMES, _LEG_OF_ITS_CHAIN * rig.reach[top]) for top in leg_tops]
    typical_arm = _ARM_OF_LEG * mean_bones(rig, legs).sum()
    if is_cartoon:
        typical_arm = _ARM_OF_ITS_CHAIN * rig.reach[arm_tops[0]]
    arms = [_limb(rig, top, _ARM_NAMES, typical_arm) for top in arm_tops]
    if not _first_is_left(rig, legs):
        legs.reverse()
    hips, shoulders = (rig.sample.bone(pair[1][0], pair[0][0]) for pair in (legs, arms))
    if (hips * shoulders).sum() < 0:
        arms.reverse()
    return legs + arms


def mean_bones(rig: Rig, limbs: Sequence[Limb]) -> np.ndarray:
    """The lengths of the upper and of the lower bone."""
    return np.mean([[rig.sample.length(a, b), rig.sample.length(b, c)] for a, b, c in limbs], 0)


def plain_name(rig: Rig, node: int) -> str:
    """In lower case, without a namespace or separators."""
    return re.sub(r"[^a-z0-9]", "", rig.nodes[node].name.rpartition(":")[2].lower())


def distinct(rig: Rig, chain: list[int]) -> list[int]:
    """The chain's first node, and each later one that is not in the same place as its parent."""
    least = 0.002 * rig.reach[chain[0]]
    return chain[:1] + [node for node in chain[1:] if np.linalg.norm(rig.bones[node]) > least]


def _two_longest_mirrored_pairs(rig: Rig) -> tuple[tuple[int, int], tuple[int, int]]:
    """The first nodes of the legs' chains and of the arms': siblings with like bones."""
    lengths = {}
    for node in range(1, len(rig.nodes)):
        if len(rig.children[rig.nodes[node].parent]) > 1:
            chain = distinct(rig, rig.longest_chain(node))
            lengths[node] = np.linalg.norm(rig.bones[chain[:5]], axis=1)

    pairs = []
    for siblings in rig.children:
        long_enough = [node for node in siblings if len(lengths.get(node, ())) >= 3]
        for a, b in itertools.combinations(long_enough, 2):
            count = min(len(lengths[a]), len(lengths[b]))
            first, second = lengths[a][:count], lengths[b][:count]
            if np.abs(first - second).sum() < _MIRROR_TOLERANCE * first.sum():
                pairs.append((a, b))

    def has_middle_joint(top: int) -> bool:
        labels = (plain_name(rig, node) for node in rig.longest_chain(top))
        return any(re.search(f"{_LEG_NAMES[1]}|{_ARM_NAMES[1]}", label) for label in labels)

    # Braids and wings come in pairs too, under any name, and may be longer than the arms.
    pairs.sort(key=lambda pair: (not has_middle_joint(pair[0]), -rig.reach[list(pair)].min()))
    for other in pairs[1:]:
        if not set(pairs[0]) & {*rig.lineage(other[0]), *other}:
            # The legs hang nearer the root, or else are the longer.
            legs, arms = sorted([pairs[0], other], key=lambda pair: len(rig.lineage(pair[0])))
            return legs, arms
    joints = sum(not node.is_end for node in rig.nodes)
    raise InputError(f"its {joints} joints do not form two legs and two arms. {NOT_HUMAN}")


def _limb(rig: Rig, top: int, names: tuple[str, ...], typical_length: float) -> Limb:
    """The three joints of a chain that best bound two long, rigid bones."""
    chain = distinct(rig, rig.longest_chain(top))
    if len(chain) > _MOST_LIMB_JOINTS:
        raise InputError(f"the limb at {rig.nodes[top].name} has {len(chain)} joints. {NOT_HUMAN}")
    bones = np.diff(rig.sample.positions[chain], axis=0)
    along = np.cumsum([0, *np.median(np.linalg.norm(bones, axis=-1), axis=1)])
    # A twist joint lies within a bone, and never bends it.
    bends = np.radians([0, *np.quantile(degrees_between(bones[:-1], bones[1:]), 0.9, axis=1), 0])
    labels = [plain_name(rig, node) for node in chain]

    def cost(places: tuple[int, ...]) -> float:
        first, middle, last = places
        upper, lower = np.maximum(np.diff(along[list(places)]), 1e-12)
        hints = sum(
            bool(re.search(pattern, labels[place])) and not _HELPER_NAME.search(labels[place])
            for pattern, place in zip(names, places, strict=True)
        )
        # A shoulder may be the collar, but an upper arm is never that.
        hints += "upperarm" in labels[first] and not _HELPER_NAME.search(labels[first])
        return (
            3 * (bends[first + 1 : last].sum() - bends[middle])
            + abs(np.log(lower / upper / _LOWER_OF_UPPER))
            + abs(np.log((upper + lower) / typical_length))
            - _NAME_BONUS * hints
        )

    first, middle, last = min(itertools.combinations(range(len(chain)), 3), key=cost)
    last += bends[last] < _STRAIGHT_RAD and _forks_further_on(rig, chain[last])
    return chain[first], chain[middle], chain[last]


def _forks_further_on(rig: Rig, node: int) -> bool:
    """CMU's joint called the hand only twists the forearm. Its thumb and palm share the wrist."""
    bones = rig.bones[[child for child in rig.children[node] if not rig.nodes[child].is_end]]
    return len(bones) > 1 and np.ptp(bones, axis=0).max() < 0.01 * np.linalg.norm(bones[0])


def _first_is_left(rig: Rig, legs: list[Limb]) -> bool:
    """Knees and toes point ahead. Names only break a tie: in a mirrored clip they are wrong."""
    pose = rig.sample
    across = unit(pose.bone(legs[1][0], legs[0][0]))
    evidence = 0.0
    for hip, knee, ankle in legs:
        thigh, shank = unit(pose.bone(hip, knee)), unit(pose.bone(knee, ankle))
        foot = unit(pose.bone(ankle, rig.longest_chain(ankle)[-1]))
        # Seen from the left, a knee bends one way and an ankle the other.
        evidence += ((cross(thigh, shank) - cross(shank, foot)) * across).sum(1).mean()
    hints = [bool(_LEFT_NAME.search(rig.nodes[leg[1]].name)) for leg in legs]
    return evidence + 0.2 * (hints[0] - hints[1]) >= 0
