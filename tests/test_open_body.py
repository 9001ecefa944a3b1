"""The built-in body's file, checked with plain NumPy and none of the code that baked it."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from helpers import SHARED
from smplx_jax import JOINT_NAMES, PARENTS

REPOSITORY = Path(__file__).parents[1]
ASSET = REPOSITORY / "mpxjax/assets/open_body.npz"
CALIBRATION = REPOSITORY / "third_party/makehuman/calibration.json"
PUBLISHED_BODIES = SHARED / "reference/published_bodies.csv"

VERTEX_COUNT = 13380
MIRROR = np.array([-1, 1, 1])
TOLERANCE_M = 0.003
MASS_TOLERANCE = 0.05


def load(path):
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def measure(model, betas):
    """The published table's measures, under its column names."""
    vertices = model["v_template"] + model["shapedirs"] @ betas
    joint = dict(zip(JOINT_NAMES, model["J_regressor"] @ vertices, strict=True))
    thigh, shank = np.diff([joint["left_hip"], joint["left_knee"], joint["left_ankle"]], axis=0)
    return {
        "height": np.ptp(vertices[:, 1]),
        "mass": 1000 * np.linalg.det(vertices[model["f"]]).sum() / 6,
        "leg": np.linalg.norm(thigh) + np.linalg.norm(shank),
        "hip_w": np.linalg.norm(joint["left_hip"] - joint["right_hip"]),
        "hip_h": joint["pelvis"][1] - joint["left_foot"][1],
    }


def directed_edges(triangles):
    starts, ends = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def run_bake(wheel, out):
    return subprocess.run(
        [sys.executable, "-m", "makehuman.bake", f"--wheel={wheel}", f"--out={out}"],
        env=os.environ | {"PYTHONPATH": str(REPOSITORY / "third_party")},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def model():
    return load(ASSET)


@pytest.fixture(scope="module")
def opposite(model):
    """The vertex nearest to each vertex's mirror image."""
    return KDTree(model["v_template"]).query(model["v_template"] * MIRROR)[1]


@pytest.fixture(scope="module")
def held_out():
    if not PUBLISHED_BODIES.exists():
        pytest.skip("the published table of bodies is not beside the repository")
    with PUBLISHED_BODIES.open(newline="") as table:
        rows = {row["name"]: row for row in csv.DictReader(table)}
    return [rows[name] for name in json.loads(CALIBRATION.read_text())["held_out"]]


def test_file_has_the_smplx_layout(model):
    assert {name: (array.shape, array.dtype) for name, array in model.items()} == {
        "v_template": ((VERTEX_COUNT, 3), np.float32),
        "shapedirs": ((VERTEX_COUNT, 3, 10), np.float32),
        "J_regressor": ((55, VERTEX_COUNT), np.float32),
        "weights": ((VERTEX_COUNT, 55), np.float32),
        "kintree_table": ((2, 55), np.int64),
        "f": ((2 * VERTEX_COUNT - 4, 3), np.uint32),  # Euler's formula, for one closed piece
    }
    assert model["kintree_table"].tolist() == [[2**32 - 1, *PARENTS[1:]], list(range(55))]
    assert all(np.isfinite(array).all() for array in model.values())


def test_file_is_under_three_megabytes():
    assert ASSET.stat().st_size < 3_000_000


def test_mesh_is_closed_and_faces_outwards(model):
    edges = directed_edges(model["f"])
    assert len(set(edges)) == len(edges)
    assert set(edges) == {(end, start) for start, end in edges}
    assert measure(model, np.zeros(10))["mass"] > 0


def test_skinning_weights_are_shares_of_one(model):
    assert model["weights"].min() >= 0
    np.testing.assert_allclose(model["weights"].sum(axis=1), 1, atol=1e-6)


def test_joints_follow_a_translation_of_the_mesh(model):
    np.testing.assert_allclose(model["J_regressor"].sum(axis=1, dtype=float), 1, atol=1e-5)


def test_each_joint_but_the_eyes_is_beside_the_skin_it_carries(model):
    joints = model["J_regressor"] @ model["v_template"]
    for name, position, weights in zip(JOINT_NAMES, joints, model["weights"].T, strict=True):
        carried = model["v_template"][weights > 0.25]
        if name.endswith("_eye"):
            assert not weights.any()
        else:
            reach_m = 0.015 if JOINT_NAMES.index(name) > JOINT_NAMES.index("right_eye") else 0.12
            assert np.linalg.norm(carried - position, axis=1).min() < reach_m, name


def test_mesh_is_mirror_symmetric_in_every_shape(model, opposite):
    template, directions = model["v_template"], model["shapedirs"]
    np.testing.assert_allclose(template[opposite] * MIRROR, template, atol=1e-6)
    np.testing.assert_allclose(directions[opposite] * MIRROR[:, None], directions, atol=1e-6)
    assert set(directed_edges(opposite[model["f"]])) == set(directed_edges(model["f"]))


def test_skinning_weights_are_mirror_symmetric(model, opposite):
    left = [index for index, name in enumerate(JOINT_NAMES) if not name.startswith("right_")]
    right = [JOINT_NAMES.index(JOINT_NAMES[index].replace("left_", "right_")) for index in left]
    weights = model["weights"]
    np.testing.assert_allclose(weights[opposite][:, right], weights[:, left], atol=1e-6)


def test_a_quarter_of_each_kind_of_body_is_held_out(held_out):
    kinds = [row["kind"] for row in held_out]
    assert (kinds.count("real"), kinds.count("grid")) == (48 // 4, 80 // 4)


def test_held_out_bodies_have_their_published_measures(model, held_out):
    for row in held_out:
        measured = measure(model, np.array([float(row[f"b{number}"]) for number in range(10)]))
        for column, value in measured.items():
            published = float(row[column])
            tolerance = MASS_TOLERANCE * published if column == "mass" else TOLERANCE_M
            assert abs(value - published) < tolerance, (row["name"], column)


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("ANNY_WHEEL"), reason="ANNY_WHEEL does not name the wheel")
def test_baking_again_gives_the_committed_file(model, tmp_path):
    bake = run_bake(os.environ["ANNY_WHEEL"], tmp_path / "body.npz")
    assert bake.returncode == 0, bake.stderr

    baked = load(tmp_path / "body.npz")
    assert baked.keys() == model.keys()
    for name, array in baked.items():
        # Not bit for bit: linear algebra libraries round differently.
        np.testing.assert_allclose(array, model[name], rtol=0, atol=1e-6, err_msg=name)


def test_bake_refuses_a_file_that_is_not_the_wheel(tmp_path):
    bake = run_bake(ASSET, tmp_path / "body.npz")
    assert bake.returncode == 2
    assert "pip download --no-deps anny==0.6.2" in bake.stderr
    assert not any(tmp_path.iterdir())
