"""One part of the posed body as a solid: which points it holds, and how far they are from its skin.

A part's rims are closed by caps. Inside is where the capped surface winds round a point, which
neither a fold nor a narrow gap can fool. Distance is to the skin alone, as a cap is within the body.
"""

import dataclasses
import functools
import itertools

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from mpxjax.analysis import parts, triangles
from mpxjax.analysis.clusters import even_groups, length
from mpxjax.analysis.skinning import Paths, Piece
from mpxjax.body.model import BodyModel
from mpxjax.geometry.mesh import Shell, largest_shell

Points = Float[np.ndarray, "3 point"]
Rows = Int[np.ndarray, "point"]
"""Each point's frame, in rising order."""

_LONG_EDGE_M = 0.02
_FACES_NEAR_A_PLACE = 8
_FACES_IN_A_BOX = 16
# It keeps a ray off the vertices that mirror its own start in a symmetric pose.
_NUDGE_CM = np.array([[0.0], [1.3e-4], [2.9e-4]], np.float32)


@dataclasses.dataclass(frozen=True)
class Layout:
    """A part's topology. Its *places* are its vertices, then the middles of its long edges.

    Indices count the places first and the caps' centres after them.
    """

    piece: Piece
    long_edges: Int[np.ndarray, "2 edge"]
    near_faces: Int[np.ndarray, "corner face place"]
    """The skin's faces around each place."""
    caps: tuple[Int[np.ndarray, "corner face"], ...]
    """Fans, whose last corner is the centre."""
    box_faces: Int[np.ndarray, "corner box face"]
    """Skin and caps, in compact groups."""
    box_vertices: Int[np.ndarray, "vertex box"]


@functools.lru_cache(maxsize=2)
def layouts(model: BodyModel) -> tuple[Layout, ...]:
    """Each face goes to the part with most of its weight. Loose eyeballs go to none."""
    faces = largest_shell(np.asarray(model.arrays.faces)).faces
    labels = parts.shares(model)[faces].sum(1).argmax(1)
    return tuple(_layout(model, largest_shell(faces[labels == p])) for p in range(len(parts.NAMES)))


def _layout(model: BodyModel, shell: Shell) -> Layout:
    vertices = np.unique(shell.faces)
    faces, rest = vertices.searchsorted(shell.faces), np.asarray(model.arrays.vertices)[vertices]
    edges = np.stack([faces.ravel(), faces[:, [1, 2, 0]].ravel()])
    edges = edges[:, length((rest[edges[0]] - rest[edges[1]]).T) > _LONG_EDGE_M]
    edges = np.unique(np.sort(edges, axis=0), axis=1)
    places = np.concatenate([rest, rest[edges].mean(0)])

    around = KDTree(rest[faces].mean(1)).query(places, 3 * _FACES_NEAR_A_PLACE)[1]
    offsets_cm = 100 * (rest[faces[around]] - places[:, None, None]).T
    nearest = triangles.squared_distance(offsets_cm).argsort(0, kind="stable")
    near_faces = faces[np.take_along_axis(around, nearest[:_FACES_NEAR_A_PLACE].T, axis=1)]

    caps = [
        np.column_stack([vertices.searchsorted(rim[:, ::-1]), np.full(len(rim), centre)])
        for centre, rim in enumerate(shell.rims, start=len(places))
    ]
    points = np.vstack([places, *(rest[cap[:, 0]].mean(0) for cap in caps)])
    closed = np.concatenate([faces, *caps])
    groups = even_groups(points[closed].mean(1), _FACES_IN_A_BOX)
    boxes = closed[groups]
    members = [np.unique(box) for box in boxes]
    # A face that fills out a group must not be crossed twice, so it shrinks to a point.
    repeats = np.ones(groups.shape, bool)
    repeats.flat[np.unique(groups, return_index=True)[1]] = False
    boxes[repeats] = boxes[repeats][:, :1]
    return Layout(
        piece=Piece.of(model, vertices),
        long_edges=edges,
        near_faces=np.ascontiguousarray(near_faces.T),
        caps=tuple(cap.T for cap in caps),
        box_faces=np.ascontiguousarray(boxes.transpose(2, 0, 1)),
        box_vertices=np.stack([np.resize(m, max(map(len, members))) for m in members], axis=1),
    )


class Solid:
    """A part in some frames, in centimetres."""

    def __init__(self, layout: Layout, vertices: Paths) -> None:
        self._layout = layout
        middles = (
            vertices.take(layout.long_edges[0], 2) + vertices.take(layout.long_edges[1], 2)
        ) / 2
        centres = [vertices.take(cap[0], 2).mean(2, keepdims=True) for cap in layout.caps]
        self._points = np.concatenate([vertices, middles, *centres], axis=2)
        self._cap_radii = [
            length(vertices.take(cap[0], 2) - centre).max(1)
            for cap, centre in zip(layout.caps, centres, strict=True)
        ]
        members = self._points.take(layout.box_vertices, 2)
        self._low, self._high = members.min(2), members.max(2)
        self._extent = self._low.min(2), self._high.max(2)

        # With these rows, a product with (x, y, z, 1) ranks the places by their distance.
        self._middle = (self._extent[0] + self._extent[1]) / 2
        places = self._points[..., : layout.near_faces.shape[-1]] - self._middle[..., None]
        self._ranks = np.concatenate([places, np.einsum("atp,atp->tp", places, places)[None] / -2])

    def at(self, rows: Rows, places: np.ndarray) -> Float[np.ndarray, "3 *shape"]:
        return self._points.reshape(3, -1).take(rows * self._points.shape[2] + places, axis=1)

    def nearest(self, rows: Rows, points: Points) -> tuple[Float[np.ndarray, "point"], Rows]:
        """The distance to the skin's faces around the nearest place, and that place."""
        probes = np.ones((len(rows), 4), np.float32)
        probes[:, :3] = (points - self._middle[:, rows]).T
        places = np.empty(len(rows), int)
        starts = np.flatnonzero(np.diff(rows, prepend=-1, append=-1)).tolist()
        for start, end in itertools.pairwise(starts):
            places[start:end] = (probes[start:end] @ self._ranks[:, rows[start]]).argmax(1)
        corners = self.at(rows, self._layout.near_faces.take(places, 2)) - points[:, None, None]
        return np.sqrt(triangles.squared_distance(corners).min(0)), places

    def holds(self, rows: Rows, points: Points) -> Bool[np.ndarray, "point"]:
        """Counts the signed crossings of a ray, among the faces of the boxes that it meets."""
        low, high = (bound[:, rows] for bound in self._extent)
        within = np.flatnonzero(((points > low) & (points < high)).all(0))
        rows, starts = rows[within], points[:, within] + _NUDGE_CM
        met = self._high[0, rows] >= starts[0, :, None]
        for axis in (1, 2):
            across = starts[axis, :, None]
            met &= (self._low[axis, rows] <= across) & (self._high[axis, rows] >= across)
        rays, boxes = np.divmod(np.flatnonzero(met), met.shape[1])
        corners = self.at(rows[rays, None], self._layout.box_faces[:, boxes])
        corners -= starts[:, None, rays, None]
        return np.bincount(within[rays], triangles.exits(corners).sum(1), points.shape[1]) > 0

    def reaches_cap(
        self, rows: Rows, points: Points, radii: Float[np.ndarray, "point"]
    ) -> Bool[np.ndarray, "point"]:
        """Whether a ball could enter the part without touching its skin."""
        reaches = np.zeros(len(rows), bool)
        for cap, cap_radii in zip(self._layout.caps, self._cap_radii, strict=True):
            to_centre = length(self.at(rows, cap[2, 0]) - points)
            if len(near := np.flatnonzero(to_centre < radii + cap_radii[rows])):
                corners = self.at(rows[near], cap[..., None]) - points[:, None, None, near]
                reaches[near] |= triangles.squared_distance(corners).min(0) < radii[near] ** 2
        return reaches
