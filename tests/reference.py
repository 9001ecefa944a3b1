"""Kinematics and the published objective, stated plainly in float64 NumPy.

It shares with the product only its inputs: the bodies' arrays, and the clip's floor and contacts.
"""

import itertools
import re

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smplx_jax import JOINT_NAMES, PARENTS

CARRIERS = [0, 9, 15, 1, 2, 4, 5, 7, 8, 16, 17, 18, 19, 20, 21]
JOINED = [(0, 1), (1, 2), (0, 3), (0, 4), (1, 9), (1, 10)] + [
    (block, block + 2) for block in (3, 4, 5, 6, 9, 10, 11, 12)
]
PAIRS = [pair for pair in itertools.combinations(range(15), 2) if pair not in JOINED]


def forward_kinematics(rest_joints, rotations, pelvis):
    """World rotations and positions of as many joints as `rotations` has."""
    frames, count = rotations.shape[:2]
    world = Rotation.from_rotvec(np.array(rotations, float).reshape(-1, 3)).as_matrix()
    world = world.reshape(frames, count, 3, 3)
    joints = np.repeat(np.array(pelvis, float)[:, None], count, axis=1)
    for joint in range(1, count):
        parent = PARENTS[joint]
        bone = rest_joints[joint] - rest_joints[parent]
        joints[:, joint] = joints[:, parent] + world[:, parent] @ bone
        world[:, joint] = world[:, parent] @ world[:, joint]
    return world, joints


def npz_joints(path, model):
    with np.load(path) as file:
        rest = model.rest_pose(file["betas"])[1]
        return forward_kinematics(rest, file["poses"].reshape(-1, 55, 3), file["trans"] + rest[0])[
            1
        ]


def bvh_joints(path):
    """A minimal float64 reader. Positions are in Z-up metres and SMPL-X order."""
    head, rows = path.read_text().split("Frame Time:")
    columns = iter(np.loadtxt(rows.splitlines()[1:], ndmin=2).T)
    stack, joints = [], {}
    for name, offset, channels in _nodes(head):
        if name is None:
            stack.pop()
            continue
        values = np.stack([next(columns) for _ in channels], axis=1)
        turn = Rotation.from_euler(
            "".join(c[0] for c in channels[-3:]), values[:, -3:], degrees=True
        )
        if stack:
            parent_turn, parent = stack[-1]
            stack.append((parent_turn * turn, parent + parent_turn.apply(offset)))
        else:
            stack.append((turn, values[:, :3] + offset))
        joints[name] = stack[-1][1]
    x, y, z = np.moveaxis(np.stack([joints[name] for name in JOINT_NAMES], axis=1), -1, 0)
    return np.stack([x, -z, y], axis=-1) / 100


def _nodes(head):
    head = re.sub(r"End Site[^}]*\}", "", head)
    for match in re.finditer(r"(\w+)\s*\{\s*OFFSET (.*)\s*CHANNELS \d (.*)|\}", head):
        yield match[1], match[2] and np.array(match[2].split(), float), (match[3] or "").split()


class Placed:
    """A motion on a body, in centimetres."""

    def __init__(self, body, rotations, root_m):
        self.body, self.geometry = body, body.geometry
        self.world, self.joints = forward_kinematics(
            100 * body.rest_joints, rotations[:, :23], 100 * root_m
        )
        self.corners = np.stack(
            [self.carry(7 + foot, self.geometry.sole_corners_cm[foot]) for foot in (0, 1)], axis=1
        )
        self.centres = np.concatenate(
            [self.carry(j, self.geometry.centres_cm[b : b + 1]) for b, j in enumerate(CARRIERS)], 1
        )
        self.points = [
            self.carry(j, self.geometry.query_points_cm[b]) for b, j in enumerate(CARRIERS)
        ]
        self.fractions = self.geometry.masses_kg / self.geometry.masses_kg.astype(float).sum()
        self.toes = self.joints[:, 10:12, :2]

    def carry(self, joint, local):
        return np.einsum("tab,pb->tpa", self.world[:, joint], local) + self.joints[:, joint, None]

    def depths(self, a, b):
        """(frame, point) depths of each block's points in the other."""
        fields, depths = self.geometry.fields_cm, []
        for mover, obstacle in ((a, b), (b, a)):
            joint = CARRIERS[obstacle]
            local = (self.points[mover] - self.joints[:, joint, None]) @ self.world[:, joint]
            cells = np.moveaxis(
                (local - fields.corners[obstacle]) / fields.spacings[obstacle], -1, 0
            )
            grid = fields.distances[obstacle].astype(float)
            depths.append(-ndimage.map_coordinates(grid, cells, order=1, cval=10))
        return np.concatenate(depths, axis=1)

    def lowest(self):
        return np.minimum(self.corners[..., 2].min((1, 2)), np.hstack(self.points)[..., 2].min(1))

    def effort(self):
        accelerations = np.diff(self.centres, 2, axis=0) / (100 * self.body.measures.leg_m)
        return np.mean((accelerations**2).sum(-1) @ self.fractions) + (0.01 / 80) ** 2

    def lean(self):
        left = (self.joints[:, 1] - self.joints[:, 2]) * [1, 1, 0]
        left /= np.linalg.norm(left, axis=1, keepdims=True)
        trunk = self.joints[:, 12] - self.joints[:, 0]
        trunk /= np.linalg.norm(trunk, axis=1, keepdims=True)
        forward = np.arctan2((trunk * np.cross(left, [0, 0, 1])).sum(1), trunk[:, 2])
        return np.degrees([forward.mean(), np.abs(np.arcsin((trunk * left).sum(1))).mean()])

    def imbalance(self, planted):
        centre = np.einsum("b,tba->ta", self.fractions, self.centres)[:, :2]
        distances = np.zeros(len(centre))
        for frame in np.flatnonzero(planted.any(1)):
            soles = self.corners[frame, planted[frame]].mean(1)[:, :2]
            segment = np.linspace(soles[0], soles[-1], 20001)
            distances[frame] = np.linalg.norm(segment - centre[frame], axis=1).min()
        return np.maximum(distances - self.geometry.foot_length_cm / 2 - 2, 0)


def geometric_copy(clip, body):
    """The pelvis path in metres."""
    source, target, support = clip.body.measures, body.measures, clip.support
    root = clip.root.copy()
    root[:, :2] = root[0, :2] + (root[:, :2] - root[0, :2]) * target.leg_m / source.leg_m
    root[:, 2] = (root[:, 2] - support.floor) * target.hip_height_m / source.hip_height_m
    root[:, 2] -= np.median(Placed(body, clip.rotations, root).lowest()[support.grounded]) / 100
    return root


def allowances(clip, body):
    source = Placed(clip.body, clip.rotations, clip.root)
    rest = Placed(body, np.zeros((1, 23, 3)), np.zeros((1, 3)))
    return np.array(
        [
            [1.0, np.percentile(source.depths(*pair).max(1), 95), rest.depths(*pair).max()]
            for pair in PAIRS
        ]
    )


def terms_and_quality(clip, body, rotations, root):
    """Of a 30 Hz clip with no T-pose."""
    planted, pinned = clip.support.planted, clip.support.pinned
    copy_root = geometric_copy(clip, body)
    source = Placed(clip.body, clip.rotations, clip.root)
    copy, moved = Placed(body, clip.rotations, copy_root), Placed(body, rotations, root)

    delta, outside = np.zeros((2, len(root), 23, 3))
    for joint in range(23):
        before, after = (
            Rotation.from_rotvec(np.array(r[:, joint])) for r in (clip.rotations, rotations)
        )
        delta[:, joint] = (before.inv() * after).as_rotvec()
        seen, angles = ((before.mean().inv() * turns).as_rotvec() for turns in (before, after))
        outside[:, joint] = angles - np.clip(angles, seen.min(0) - 0.15, seen.max(0) + 0.15)
    rho = 100 * (root - copy_root)

    anchors = np.zeros_like(copy.toes)
    for foot in (0, 1):
        for (interval,) in ndimage.find_objects(ndimage.label(pinned[:, foot])[0]):
            anchors[interval, foot] = copy.toes[interval, foot].mean(0)
    limits = allowances(clip, body).max(1)
    excess = np.hstack(
        [
            np.maximum(moved.depths(*pair) - limit, 0)
            for pair, limit in zip(PAIRS, limits, strict=True)
        ]
    )
    wider = body.measures.hip_width_m - clip.body.measures.hip_width_m
    targets = np.maximum(copy.lean() + np.array([150, 65]) * wider, [-np.inf, 0])
    heights, imbalance = moved.corners[..., 2], moved.imbalance(planted)

    def mean_square(values):
        return (values**2).sum() / len(values)

    terms = {
        "fidelity": mean_square(delta) + 0.01 * mean_square(rho * np.sqrt([1, 1, 0.3])),
        "penetration": mean_square(excess),
        "ground": mean_square(np.minimum(heights, 0)),
        "stance": mean_square(planted * heights.min(2)),
        "slide": mean_square((pinned[1:] & pinned[:-1])[..., None] * np.diff(moved.toes, axis=0)),
        "anchor": mean_square(pinned[..., None] * (moved.toes - anchors)),
        "balance": mean_square(imbalance),
        "limits": mean_square(outside[:, 1:]),
        "smooth": mean_square(np.diff(moved.joints, 2, axis=0))
        + 0.02 / 0.05 * mean_square(np.diff(np.degrees(delta), 2, axis=0)),
        "effort": max(moved.effort() / source.effort() - 1.25, 0) ** 2,
        "lean": ((moved.lean() - targets) ** 2).sum(),
    }
    jitter = np.linalg.norm(np.diff(moved.joints[:, 10:12], 2, axis=0), axis=-1)
    turns = np.degrees(np.linalg.norm(delta, axis=-1))
    quality = {
        "pen_max": excess.max(),
        "effort_ratio": moved.effort() / source.effort(),
        "bal_viol": (imbalance[planted.any(1)] > 0).mean(),
        "toe_jitter": jitter[pinned[2:] & pinned[1:-1] & pinned[:-2]].mean(),
        "rot_dev_mean": turns.mean(),
        "rot_dev_max": turns.max(),
        "root_dev": np.linalg.norm(rho, axis=1).mean(),
        "lean_fwd": moved.lean()[0],
        "lean_fwd_tgt": targets[0],
    }
    return terms, quality


def footfalls(joints, fps, leg_m):
    """The frames at which a toe comes to rest after a stride, and where it is, in leg lengths."""
    toes, falls = joints[:, 10:12, :2] / leg_m, []
    for foot in (0, 1):
        swinging = np.linalg.norm(np.diff(toes[:, foot], axis=0), axis=1) * fps > 0.4
        for (swing,) in ndimage.find_objects(ndimage.label(swinging)[0]):
            start, end = toes[[swing.start, swing.stop], foot]
            if np.linalg.norm(end - start) > 0.3 and swing.stop < len(toes) - 4:
                falls.append((swing.stop, toes[swing.stop + 4, foot]))
    frames, places = zip(*sorted(falls, key=lambda fall: fall[0]), strict=True)
    return np.array(frames), np.array(places)


def assert_same_gait(source_joints, source_body, joints, body):
    """The same steps, each within four frames, and as long to 2% in leg lengths."""
    frames, places = footfalls(source_joints, 30, source_body.measures.leg_m)
    new_frames, new_places = footfalls(joints, 30, body.measures.leg_m)
    assert len(new_frames) == len(frames) >= 4 and np.abs(new_frames - frames).max() <= 4
    heading = source_joints[-1, 0, :2] - source_joints[0, 0, :2]
    step, new_step = (np.diff(falls @ heading).mean() for falls in (places, new_places))
    assert abs(new_step / step - 1) < 0.02
    return 30 / np.diff(new_frames).mean()
