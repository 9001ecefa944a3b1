"""The manifest's own figures, on motions with one known fault each."""

import numpy as np
import pytest

import mpxjax
import postures
from helpers import read_csv, remake, with_t_pose
from mpxjax import energy
from mpxjax.body.anatomy import joint
from mpxjax.evaluate import judge
from mpxjax.motion.verdict import LIMITS, verdict
from mpxjax.store.reader import StoredOutput


def checked(clip, rotations=None, root=None):
    """Of some motion of the clip's own body."""
    problem = energy.make_problem(clip, clip.body)
    rotations = clip.rotations if rotations is None else rotations
    pose = energy.pose(
        problem, np.float32(rotations), np.float32(clip.root if root is None else root)
    )
    return mpxjax.to_result(clip, clip.body, pose)


@pytest.fixture(scope="module")
def standing(walk):
    return with_t_pose(postures.standing(walk.body, 40))


def test_a_sound_motion_is_ok(standing):
    result = checked(standing)
    assert result.verdict == "ok" and result.quality["jitter_ratio"] == pytest.approx(1, abs=0.01)
    assert result.quality["skin_depth_cm"] < 1e-3 and result.quality["slide_cm"] < 1e-3


def test_a_dip_is_measured_in_its_frame(standing):
    frames = np.arange(standing.frames)
    dip = 0.22 * np.exp(-(((frames - 21) / 6) ** 2))
    result = checked(standing, root=standing.root - np.outer(dip, [0, 0, 1]))
    assert result.quality["floor_depth_cm"] == pytest.approx(22, abs=0.3)
    assert "below the floor" in result.verdict and abs(result.quality["worst_frame"] - 21) <= 1


def test_a_glide_is_sliding(standing):
    result = checked(standing, root=standing.root + np.outer(range(41), [0.002, 0, 0]))
    assert (
        result.quality["slide_cm"] == pytest.approx(0.2, abs=0.01) and result.verdict == "sliding"
    )


@pytest.mark.parametrize("depth_cm", [3, 6])
def test_a_hand_in_the_belly_is_as_deep_as_the_judge_finds(walk, depth_cm):
    standing = postures.standing(walk.body, 40)
    clip = remake(standing, rotations=np.tile(postures.poke(walk.body, depth_cm - 5), (40, 1, 1)))
    result, deepest = checked(clip), judge.score_source(judge.study(clip, 99))["deepest_cm"]
    assert deepest > 2 and result.quality["skin_depth_cm"] == pytest.approx(deepest, abs=0.7)
    assert result.verdict == "limb in the body"


def test_hands_that_part_have_lost_their_contact(walk):
    standing = postures.standing(walk.body, 40)
    together, apart = (np.tile(postures.clap(walk.body, gap), (40, 1, 1)) for gap in (0.5, 12))
    clip = remake(standing, rotations=together)
    assert checked(clip).quality["contacts_kept"] == 1
    assert checked(clip, apart).verdict == "lost contacts"


def test_jitter_is_the_judges(walk):
    clip = remake(walk, slice(41))
    rotations = np.array(clip.rotations)
    rotations[:, joint("left_elbow")] += np.random.default_rng(0).normal(0, 0.03, (41, 3))
    result = checked(clip, rotations)
    judged = judge.score(judge.study(clip, 99), clip.body, rotations, clip.root, clip.root)
    assert result.quality["jitter_ratio"] == pytest.approx(judged["jitter_ratio"], rel=0.01)
    assert "jitter" in result.verdict


def test_a_verdict_names_the_worst_fault_first():
    figures = {"skin_depth_cm": 1.5 * LIMITS["skin_depth_cm"], "contacts_kept": 0.0, "slide_cm": 0}
    assert verdict(figures) == "lost contacts; limb in the body"
    assert verdict({"contacts_kept": 1.0}) == "ok" and verdict({"pen_max": 9.0}) == ""


def test_a_folder_gives_back_the_figures_and_the_verdict_of_its_rows(small_out, model):
    stored = StoredOutput(small_out, model)
    for row in read_csv(small_out / "manifest.csv"):
        (result,) = stored.results(row["clip"].lstrip("'"), [row["body"]])
        assert result.verdict == row["verdict"] and bool(row["verdict"]) == (
            row["status"] != "source"
        )
        if row["verdict"]:
            assert result.quality["skin_depth_cm"] == float(row["skin_depth_cm"])
            assert result.quality["worst_frame"] == int(row["worst_frame"])


def test_flat_fingers_in_the_floor_are_as_deep_as_the_judge_finds(walk):
    standing = postures.standing(walk.body, 8)
    rotations = standing.rotations.copy()
    rotations[:, [joint("left_shoulder"), joint("right_shoulder")], 2] = [1.5, -1.5]
    rotations[:, 0] = [-np.pi / 2, 0, 0]  # A handstand on straight fingers.
    reference, root = judge.study(standing, 99), standing.root
    judged = judge.score(reference, walk.body, rotations, root, root)["floor_cm"]
    assert judged > 5
    assert checked(standing, rotations).quality["floor_depth_cm"] == pytest.approx(judged, abs=1)
