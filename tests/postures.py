"""A standing body whose hands go exactly where they are told, so that gaps and depths are known.

Places are in metres in the model's rest pose: +X to the left, +Y up and +Z forward.
"""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

import mpxjax
import plain_judge
from mpxjax.body.anatomy import joint
from mpxjax.evaluate import parts

WALL_M = 0.05
MIRROR = np.array([-1.0, 1.0, 1.0])


def flat_fronted(body):
    """The body with the front of its trunk planed down to z = WALL_M."""
    vertices, joints = map(np.array, body.model.rest_pose(body.betas))
    trunk = plain_judge.labels(body.model) == parts.NAMES.index("trunk")
    vertices[trunk, 2] = np.minimum(vertices[trunk, 2], WALL_M)
    arrays = dataclasses.replace(body.model.arrays, vertices=vertices, joints=joints)
    return body.replace(model=mpxjax.BodyModel("flat", arrays), betas=np.zeros_like(body.betas))


def standing(body, frames=1, fps=30):
    """Still, on a floor at zero, with its arms clear of its sides."""
    rotations = np.zeros((55, 3))
    rotations[0, 0] = np.pi / 2
    rotations[[joint("left_shoulder"), joint("right_shoulder")], 2] = -0.9, 0.9
    vertices, joints = body.model.rest_pose(body.betas)
    root = [0, 0, joints[0, 1] - vertices[:, 1].min()]
    return mpxjax.make_clip([rotations] * frames, [root] * frames, fps, body)


def poke(body, depth_cm, height_m=-0.15):
    """The left hand points straight at the flat front, and its tip is so far beyond it."""
    backwards = Rotation.from_euler("y", 90, degrees=True)
    tip = max(_hand(body), key=lambda vertex: vertex[0])
    place = [0, height_m, WALL_M - depth_cm / 100]
    return _reach(body, standing(body).rotations[0], "left", backwards, tip, place)


def clap(body, gap_cm):
    """The hands are mirror images, palm to palm, and so far apart where they are nearest."""
    palm_inwards = Rotation.from_matrix([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    inmost = min(_hand(body), key=lambda vertex: vertex[1])
    place = np.array([gap_cm / 200, 0, 0.4])
    rotations = _reach(body, standing(body).rotations[0], "left", palm_inwards, inmost, place)
    mirrored = Rotation.from_rotvec(-MIRROR * palm_inwards.as_rotvec())
    return _reach(body, rotations, "right", mirrored, MIRROR * inmost, MIRROR * place)


def _hand(body):
    """The vertices that follow the left wrist rigidly."""
    rigid = parts.shares(body.model)[:, parts.NAMES.index("left_hand")] > 0.999
    return body.model.rest_pose(body.betas)[0][rigid]


def _reach(body, rotations, side, turn, vertex, place):
    """Bends an arm, elbow outwards, so that its hand has this turn and its vertex this place."""
    arm = [joint(f"{side}_{name}") for name in ("shoulder", "elbow", "wrist")]
    shoulder, elbow, wrist = body.model.rest_joints(body.betas)[arm]
    goal = place - turn.apply(vertex - wrist)
    upper, lower, span = np.linalg.norm([elbow - shoulder, wrist - elbow, goal - shoulder], axis=1)
    axis, along = (goal - shoulder) / span, (span**2 + upper**2 - lower**2) / (2 * span)
    outwards = (elbow - shoulder) - axis * (axis @ (elbow - shoulder))
    outwards *= np.sqrt(upper**2 - along**2) / np.linalg.norm(outwards)
    bent = shoulder + along * axis + outwards
    first = Rotation.align_vectors(bent - shoulder, elbow - shoulder)[0]
    second = Rotation.align_vectors(goal - bent, wrist - elbow)[0]
    rotations = rotations.copy()
    rotations[arm] = [r.as_rotvec() for r in (first, first.inv() * second, second.inv() * turn)]
    return rotations
