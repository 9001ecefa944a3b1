"""The normals that make a mesh look smooth."""

import numpy as np
from jaxtyping import Float, Int


def vertex_normals(
    vertices: Float[np.ndarray, "vertex 3"], faces: Int[np.ndarray, "face 3"]
) -> Float[np.ndarray, "vertex 3"]:
    """Unit means of the faces around each vertex, weighted by area. +Z where there is none."""
    first, second, third = vertices[faces.T]
    of_corners = np.repeat(np.cross(second - first, third - first).T, 3, axis=1)
    sums = np.stack([np.bincount(faces.ravel(), axis, len(vertices)) for axis in of_corners], 1)
    sums[~sums.any(1), 2] = 1.0
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
