import re

import bvhio
import numpy as np
import pytest

import mpxjax
import reference
from helpers import remake, solve
from smplx_jax import JOINT_NAMES


def own_body_result(clip):
    return mpxjax.retarget(clip, clip.body)


@pytest.mark.parametrize("shift", [(0, 0, 0), (100, -100, 0)])
def test_npz_bvh_and_solver_agree_to_a_hundredth_of_a_millimetre(
    shift, walk, heavy, model, tmp_path
):
    (result,) = solve([(remake(walk, root=walk.root + shift), heavy)])
    for ending in ("npz", "bvh"):
        mpxjax.save(result, tmp_path / f"a.{ending}")
    from_npz, from_bvh = (
        reference.npz_joints(tmp_path / "a.npz", model),
        reference.bvh_joints(tmp_path / "a.bvh"),
    )
    assert np.linalg.norm(from_npz - from_bvh, axis=-1).max() < 1e-6
    assert np.linalg.norm(from_npz[:, :22] - result.joints, axis=-1).max() < 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_any_rotations_survive_both_formats(seed, walk, model, tmp_path):
    rng = np.random.default_rng(seed)
    clip = remake(walk, slice(6), rotations=2 * rng.normal(size=(6, 55, 3)))
    for ending in ("npz", "bvh"):
        mpxjax.save(own_body_result(clip), tmp_path / f"a.{ending}")
    expected = reference.npz_joints(tmp_path / "a.npz", model)
    assert np.abs(reference.bvh_joints(tmp_path / "a.bvh") - expected).max() < 1e-6
    again = mpxjax.load_clip(tmp_path / "a.npz")
    assert np.allclose(again.rotations, clip.rotations, atol=1e-6) and np.allclose(
        again.root, clip.root, atol=1e-6
    )

    root = bvhio.readAsHierarchy(str(tmp_path / "a.bvh"))
    root.loadPose(5)
    theirs = {joint.Name: joint.PositionWorld for joint, _, _ in root.layout()}
    positions = np.array([[p.x, -p.z, p.y] for p in map(theirs.get, JOINT_NAMES)]) / 100
    assert len(theirs) == 55 and np.abs(positions - expected[5]).max() < 1e-4


def test_the_npz_has_the_specifications_keys(walk, tmp_path):
    mpxjax.save(own_body_result(walk), tmp_path / "a.npz")
    file = np.load(tmp_path / "a.npz")
    widths = {"root_orient": 3, "pose_body": 63, "pose_jaw": 3, "pose_eye": 6, "pose_hand": 90}
    assert {key: file[key].shape for key in widths} == {key: (144, n) for key, n in widths.items()}
    assert np.array_equal(np.hstack([file[key] for key in widths]), file["poses"])
    assert all(file[key].dtype == np.float32 for key in (*widths, "poses", "trans", "betas"))
    assert (file["gender"], file["betas"].shape) == ("neutral", (10,)) and not file[
        "pose_eye"
    ].any()
    assert file["body_model"] == walk.body.model.identity


@pytest.mark.parametrize("rate", [15, 24, 25, 29.97, 30, 49, 59.99999, 100, 120, 250])
def test_readers_that_truncate_get_the_right_rate(rate, walk, tmp_path):
    result = own_body_result(mpxjax.make_clip(walk.rotations[:2], walk.root[:2], rate, walk.body))
    for ending in ("npz", "bvh"):
        mpxjax.save(result, tmp_path / f"a.{ending}")
    text = (tmp_path / "a.bvh").read_text()
    assert re.search(r"ROOT pelvis\s*\{\s*OFFSET 0\.0+ 0\.0+ 0\.0+", text)
    for read in (
        1 / float(re.search(r"Frame Time: (.*)", text)[1]),
        np.load(tmp_path / "a.npz")["mocap_frame_rate"],
    ):
        assert read == pytest.approx(round(rate, 2), rel=1e-6) and int(read) == int(round(rate, 2))


def test_an_unknown_ending_is_explained(walk, tmp_path):
    with pytest.raises(mpxjax.InputError, match=r"Use \.npz or \.bvh"):
        mpxjax.save(own_body_result(walk), tmp_path / "a.fbx")
