"""Triangle meshes on the host: connected parts, capping of holes, volume and sampling."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse import csgraph

Faces = Int[np.ndarray, "face 3"]
Vertices = Float[np.ndarray, "vertex 3"]
Triangles = Float[np.ndarray, "face corner 3"]


@dataclasses.dataclass(frozen=True)
class Shell:
    """A connected piece of a mesh, and the rims that must be capped to make it a solid."""

    faces: Faces
    rims: tuple[Int[np.ndarray, "edge 2"], ...]

    def skin(self, vertices: Vertices) -> Triangles:
        return vertices[self.faces]

    def solid(self, vertices: Vertices) -> Triangles:
        """The skin's triangles, then a fan from each rim to its centre."""
        parts = [self.skin(vertices)]
        for rim in self.rims:
            ends = vertices[rim[:, ::-1]]
            centre = np.broadcast_to(ends.mean((0, 1)), (len(rim), 1, 3))
            parts.append(np.concatenate([ends, centre], axis=1))
        return np.concatenate(parts)


def largest_shell(faces: Faces) -> Shell:
    """The largest connected piece of `faces`. It depends on topology alone."""
    pieces = _pieces(_edges(faces))[faces[:, 0]]
    faces = faces[pieces == np.bincount(pieces).argmax()]
    edges = _edges(faces)
    keys = np.array([faces.max() + 1, 1])
    unpaired = edges[~np.isin(edges @ keys, edges[:, ::-1] @ keys)]
    if not len(unpaired):
        return Shell(faces, ())
    loops = _pieces(unpaired)[unpaired[:, 0]]
    return Shell(faces, tuple(unpaired[loops == loop] for loop in np.unique(loops)))


def volume_and_centroid(solid: Triangles) -> tuple[float, Float[np.ndarray, "3"]]:
    """Of a closed surface, as a sum of signed tetrahedra."""
    volumes = np.einsum("fa,fa->f", solid[:, 0], np.cross(solid[:, 1], solid[:, 2])) / 6
    return float(volumes.sum()), volumes @ solid.sum(1) / (4 * volumes.sum())


def spread(points: Vertices, count: int) -> Int[np.ndarray, "count"]:
    """Farthest-point sampling: each chosen point is the one farthest from those before it."""
    chosen = [np.linalg.norm(points - points.mean(0), axis=1).argmax()]
    gaps = np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(gaps.argmax())
    return np.array(chosen)


def outline(
    points: Vertices, directions: Vertices, chosen: Int[np.ndarray, "chosen"], count: int
) -> Int[np.ndarray, "count"]:
    """Adds to `chosen` the points that reach farthest past them in any of the directions."""
    reach = points @ directions.T
    while len(chosen) < count:
        chosen = np.append(chosen, (reach - reach[chosen].max(0)).max(1).argmax())
    return chosen


def _edges(faces: Faces) -> Int[np.ndarray, "edge 2"]:
    return np.stack([faces, np.roll(faces, -1, axis=1)], axis=-1).reshape(-1, 2).astype(np.int64)


def _pieces(edges: Int[np.ndarray, "edge 2"]) -> Int[np.ndarray, "vertex"]:
    """A label for each vertex, equal where edges connect them."""
    size = edges.max() + 1
    graph = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(size, size))
    return csgraph.connected_components(graph, directed=False)[1]
