"""What the default preset makes of a motion, as the judge sees it on the skinned mesh."""

import numpy as np
import pytest

import mpxjax
import postures
from helpers import remake, solve
from mpxjax.evaluate import judge
from mpxjax.motion.copy import copy_root

CORNERS = ("grid_h00_g00", "grid_h00_g07", "grid_h09_g00", "grid_h09_g07")


def judged(clip, body, stride=6):
    """The copy's series and the result's."""
    (result,) = solve([(clip, body)])
    assert result.status == "optimised"
    study, copy = judge.study(clip, stride), copy_root(clip, body)
    motions = (clip.rotations, copy), (result.rotations, result.root)
    return [judge.series(study, body, *motion, copy) for motion in motions]


@pytest.mark.parametrize("gait", ["walk", "run"])
def test_the_demo_is_clean_on_the_grids_corners(gait):
    clip = mpxjax.demo_clip(gait)
    scores = [judged(clip, mpxjax.load_body(name))[1].scores() for name in CORNERS]
    most = {"penetration_cm": 1, "floor_cm": 0.5, "hover_cm": 0.5, "slide_cm": 0.01}
    for measure, limit in most.items():
        assert max(each[measure] for each in scores) < limit, measure
    assert np.median([each["jitter_ratio"] for each in scores]) < 1.25


@pytest.mark.parametrize("gait", ["walk", "run"])
def test_the_demo_itself_keeps_its_limbs_out_of_its_body(gait):
    assert judge.score_source(judge.study(mpxjax.demo_clip(gait), 3))["penetration_cm"] < 0.2


@pytest.mark.parametrize("name", ["grid_h00_g07", "grid_h09_g07", "grid_h03_g05"])
def test_a_clap_still_meets_on_a_broader_body(name, walk):
    still = postures.standing(walk.body, 12)
    clap = remake(still, rotations=np.stack([postures.clap(walk.body, 0.5)] * 12))
    copy, result = (series.scores() for series in judged(clap, mpxjax.load_body(name)))
    assert copy["contacts_kept"] == 0
    assert result["contacts_kept"] == 1 and result["penetration_cm"] < 0.5


def test_a_body_on_its_back_stays_on_the_floor_and_does_not_lean(walk, heavy):
    rotations = postures.standing(walk.body, 12).rotations.copy()
    rotations[:, 0] = 0
    lying = mpxjax.make_clip(rotations, np.tile([0, 0, 0.12], (12, 1)), 30, walk.body)
    series = judged(lying, heavy)[1]
    assert series.floor_cm.max() < 0.5 and series.change_deg[:, [0, 3, 6, 9]].mean() < 1


def test_a_body_one_centimetre_taller_changes_little():
    run = mpxjax.demo_clip("run")
    (result,) = solve([(run, mpxjax.load_body("1.73m:65kg"))])
    assert result.quality["rot_dev_mean"] < 1 and 0.9 < result.quality["effort_ratio"] < 1.1
