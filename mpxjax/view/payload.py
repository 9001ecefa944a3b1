"""Packs the figures of one clip as the JSON that the browser plays."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Shaped

from mpxjax.body.body import Body
from mpxjax.body.model import BodyModel
from mpxjax.motion.kinematics import to_quaternions
from mpxjax.motion.result import Result
from mpxjax.view.scene import Figure, figures, nearest_query_points

Json = dict[str, Any]


def scene_payload(results: Sequence[Result]) -> Json:
    """All results are of one clip. `bodies[0]` is the performer's, and the rest follow them."""
    clip = results[0].clip
    source, *retargeted = figures(results)
    pairs = zip(results, retargeted[::2], retargeted[1::2], strict=True)
    return {
        "clip": clip.name,
        "frames": int(clip.frames),
        "fps": float(clip.fps),
        "skin": _skin(clip.body.model),
        "bodies": [
            _body(clip.body, "source", [source]),
            *(_body(result.body, result.status, drawn) for result, *drawn in pairs),
        ],
    }


def _skin(model: BodyModel) -> Json:
    joints, weights = model.strongest_joints()
    return {
        "parents": [int(parent) for parent in model.arrays.parents],
        "faces": _packed(np.asarray(model.arrays.faces), "u4"),
        "joints": _packed(joints, "u1"),
        "weights": _packed(weights, "f4"),
    }


def _body(body: Body, status: str, drawn: Sequence[Figure]) -> Json:
    vertices, joints = body.model.rest_pose(np.asarray(body.betas))
    return {
        "name": body.name,
        "status": status,
        "heightM": float(body.measures.height_m),
        "massKg": float(body.measures.mass_kg),
        "vertices": _packed(vertices, "f4"),
        "joints": _packed(joints, "f4"),
        "nearestPoints": _packed(nearest_query_points(body), "u4"),
        "motions": [_motion(figure) for figure in drawn],
    }


def _motion(figure: Figure) -> Json:
    return {
        "kind": figure.kind,
        "quaternions": _packed(to_quaternions(np.asarray(figure.rotations)), "f4"),
        "root": _packed(figure.root, "f4"),
        "planted": _packed(figure.planted, "u1"),
        "soleCorners": _packed(figure.sole_corners, "f4"),
        "zeroMomentPoint": _packed(figure.zero_moment_point, "f4"),
        "supportRadius": figure.support_radius,
        "imbalanceCm": _packed(figure.imbalance_cm, "f4"),
        "penetrationCm": _packed(figure.penetration_cm, "f4"),
        "pointExcessCm": _packed(figure.point_excess_cm, "f4"),
    }


def _packed(values: Shaped[np.ndarray, "*shape"], dtype: str) -> Json:
    """Flat and deflated: the excess of the query points, the largest array, is mostly zeros."""
    deflated = zlib.compress(np.asarray(values, f"<{dtype}").tobytes(), level=3)
    return {"dtype": dtype, "deflated": base64.b64encode(deflated).decode()}
