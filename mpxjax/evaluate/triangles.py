"""Points against triangles. The three components are the first axis of every array."""

import numpy as np
from jaxtyping import Float, Int

Corners = Float[np.ndarray, "3 corner *shape"]
"""Triangles, each relative to the point that it is tested against."""


def squared_distance(corners: Corners) -> Float[np.ndarray, "*shape"]:
    """The least of |apex + u·left + v·right|², on each edge and within the face."""
    apex = corners[:, 0]
    left, right = corners[:, 1] - apex, corners[:, 2] - apex
    ll, lr, rr = _dot(left, left), _dot(left, right), _dot(right, right)
    al, ar = _dot(apex, left), _dot(apex, right)
    least = np.minimum(_least_on_edge(al, ll), _least_on_edge(ar, rr))
    least = np.minimum(least, ll + 2 * al + _least_on_edge(ar - al + lr - ll, ll - 2 * lr + rr))

    area = np.maximum(ll * rr - lr * lr, 1e-12)
    u, v = (lr * ar - rr * al) / area, (lr * al - ll * ar) / area
    # Outside the face, (u, v) falls back to the apex, which the edges have counted.
    over_face = (u > 0) & (v > 0) & (u + v < 1)
    u, v = u * over_face, v * over_face
    least = np.minimum(least, u * (u * ll + 2 * (al + v * lr)) + v * (v * rr + 2 * ar))
    return np.maximum(_dot(apex, apex) + least, 0)


def exits(corners: Corners) -> Int[np.ndarray, "*shape"]:
    """1 where the ray along +X leaves through the triangle, −1 where it enters, and else 0."""
    # Products of float32 are exact in float64, so no ray slips between two triangles.
    x, y, z = corners.astype(np.float64)
    areas = np.stack([y[a] * z[b] - z[a] * y[b] for a, b in ((1, 2), (2, 0), (0, 1))])
    ahead = _dot(areas, x)
    leaves, enters = (areas.min(0) > 0) & (ahead > 0), (areas.max(0) < 0) & (ahead < 0)
    return leaves.astype(np.int8) - enters


def _least_on_edge(slope: np.ndarray, squared_length: np.ndarray) -> np.ndarray:
    along = (-slope / np.maximum(squared_length, 1e-12)).clip(0, 1)
    return along * (along * squared_length + 2 * slope)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("a...,a...->...", a, b)
