import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mpxjax
import reference
from helpers import degrees_between, remake, turn_world, with_t_pose, write_amass
from mpxjax.motion import gaits
from mpxjax.motion.motion import Motion
from smplx_jax import JOINT_NAMES


@pytest.fixture(scope="module")
def standing(walk):
    rotations = np.zeros((60, 22, 3))
    rotations[:, 0, 0], rotations[:, 16, 2], rotations[:, 17, 2] = np.pi / 2, -1, 1
    root = np.zeros((60, 3))
    root[:, 2] = (
        -reference.Placed(walk.body, np.pad(rotations, ((0, 0), (0, 1), (0, 0))), root).lowest()
        / 100
    )
    return mpxjax.make_clip(rotations, root, 30, walk.body)


@pytest.mark.parametrize("name", gaits.GAITS)
def test_demo_feet_are_planted_and_arms_swing(name):
    clip, gait = mpxjax.demo_clip(name), gaits.GAITS[name]
    placed, support = reference.Placed(clip.body, clip.rotations, clip.root), clip.support
    heights = placed.corners[..., 2].min(2)
    phase = (np.arange(clip.frames)[:, None] / 30 * gait.strides_per_s - [0, 0.5]) % 1
    assert heights.min() > -0.1 and np.abs(heights[phase < gait.stance]).max() < 0.1
    assert (support.planted == (phase < gait.stance)).mean() > 0.93
    flat = (phase > 0.2 * gait.stance) & (phase < 0.55 * gait.stance)
    assert np.abs(np.diff(placed.toes, axis=0))[flat[1:] & flat[:-1]].max() < 1e-6
    assert support.planted.any(1).all() == (name == "walk")

    wrist, ankle = ((placed.joints[:, joint] - placed.joints[:, 0])[:, 1] for joint in (20, 7))
    assert np.ptp(wrist) > 25 and np.corrcoef(wrist, ankle)[0, 1] < -0.7
    assert clip.rotations[:, 4, 0].min() > -0.1


def test_the_floor_is_found_despite_offset_flight_and_glitch(walk):
    root = walk.root + np.array([0, 0, 0.52])
    root[:20, 2] += np.linspace(1, 0, 20) ** 0.5
    root[60:80, 2] += 0.4 * np.sin(np.linspace(0, np.pi, 20))
    root[100, 2] -= 0.6
    support = remake(walk, root=root).support
    assert support.floor == pytest.approx(0.52, abs=0.002)
    assert not support.planted[:18].any() and not support.planted[62:78].any()
    assert np.array_equal(support.planted[25:55], walk.support.planted[25:55])


def test_a_lying_body_finds_the_floor_under_its_back(standing):
    rotations, root = turn_world(
        standing.rotations, 0 * standing.root, Rotation.from_rotvec([-np.pi / 2, 0, 0])
    )
    support = remake(standing, rotations=rotations, root=root).support
    assert -0.16 < support.floor < -0.08 and not support.planted.any()


def test_a_moonwalk_is_not_pinned(standing):
    assert standing.support.pinned.all()
    gliding = standing.root + np.outer(np.arange(60) / 30, [0, 0.5, 0])
    assert not remake(standing, root=gliding).support.pinned.any()


def test_a_slow_pivot_on_the_heel_is_planted_but_not_pinned(standing):
    heel = (
        reference.Placed(standing.body, standing.rotations, standing.root).corners[0, 0, :2].mean(0)
        / 100
    )
    turns = Rotation.from_rotvec(np.outer(np.linspace(0, 1.2, 60), [0, 0, 1]))
    rotations, root = turn_world(standing.rotations, standing.root - heel, turns)
    support = remake(standing, rotations=rotations, root=root + heel).support
    assert support.planted[:, 0].all() and not support.pinned[:, 0].any()


def test_a_t_pose_is_a_first_frame_that_the_motion_does_not_continue(walk):
    assert list(with_t_pose(walk).mask[:3]) == [False, True, True]
    rising = walk.rotations.copy()
    rising[:, 1:] *= np.minimum(np.arange(walk.frames) / 10, 1)[:, None, None]
    assert remake(walk, rotations=rising).mask.all()


@pytest.mark.parametrize("rate", [15, 24, 30, 60, 100, 120, 250])
def test_resampling_keeps_duration_and_motion(rate, walk, tmp_path):
    motion = gaits.generate(gaits.GAITS["walk"], walk.body, frames=2 * rate + 1, fps=rate)
    path = write_amass(
        tmp_path / "a.npz", mpxjax.make_clip(motion.rotations, motion.root, rate, walk.body)
    )
    assert (mpxjax.load_clip(path).frames, mpxjax.load_clip(path).fps) == (2 * rate + 1, rate)
    clip = mpxjax.load_clip(path, fps=30)
    assert (clip.frames, clip.fps) == (61, 30)
    assert np.abs(clip.root - walk.root[:61]).max() < 0.006
    assert degrees_between(clip.rotations, walk.rotations[:61]).mean() < (0.3 if rate < 24 else 0.2)


def test_resampling_takes_the_short_way_past_half_a_turn(standing, tmp_path):
    def spun(frames):
        turns = Rotation.from_rotvec(np.outer(np.linspace(0, 4 * np.pi, frames), [0, 0, 1]))
        return turn_world(
            np.repeat(standing.rotations[:1], frames, 0), standing.root[[0] * frames], turns
        )

    path = write_amass(tmp_path / "a.npz", mpxjax.make_clip(*spun(31), 30, standing.body))
    assert degrees_between(mpxjax.load_clip(path, fps=100).rotations, spun(101)[0]).max() < 1e-6


def test_stride_and_fps_keep_a_t_pose_apart(walk, tmp_path):
    source = with_t_pose(walk)
    path = write_amass(tmp_path / "a.npz", source)
    strided = mpxjax.load_clip(path, stride=2)
    assert strided.fps == 15 and not strided.mask[0]
    assert np.array_equal(strided.rotations, source.rotations[[0, *range(1, source.frames, 2)]])
    faster = mpxjax.load_clip(path, fps=60)
    assert np.array_equal(faster.rotations[[0, 1, 3]], source.rotations[:3])
    plain = mpxjax.load_clip(write_amass(tmp_path / "b.npz", walk), stride=2)
    assert np.array_equal(plain.rotations, walk.rotations[::2])


def y_up(rotations, root):
    return turn_world(rotations, root, Rotation.from_rotvec([-np.pi / 2, 0, 0]))


@pytest.mark.parametrize("heading", [0, 1.57, 3.14, -2])
@pytest.mark.parametrize("floor", [0, 0.52, -0.95])
@pytest.mark.parametrize("moving", [False, True])
def test_the_up_axis_of_a_standing_clip_is_detected(
    heading, floor, moving, walk, standing, tmp_path
):
    clip = walk if moving else standing
    rotations, root = turn_world(clip.rotations, clip.root, Rotation.from_rotvec([0, 0, heading]))
    root += [0.4, 0.5, floor]
    for stored in ((rotations, root), y_up(rotations, root)):
        path = write_amass(
            tmp_path / "a.npz", clip, poses=stored[0], trans=stored[1] - clip.body.rest_joints[0]
        )
        read = mpxjax.load_clip(path)
        assert (
            np.allclose(read.root, root) and degrees_between(read.rotations, rotations).max() < 1e-6
        )


@pytest.mark.parametrize("heading", [0, 1.57, 3.14])
def test_a_lying_clip_is_not_stood_up_and_a_flag_overrides(heading, standing, tmp_path):
    lying = Rotation.from_rotvec([0, 0, heading]) * Rotation.from_rotvec([-np.pi / 2, 0, 0])
    rotations, root = turn_world(standing.rotations, 0 * standing.root, lying)
    clip = remake(standing, rotations=rotations, root=root + np.array([0, 0, 0.13]))
    path = write_amass(tmp_path / "a.npz", clip)
    assert np.allclose(mpxjax.load_clip(path).root, clip.root)
    assert np.allclose(mpxjax.load_clip(path, up_axis="y").root, [0, -0.13, 0])


def test_a_repeated_t_pose_is_set_apart_too(walk):
    twice = remake(with_t_pose(walk), np.r_[0, 0:20])
    assert list(twice.mask[:4]) == [False, False, True, True]
    assert not twice.support.planted[:2].any()


def test_y_up_data_at_the_origin_stands_and_a_doubt_is_reported(standing, tmp_path, caplog):
    rotations = y_up(standing.rotations, standing.root)[0]

    def trunk_height(depth):
        trans = np.tile([0, 0, depth], (60, 1)) - standing.body.rest_joints[0]
        clip = mpxjax.load_clip(
            write_amass(tmp_path / "a.npz", standing, poses=rotations, trans=trans)
        )
        joints = reference.Placed(clip.body, clip.rotations, clip.root).joints
        return (joints[0, 12] - joints[0, 0])[2]

    assert trunk_height(0.02) > 40 > trunk_height(0.13)
    assert "--up_axis" in caplog.text


def test_a_mirrored_motion_puts_each_joint_at_its_counterparts_reflection(walk):
    swap = {"left": "right", "right": "left"}
    names = ["_".join(swap.get(word, word) for word in name.split("_")) for name in JOINT_NAMES]
    others, flip = [JOINT_NAMES.index(name) for name in names], np.array([-1, 1, 1])
    rest = np.asarray(walk.body.rest_joints, float)
    rest = (rest + flip * rest[others]) / 2  # Only a symmetric body has an exact mirror image.
    random = np.random.default_rng(0)
    motion = Motion(random.normal(size=(4, 55, 3)), random.normal(size=(4, 3)), 30.0, 0)
    (turns, joints), (mirrored_turns, mirrored_joints) = (
        reference.forward_kinematics(rest, each.rotations, each.root)
        for each in (motion, motion.mirrored())
    )
    np.testing.assert_allclose(mirrored_joints, flip * joints[:, others], atol=1e-9)
    # The eyes and the fingertips move no joint.
    np.testing.assert_allclose(mirrored_turns, np.outer(flip, flip) * turns[:, others], atol=1e-9)
