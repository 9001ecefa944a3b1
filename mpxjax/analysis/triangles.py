"""Points against triangles. The three components are the first axis of every array."""

import numpy as np
from jaxtyping import Float, Int

Corners = Float[np.ndarray, "3 corner *shape"]
"""Triangles, each relative to the point that it is tested against."""


def squared_distance(corners: Corners) -> Float[np.ndarray, "*shape"]:
    edges = corners[:, [1, 2, 0]] - corners
    along = np.clip(-_dot(corners, edges) / np.maximum(_dot(edges, edges), 1e-12), 0, 1)
    nearest = corners + along * edges
    normal = _cross(edges[:, 0], edges[:, 1])
    over_face = (_dot(_cross(corners, edges), normal[:, None]) > 0).all(0)
    to_plane = _dot(corners[:, 0], normal) ** 2 / np.maximum(_dot(normal, normal), 1e-24)
    return np.where(over_face, to_plane, _dot(nearest, nearest).min(0))


def exits(corners: Corners) -> Int[np.ndarray, "*shape"]:
    """1 where the ray along +X leaves through the triangle, −1 where it enters, and else 0."""
    # Products of float32 are exact in float64, so no ray slips between two triangles.
    x, y, z = corners.astype(np.float64)
    areas = np.stack([y[a] * z[b] - z[a] * y[b] for a, b in ((1, 2), (2, 0), (0, 1))])
    ahead = _dot(areas, x)
    leaves, enters = (areas.min(0) > 0) & (ahead > 0), (areas.max(0) < 0) & (ahead < 0)
    return leaves.astype(np.int8) - enters


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))])
