"""The fingers' pass, on hands that are put in place here and checked on the skinned mesh."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import mpxjax
from helpers import remake, solve, with_t_pose
from mpxjax.evaluate import judge
from mpxjax.motion.copy import copy_root
from mpxjax.motion.fingers import bending
from mpxjax.motion.hands import mean_hand_pose
from smplx_jax import JOINT_NAMES, PARENTS

WRISTS, FINGERS = (20, 21), (range(25, 40), range(40, 55))
UPRIGHT = Rotation.from_euler("x", 90, degrees=True).as_matrix()
PALM_UP = Rotation.from_euler("x", -90, degrees=True).as_matrix()
FAR = np.array([[200.0, 0, 150], [-200, 0, 150]])


class Scene:
    """The demo's performer at rest, whose hands float anywhere. Lengths are centimetres."""

    def __init__(self, walk, frames=1, fps=30, fingers=0.0):
        self.body, self.weights = walk.body, np.asarray(walk.body.model.arrays.weights)
        self.vertices, self.rest = (100 * x for x in walk.body.model.rest_pose(walk.body.betas))
        rotations = np.repeat(walk.rotations[:1], frames, 0)
        rotations[:, 25:] = fingers
        self.clip = mpxjax.make_clip(rotations, np.repeat(walk.root[:1], frames, 0), fps, walk.body)
        self.joints = np.zeros((23, 3, 4, frames))
        self.joints[:, :, :3] = UPRIGHT[..., None]
        self.joints[:, :, 3] = (self.rest[:23] @ UPRIGHT.T + [0, 0, 150])[..., None]
        self.joints[WRISTS, :, 3] = FAR[..., None]
        self.ground = bending.Ground(*np.zeros((3, 2, frames)))

    def bent(self, source=None):
        source = self.joints if source is None else source
        return bending.bent_fingers(self.clip, source, self.body, self.joints, self.ground)

    def skin(self, fingers, side=0, frame=0, only=""):
        """Linear blend skinning of one hand's fingers, or of the bones whose names end so."""
        wrist = self.joints[WRISTS[side], ..., frame]
        placed = {WRISTS[side]: (wrist[:, :3], wrist[:, 3])}
        for joint in FINGERS[side]:
            turn, place = placed[PARENTS[joint]]
            own = Rotation.from_rotvec(fingers[joint - 25]).as_matrix()
            placed[joint] = (
                turn @ own,
                place + turn @ (self.rest[joint] - self.rest[PARENTS[joint]]),
            )
        bones = [joint for joint in FINGERS[side] if JOINT_NAMES[joint].endswith(only)]
        chosen = np.isin(self.weights.argmax(1), bones)
        return sum(
            self.weights[chosen, k, None]
            * ((self.vertices[chosen] - self.rest[k]) @ turn.T + place)
            for k, (turn, place) in placed.items()
        )

    def lower(self, gap_cm, fingers=None):
        """Puts the left hand's lowest finger so far above the floor."""
        lowest = self.skin(np.zeros((30, 3)) if fingers is None else fingers)[:, 2].min()
        self.joints[20, 2, 3] += gap_cm - lowest


@pytest.fixture(scope="module")
def relaxed(model):
    return mean_hand_pose(model)[0]


def test_a_hand_without_fingers_is_relaxed_and_one_with_them_keeps_every_bit(walk, relaxed):
    own = np.random.default_rng(0).normal(0, 0.3, (5, 30, 3))
    assert np.array_equal(Scene(walk, 5, fingers=own).bent(), own)
    own[:, 17:] = 0  # What is left of the right hand is a stub, as in CMU's files.
    scene = Scene(walk, 5, fingers=own)
    assert np.array_equal(scene.bent()[:, :15], own[:, :15])
    assert (scene.bent()[:, 15:] == relaxed[15:]).all()


def test_a_leading_t_pose_passes_through(walk, relaxed):
    scene = Scene(walk, 5)
    scene.clip = scene.clip.replace(mask=np.arange(5) > 0)
    assert not scene.bent()[0].any()
    assert (scene.bent()[1:] == relaxed).all()


@pytest.mark.parametrize("seed", range(6))
def test_fingers_stay_out_of_the_ground_at_any_tilt_and_height(walk, relaxed, seed):
    random, wanted = np.random.default_rng(seed), relaxed * (1 + seed % 2 / 2)
    scene = Scene(walk, fingers=wanted * (seed % 2))
    tilt = Rotation.from_euler("xy", random.uniform([-15, -5], [15, 20]), degrees=True)
    scene.joints[20, :, :3, 0] = tilt.as_matrix() @ UPRIGHT
    scene.ground.height_cm[0] = height = random.uniform(0, 80)
    scene.lower(height + 0.1)
    assert scene.skin(wanted)[:, 2].min() < height - 1.5
    assert -0.2 < scene.skin(scene.bent()[0])[:, 2].min() - height < 0.6
    assert np.array_equal(scene.bent()[0, 15:], wanted[15:])


def test_a_flat_finger_in_the_ground_bends_back(walk):
    scene = Scene(walk)
    scene.joints[20, :, :3, 0] = Rotation.from_euler("y", 30, degrees=True).as_matrix() @ UPRIGHT
    scene.lower(-2.0)
    assert scene.skin(scene.bent()[0])[:, 2].min() > -0.2


def test_the_fingers_of_a_hand_that_bears_weight_lie_flat(walk, relaxed):
    scene = Scene(walk, fingers=2.5 * relaxed)
    scene.joints[20, :, :3, 0] = Rotation.from_euler("y", 5, degrees=True).as_matrix() @ UPRIGHT
    scene.lower(0.0)
    scene.ground.bearing[0] = 1.0
    fingers = scene.bent()[0]
    assert np.degrees(np.linalg.norm(fingers[:12], axis=1)).max() < 20
    for tip in ("index3", "middle3", "ring3", "pinky3", "thumb3"):
        assert -0.2 < scene.skin(fingers, only=tip)[:, 2].min() < 0.8


def test_fingers_that_touch_with_their_backs_do_not_curl_away(walk, relaxed):
    scene = Scene(walk)
    scene.joints[20, :, :3, 0] = Rotation.from_euler("y", 20, degrees=True).as_matrix() @ PALM_UP
    scene.lower(0.5)
    assert scene.skin(relaxed, only="middle3")[:, 2].min() > 3
    assert scene.skin(scene.bent()[0], only="middle3")[:, 2].min() < 1.5


def test_real_fingers_reach_for_the_touch_that_they_had(walk, relaxed):
    scene = Scene(walk, fingers=relaxed / 2)
    scene.lower(0.3, relaxed / 2)
    source = scene.joints.copy()
    assert np.array_equal(scene.bent(source)[0], relaxed / 2)
    scene.joints[20, 2, 3] += 2.2
    assert 0 < scene.skin(scene.bent(source)[0])[:, 2].min() < 1.5


def test_fingers_stay_out_of_the_chest(walk, relaxed):
    scene = Scene(walk)
    body = scene.vertices @ UPRIGHT.T + [0, 0, 150]
    at = scene.joints[JOINT_NAMES.index("spine3"), :, 3, 0]
    front = body[(np.abs(body - at)[:, [0, 2]].max(1) < 16) & (body[:, 1] < at[1] - 3)]
    tree = KDTree(front[:, [0, 2]])

    def depth_cm(fingers):
        skin = scene.skin(fingers)
        return (skin[:, 1] - front[tree.query(skin[:, [0, 2]])[1], 1]).max()

    # The palm faces the chest, which faces −Y.
    scene.joints[20, ..., 0] = np.c_[np.diag([1, -1, -1]), at - [15, 0, 0]]
    scene.joints[20, 1, 3] -= depth_cm(0 * relaxed) + 0.3
    assert depth_cm(relaxed) > 2
    assert -1.5 < depth_cm(scene.bent()[0]) < 0.4


def test_hands_that_are_palm_to_palm_do_not_pass_through_each_other(walk, relaxed):
    scene = Scene(walk)
    scene.joints[20, ..., 0] = np.c_[UPRIGHT, [200, 0, 153.5]]
    scene.joints[21, ..., 0] = np.c_[np.diag([-1, 1, -1]) @ UPRIGHT, [200, 0, 146.5]]

    def overlap_cm(fingers):
        return scene.skin(fingers, 1)[:, 2].max() - scene.skin(fingers, 0)[:, 2].min()

    assert overlap_cm(relaxed) > 5
    assert -1.5 < overlap_cm(scene.bent()[0]) < 0.6


def patting(walk, fps):
    """Two seconds in which the left hand comes down to the floor twice, with a tremor."""
    scene, times = Scene(walk, 2 * fps + 1, fps), np.arange(2 * fps + 1) / fps
    scene.lower(0.3)
    scene.joints[20, 2, 3] += 20 * np.cos(np.pi * times) ** 2 + 0.2 * np.sin(80 * times)
    return scene


def test_fingers_move_smoothly_stay_clear_and_are_alike_at_any_rate(walk):
    slow, fast = patting(walk, 30), patting(walk, 120)
    fingers = fast.bent()
    assert np.degrees(np.abs(fingers[::4] - slow.bent())).max() < 0.1
    assert np.degrees(np.ptp(fingers, axis=0)).max() > 20
    assert np.degrees(np.abs(np.diff(fingers[::4], 2, axis=0))).max() < 4
    assert min(fast.skin(fingers[at], frame=at)[:, 2].min() for at in range(1, 241, 3)) > -0.2


def test_the_fingers_of_a_resting_hand_keep_still_and_clear(walk):
    scene = Scene(walk, 60)
    scene.lower(0.3)
    scene.joints[20, 2, 3] += 1.5 + 1.5 * np.sin(np.arange(60) / 4)
    assert np.degrees(np.ptp(scene.bent()[15:45, :15], axis=0)).max() > 5
    scene.ground.resting[0, 15:45] = 1.0
    fingers = scene.bent()
    assert np.ptp(fingers[15:45, :15], axis=0).max() < 1e-6
    assert np.degrees(np.abs(np.diff(fingers, 2, axis=0))).max() < 4
    assert min(scene.skin(fingers[at], frame=at)[:, 2].min() for at in range(60)) > -0.2


def test_a_long_clip_has_no_seams(walk, monkeypatch):
    scene = patting(walk, 30)
    whole = scene.bent()
    monkeypatch.setattr(bending, "_KEYS_AT_ONCE", 13)
    assert np.allclose(scene.bent(), whole, atol=1e-9)


@pytest.mark.slow
def test_a_refined_result_has_relaxed_hands_which_its_files_keep(walk, heavy, relaxed, tmp_path):
    flat = np.array(walk.rotations)
    flat[:, 25:] = 0
    clip = with_t_pose(remake(walk, slice(40), rotations=flat))
    result, own = solve([(clip, heavy), (clip, clip.body)])
    assert np.array_equal(own.rotations, clip.rotations)
    assert not result.rotations[0, 25:].any()
    assert np.abs(np.median(result.rotations[1:, 25:], axis=0) - relaxed).mean() < 0.05

    reference, roots = judge.study(clip, 4), (result.root, copy_root(clip, heavy))
    bent, rigid = (
        judge.score(reference, heavy, result.rotations[:, :joints], *roots) for joints in (55, 23)
    )
    assert bent["penetration_cm"] <= rigid["penetration_cm"] + 0.05
    for ending in ("npz", "bvh", "glb"):
        mpxjax.save(result, path := tmp_path / f"result.{ending}")
        read = mpxjax.load_clip(path).rotations
        assert np.allclose(read[:, 25:], result.rotations[:, 25:], atol=1e-3)
