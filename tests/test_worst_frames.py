"""Faults that a mean over frames hides, on made-up motions and on the takes that showed them."""

import functools
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mpxjax
import postures
from helpers import LARGE, SHARED, SMALL, needs_shared, remake, solve
from mpxjax.body.anatomy import joint
from mpxjax.evaluate import judge
from mpxjax.motion.copy import copy_root
from mpxjax.motion.kinematics import pose_skeleton

THIN = "grid_h09_g00"

pytestmark = pytest.mark.slow


@functools.cache
def take(name):
    if "/" in name:
        return mpxjax.load_clip(SHARED / "motions" / name, fps=30)
    archive = tarfile.open(SHARED / "motions/sets/cmu_performers.tar.xz")  # noqa: SIM115
    with archive, tempfile.TemporaryDirectory() as folder:
        member = next(each for each in archive if each.name.endswith(f"/{name}.bvh"))
        archive.extract(member, folder, filter="data")
        return mpxjax.load_clip(Path(folder) / member.name, fps=30)


def solved(clip, body):
    (result,) = solve([(clip, mpxjax.load_body(body))])
    assert result.status == "optimised"
    return result


def scores(result, stride=6):
    """The copy's and the result's."""
    clip, body = result.clip, result.body
    reference, copy = judge.study(clip, stride), copy_root(clip, body)
    motions = (clip.rotations, copy), (result.rotations, result.root)
    return [judge.score(reference, body, *motion, copy) for motion in motions]


def strays_cm(result, name):
    """How far a joint is from the copy's in each frame, along the floor."""
    clip, body = result.clip, result.body
    rest, root = body.model.rest_joints(body.betas), copy_root(clip, body)
    copy = pose_skeleton(rest, np.asarray(clip.rotations), root)[1]
    return 100 * np.linalg.norm((result.joints - copy[:, :22])[:, joint(name), :2], axis=1)


@needs_shared
def test_heavy_thighs_are_parted_in_a_walk():
    copy, after = scores(solved(take("bvh/bandai_namco/dataset-2_walk_normal_001.bvh"), LARGE), 3)
    assert copy["deepest_cm"] > 2.5 and after["deepest_cm"] < 1.5 and after["slide_cm"] < 0.01


def test_a_raised_thigh_leaves_a_large_belly(walk):
    rotations = postures.standing(walk.body, 12).rotations.copy()
    rotations[:, [joint("left_hip"), joint("left_knee")], 0] = -1.8, 1.5
    result = solved(remake(postures.standing(walk.body, 12), rotations=rotations), LARGE)
    copy, after = scores(result)
    assert copy["deepest_cm"] > 3 and after["deepest_cm"] < 1


@needs_shared
@pytest.mark.parametrize("body", [SMALL, LARGE])
def test_a_symmetric_sit_stays_symmetric(body):
    result = solved(take("14_30"), body)
    left, right = (strays_cm(result, f"{side}_knee")[[100, 163]] for side in ("left", "right"))
    assert max(*left, *right) < 6.5 and abs(left - right).max() < 2.5


@needs_shared
@pytest.mark.parametrize(
    ("name", "body", "frame"),
    [("02_06", SMALL, 38), ("performers/sfu_0018/0018_Catwalk001.bvh", THIN, 129)],
)
def test_a_forearms_touch_does_not_swing_a_free_hand(name, body, frame):
    assert strays_cm(solved(take(name), body), "right_wrist")[frame] < 5


@needs_shared
@pytest.mark.parametrize("body", [SMALL, LARGE])
def test_legs_that_stand_together_stay_together(body):
    assert scores(solved(take("16_03"), body), 3)[1]["contacts_kept"] > 0.75


@needs_shared
@pytest.mark.parametrize("body", [THIN, LARGE])
def test_still_legs_do_not_tremble_in_a_bow(body):
    result = solved(take("bvh/bandai_namco/dataset-1_bow_normal_001.bvh"), body)
    assert scores(result, 60)[1]["jitter_ratio"] < 1.9


@needs_shared
def test_a_hand_that_is_buried_in_the_source_comes_out_on_one_side():
    copy, after = scores(solved(take("performers/cmu_131/131_01.bvh"), LARGE), 3)
    assert copy["deepest_cm"] > 12 and after["deepest_cm"] < 3


@needs_shared
def test_hands_do_not_slide_on_a_ladder():
    assert scores(solved(take("14_33"), LARGE), 60)[1]["slide_cm"] < 0.01


@needs_shared
def test_the_foot_of_a_straight_leg_stays_out_of_the_floor():
    result = solved(take("performers/sfu_0018/0018_Catwalk001.bvh"), LARGE)
    assert scores(result, 60)[1]["floor_cm"] < 0.4


@needs_shared
@pytest.mark.parametrize("name", ["49_06", "14_31"], ids=["cartwheel", "stool"])
def test_holding_the_feet_does_not_shake_the_knees(name):
    assert scores(solved(take(name), "grid_h00_g07"), 60)[1]["jitter_ratio"] < 1.6
