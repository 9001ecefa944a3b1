"""Stands the source, copies and results in a row at one scale, and draws a frame of them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mpxjax.body.anatomy import PELVIS
from mpxjax.motion.kinematics import to_matrices
from mpxjax.view import studio
from mpxjax.view.scene import Figure, nearest_query_points
from smplx_jax.model import posed_vertices

COLOURS = {"source": (0.78, 0.79, 0.82), "copy": (0.95, 0.89, 0.79), "result": (0.46, 0.7, 0.92)}
TINT_CM = (0.2, 2.0)
"""The penetration at which skin starts to redden, and at which it is fully red."""

_MARGIN_M, _HEADROOM_M, _FOREGROUND_M = 0.1, 0.06, 0.09
_NARROWEST = 0.36
"""A figure's place, as a share of the row's height. It leaves room for a caption."""


class _Actor:
    """A figure, with what is needed to draw any frame of it."""

    def __init__(self, figure: Figure) -> None:
        self.figure = figure
        self._query_points = nearest_query_points(figure.body)

    def vertices(self, frame: int) -> studio.Points:
        """In the world."""
        figure, body = self.figure, self.figure.body
        posed = posed_vertices(body.model.arrays, body.betas, np.asarray(figure.rotations[frame]))
        return np.asarray(posed - body.rest_joints[PELVIS] + figure.root[frame])

    def mesh(self, frame: int, staged: studio.Points) -> studio.Mesh:
        excess_cm = self.figure.point_excess_cm[frame, self._query_points]
        return studio.Mesh(
            staged,
            np.asarray(self.figure.body.model.arrays.faces),
            np.broadcast_to(COLOURS[self.figure.kind], staged.shape),
            np.interp(excess_cm, TINT_CM, (0, 1)),
        )


@dataclasses.dataclass(frozen=True)
class Panel:
    """The source alone, or one body's copy and result, with a camera that follows them."""

    figures: Sequence[Figure]
    camera: studio.Camera
    """Its origin is under the first figure."""
    place_px: int
    """The width of each figure's place."""


class Lineup:
    """`figures` as `scene.figures` orders them, framed so that none is cut in any of `frames`.

    The camera stands `azimuth_deg` to the performer's left of straight ahead. A steady one keeps
    one direction through all the frames, as an animation needs.
    """

    def __init__(
        self,
        figures: Sequence[Figure],
        frames: Sequence[int],
        height_px: int,
        azimuth_deg: float,
        *,
        steady: bool,
    ) -> None:
        source, *others = map(_Actor, figures)
        self._casts = [[source], *(others[first : first + 2] for first in range(0, len(others), 2))]
        self._turns = dict(
            zip(frames, _world_to_stage(figures[0], frames, azimuth_deg, steady), strict=True)
        )

        lows, highs = np.stack([self._bounds_m(cast) for cast in self._casts], axis=1)
        top_m, bottom_m = highs[:, 1].max() + _HEADROOM_M, min(lows[:, 1].min(), 0) - _FOREGROUND_M
        scale = height_px / (top_m - bottom_m)
        self.panels = []
        for cast, left_m, right_m in zip(self._casts, lows[:, 0], highs[:, 0], strict=True):
            place = round(max((right_m - left_m + 2 * _MARGIN_M) * scale, _NARROWEST * height_px))
            origin = (place / 2 - scale * (left_m + right_m) / 2, scale * top_m)
            camera = studio.Camera((height_px, place * len(cast)), scale, origin)
            self.panels.append(Panel([actor.figure for actor in cast], camera, place))

    def draw(self, frame: int) -> list[studio.Picture]:
        """A picture for each panel."""
        pictures = []
        for cast, panel in zip(self._casts, self.panels, strict=True):
            step_m = np.array([panel.place_px / panel.camera.pixels_per_m, 0, 0])
            meshes = [
                cast[place].mesh(frame, vertices + place * step_m)
                for place, vertices in enumerate(self._staged(cast, frame))
            ]
            floor = studio.floor(panel.camera, self._turns[frame][:2, :2], _centre(cast, frame)[:2])
            pictures.append(studio.photograph(panel.camera, meshes, floor))
        return pictures

    def _staged(self, cast: list[_Actor], frame: int) -> list[studio.Points]:
        centre = _centre(cast, frame)
        return [(actor.vertices(frame) - centre) @ self._turns[frame].T for actor in cast]

    def _bounds_m(self, cast: list[_Actor]) -> Float[np.ndarray, "2 3"]:
        """The least and the greatest coordinates in the camera's view, over all frames."""
        corners = []
        for frame in self._turns:
            viewed = studio.STAGE_TO_VIEW @ np.concatenate(self._staged(cast, frame)).T
            corners += [viewed.min(1), viewed.max(1)]
        return np.array([np.min(corners, axis=0), np.max(corners, axis=0)])


def _centre(cast: list[_Actor], frame: int) -> Float[np.ndarray, "3"]:
    """The point of the floor that the camera follows."""
    return cast[0].figure.root[frame] * [1, 1, 0]


def _world_to_stage(
    source: Figure, frames: Sequence[int], azimuth_deg: float, steady: bool
) -> Float[np.ndarray, "frame 3 3"]:
    # The pelvis's own +X is the performer's left, which stays level when the trunk bends.
    lefts = to_matrices(source.rotations[list(frames), PELVIS])[:, :2, 0]
    if steady:
        lefts = np.broadcast_to(lefts.mean(0), lefts.shape)
    angles = np.arctan2(lefts[:, 1], lefts[:, 0]) + np.radians(azimuth_deg)
    return to_matrices(-angles[:, None] * [0, 0, 1])
