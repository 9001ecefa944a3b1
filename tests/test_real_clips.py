"""Both presets' figures, on third-party clips that lie outside the repository."""

import numpy as np
import pytest

import mpxjax
import reference
from helpers import SHARED, needs_shared, read_csv
from mpxjax.cli.main import main

pytestmark = [needs_shared, pytest.mark.slow]

BODIES = ("grid_h00_g00", "grid_h01_g06", "grid_h05_g03", "grid_h08_g07")
MOTIONS = SHARED / "motions"
WALKS = (1, 2, 4)


@pytest.fixture(scope="module", params=["refined", "paper"])
def out(request, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param)
    motions = MOTIONS / "smpl", MOTIONS / "smplx"
    if request.param == "paper":  # It is the slower, so it gets the walks alone.
        motions = [MOTIONS / f"smpl/video_walk_level{level}_filter_amass.npz" for level in WALKS]
    flags = f"--motions={','.join(map(str, motions))}", f"--bodies={','.join(BODIES)}"
    assert main(["retarget", *flags, f"--preset={request.param}", f"--out={out}"]) == 0
    return out


def result_path(out, body, clip):
    return out / "smpl_skeleton/smpl" / body / f"{clip}.npz"


def test_quality(out):
    rows = read_csv(out / "manifest.csv")
    optimised = [row for row in rows if row["status"] == "optimised"]
    assert len(rows) in (12, 52) and len(optimised) >= 0.95 * len(rows)

    def column(name):
        return np.array([float(row[name]) for row in optimised])

    assert np.median(column("pen_max")) <= 1.5
    if out.name.startswith("paper"):  # These columns are its own objective's.
        assert np.median(column("pen_max")) <= np.median(column("copy_pen_max")) / 4
        assert np.abs(column("lean_fwd") - column("lean_fwd_tgt")).max() <= 0.3


def test_every_result_stands_on_the_floor_and_both_formats_agree(out, model):
    for row in read_csv(out / "manifest.csv"):
        joints = reference.npz_joints(result_path(out, row["body"], row["clip"]), model)
        bvh = reference.bvh_joints(out / "smpl_skeleton/bvh" / row["body"] / f"{row['clip']}.bvh")
        assert np.linalg.norm(joints - bvh, axis=-1).max() < 1e-5
        assert 0 < np.quantile(joints[:, 10:12, 2].min(1), 0.25) < 0.05
        assert np.median(joints[:, 15, 2] - joints[:, 0, 2]) > 0.25


@pytest.mark.parametrize("level", WALKS)
def test_a_walk_keeps_its_gait_and_leans_with_hip_width(level, out, model):
    name = f"video_walk_level{level}_filter_amass"
    source = mpxjax.load_clip(out / "sources" / f"{name}.npz")
    joints = reference.npz_joints(out / "sources" / f"{name}.npz", model)
    widths, leans = [], []
    for body in map(mpxjax.load_body, BODIES):
        result = mpxjax.load_clip(result_path(out, body.name, name))
        placed = reference.Placed(body, result.rotations, result.root)
        reference.assert_same_gait(joints, source.body, placed.joints / 100, body)
        widths.append(float(body.measures.hip_width_m))
        leans.append(
            placed.lean()[0] - reference.Placed(body, source.rotations, source.root).lean()[0]
        )
    assert np.polyfit(widths, leans, 1)[0] == pytest.approx(150, abs=5)


def test_smpl_hands_stay_out_of_the_thighs():
    path = MOTIONS / "smpl/video_walk_level1_filter_amass.npz"
    clip = mpxjax.load_clip(path)
    unconverted = np.load(path)["poses"].reshape(-1, 24, 3)

    def hand_depth_cm(rotations):
        # The left one, while the performer stands. The estimate puts the right hand in its thigh
        # on SMPL's skeleton too.
        return reference.Placed(clip.body, rotations, clip.root).depths(3, 13)[:24].max()

    assert hand_depth_cm(clip.rotations) < 1 and hand_depth_cm(unconverted) > 4
