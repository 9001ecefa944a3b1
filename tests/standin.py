"""A stand-in for the licensed SMPL-X file, with its keys, dtypes and quirks."""

import numpy as np
from scipy.spatial import ConvexHull

from helpers import ROOT

EYEBALL_VERTICES = 40


def smplx_arrays(shape_columns=20, correctives=True):
    rng = np.random.default_rng(0)
    with np.load(ROOT / "mpxjax/assets/open_body.npz") as file:
        base = dict(file)
    vertices, faces = 1.01 * base["v_template"].astype(float), base["f"].astype(np.int64)
    directions, weights = base["shapedirs"], base["weights"]
    joints = base["J_regressor"] @ vertices

    # The mouth is open.
    mouth = joints[[23, 24]].mean(0) + np.array([0, -0.07, 0.02])
    faces = np.delete(
        faces, np.argsort(np.linalg.norm(vertices[faces].mean(1) - mouth, axis=1))[:60], 0
    )
    # The eyeballs are loose.
    ball = rng.normal(size=(EYEBALL_VERTICES, 3))
    ball *= 0.012 / np.linalg.norm(ball, axis=1, keepdims=True)
    for eye in (23, 24):
        moves = np.tensordot(base["J_regressor"][eye], base["shapedirs"], 1)
        faces = np.concatenate([faces, ConvexHull(ball).simplices + len(vertices)])
        vertices = np.concatenate([vertices, joints[eye] + ball])
        directions = np.concatenate([directions, np.tile(moves, (len(ball), 1, 1))])
        weights = np.concatenate([weights, np.tile(np.eye(55)[eye], (len(ball), 1))])

    # Further shape directions are small. Expressions are huge, so that any use of them shows.
    count, shapes = len(vertices), {20: 10, 400: 300}[shape_columns]
    further = 1e-4 * np.sin(vertices[:, :, None] * np.arange(1, shapes - 9))
    expressions = np.full((count, 3, shape_columns - shapes), 0.3) * vertices[:, :, None]
    arrays = {
        "v_template": vertices,
        "shapedirs": np.concatenate([directions, further, expressions], -1, dtype=np.float32),
        "J_regressor": np.pad(base["J_regressor"].astype(float), ((0, 0), (0, 2 * len(ball)))),
        "weights": weights.astype(float),
        "kintree_table": base["kintree_table"].astype(np.uint32),
        "f": faces.astype(np.uint32),
        "joint2num": np.array({"Global": 0}, dtype=object),
        "part2num": np.array({"Global": 0}, dtype=object),
        "lmk_faces_idx": np.arange(51),
        "lmk_bary_coords": np.full((51, 3), 1 / 3),
        **{f"hands_components{side}": np.eye(45) for side in "lr"},
        **{f"hands_mean{side}": np.full(45, 0.2) for side in "lr"},
    }
    if correctives:
        arrays["posedirs"] = 1e-3 * rng.standard_normal((count, 3, 486), np.float32)
    assert arrays["kintree_table"][0, 0] == 2**32 - 1
    return arrays


def smplh_arrays():
    """The same body at 0.9 of its size, with SMPL-H's 52 joints and its arms nearer level."""
    arrays = smplx_arrays(correctives=False)
    kept = np.r_[:22, 25:55]
    weights = arrays["weights"].copy()
    weights[:, 15] += weights[:, 22:25].sum(1)
    vertices = 0.9 * arrays["v_template"]
    vertices[:, 1] += 0.2 * np.maximum(np.abs(vertices[:, 0]) - 0.2, 0)
    parents = np.searchsorted(kept, arrays["kintree_table"][0, kept])
    return arrays | {
        "v_template": vertices,
        "shapedirs": 0.9 * arrays["shapedirs"][..., :10],
        "J_regressor": arrays["J_regressor"][kept],
        "weights": weights[:, kept],
        "kintree_table": np.stack([parents, np.arange(52)]),
    }
