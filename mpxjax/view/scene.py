"""What every picture draws: source, copy and result, and what is wrong in each frame."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from mpxjax.body.anatomy import FIRST_FINGER, PELVIS
from mpxjax.body.body import Body
from mpxjax.body.geometry import CM_PER_M, QUERY_POINTS
from mpxjax.energy.checking import CHECKED_TERMS
from mpxjax.energy.landmarks import block_centres, centre_of_mass, sole_corners
from mpxjax.energy.posing import placed
from mpxjax.energy.preparation import prepare, study
from mpxjax.energy.problem import Copy
from mpxjax.energy.terms.balance import imbalance_cm, support_radius_cm
from mpxjax.geometry.arrays import on_host
from mpxjax.motion.copy import LEAN_SLOPES
from mpxjax.motion.kinematics import UP
from mpxjax.motion.result import Result
from mpxjax.motion.support import runs_of
from mpxjax.motion.verdict import severities
from mpxjax.runtime.devices import shared_runner
from mpxjax.scene.room_search import placement
from mpxjax.scene.surfaces import on_body, surfaces
from mpxjax.view.appearance import Appearance, appearance_of
from mpxjax.view.faults import Faults
from mpxjax.view.measures import size_text
from mpxjax.view.surroundings import NearRoom, Surroundings
from smplx_jax.model import posed_vertices

Kind = Literal["source", "copy", "result"]


class Footprint(NamedTuple):
    """Where a foot landed, and the first and the last frame in which it stands there."""

    ends: Float[np.ndarray, "2 3"]
    """The heel and the toes, in either order."""
    first: int
    last: int


@dataclasses.dataclass(frozen=True)
class Figure:
    """One body in motion, in a Z-up world with the floor at zero. Lengths are metres."""

    kind: Kind
    body: Body
    fps: float
    rotations: Float[np.ndarray, "frame 55 3"]
    root: Float[np.ndarray, "frame 3"]
    """The pelvis."""
    planted: Bool[np.ndarray, "frame foot"]
    sole_corners: Float[np.ndarray, "frame foot corner 3"]
    """Two at the heel, then two at the toes; each pair in the same order across the foot."""
    centre_of_mass: Float[np.ndarray, "frame 2"]
    """Seen from above."""
    base_radius: float
    """The base is the segment between the planted soles' centres, widened by this."""
    imbalance_cm: Float[np.ndarray, "frame"]
    """How far the centre of mass is outside the base."""
    faults: Faults
    surroundings: Surroundings
    stored: Mapping[str, float]
    """A result's figures in the manifest. The source and a copy have none."""

    @property
    def size(self) -> str:
        measures = self.body.measures
        return size_text(measures.height_m, measures.mass_kg, bool(self.body.character))

    @property
    def severity(self) -> float:
        """Its worst fault, as a multiple of the limit. Older results are measured here."""
        return max(severities(self.stored).values(), default=float(self.faults.severity.max()))

    @property
    def worst_frame(self) -> int:
        return int(self.stored.get("worst_frame", self.faults.severity.argmax()))

    @property
    def footprints(self) -> list[Footprint]:
        prints = []
        for foot, is_standing in enumerate(self.faults.is_standing):
            for run in runs_of(is_standing):
                level_m = self.faults.levels_cm[foot, run].max() / CM_PER_M
                ends = _laid_flat(self.sole_corners[run.start, foot], level_m)
                prints.append(Footprint(ends, run.start, run.stop - 1))
        return prints

    @functools.cached_property
    def appearance(self) -> Appearance:
        return appearance_of(self.body)

    @functools.cached_property
    def nearest_points(self) -> Int[np.ndarray, "vertex"]:
        """For each vertex, its column of `point_depth_cm`: the nearest point in its block."""
        geometry, model = self.body.geometry, self.appearance.model
        vertices, joints = model.rest_pose(self.body.betas)
        carriers = joints[geometry.skeleton.block_carriers, None]
        points = np.reshape(
            geometry.skin.points_cm[:, :QUERY_POINTS] / CM_PER_M + carriers, (-1, 3)
        )
        blocks, of_points = model.block_weights.argmax(1), np.arange(len(points)) // QUERY_POINTS
        # A character may lack a bone, such as the hand's. That block's skin is among the others'.
        is_shared = ~np.isin(of_points, blocks[~self.appearance.is_costume])
        nearest = np.zeros(len(vertices), int)
        for block in np.unique(blocks):
            own, columns = blocks == block, np.flatnonzero((of_points == block) | is_shared)
            nearest[own] = columns[KDTree(points[columns]).query(vertices[own])[1]]
        return nearest

    def depth_cm(self, frame: int) -> Float[np.ndarray, "vertex"]:
        return self.faults.point_depth_cm[frame, self.nearest_points] * ~self.appearance.is_costume

    def vertices(self, frame: int) -> Float[np.ndarray, "vertex 3"]:
        posed = posed_vertices(self.appearance.model.arrays, self.body.betas, self.rotations[frame])
        return np.asarray(posed - self.body.rest_joints[PELVIS] + self.root[frame])


def figures(results: Sequence[Result]) -> list[Figure]:
    """The source, then the copy and the result on each body. All results are of one clip.

    The room is the first result's, and is drawn for those that share it.
    """
    clip = results[0].clip
    source = study(on_host(clip), CHECKED_TERMS, shared_runner())
    supports, scene = surfaces(clip), results[0].scene
    near = NearRoom.of(scene, clip) if scene else None

    def copy_on(body: Body, of: Result) -> Copy:
        geometry = on_host(body.geometry)
        return prepare(source, geometry, CHECKED_TERMS, LEAN_SLOPES, of.scenery, of.scene)

    def figure(
        kind: Kind, of: Result, copy: Copy, rotations: np.ndarray, root: np.ndarray
    ) -> Figure:
        body, scenery, problem = (
            clip.body if kind == "source" else of.body,
            of.scenery,
            copy.problem,
        )
        pose, origin_m = placed(problem, rotations, root), problem.origin_m.value
        centres_cm, corners_cm = block_centres(problem, pose), sole_corners(problem, pose)
        return Figure(
            kind=kind,
            body=body,
            fps=clip.fps,
            rotations=rotations,
            root=root,
            planted=np.asarray(clip.support.planted),
            sole_corners=np.moveaxis(np.asarray(corners_cm), -1, 0) / CM_PER_M + origin_m,
            centre_of_mass=(centre_of_mass(problem, centres_cm).T / CM_PER_M + origin_m)[:, :2],
            base_radius=float(support_radius_cm(body.geometry)) / CM_PER_M,
            imbalance_cm=np.asarray(imbalance_cm(problem, centres_cm, corners_cm)),
            faults=Faults.of(copy, pose, bool(rotations[:, FIRST_FINGER:].any())),
            surroundings=Surroundings(
                on_body(supports, clip, body, scenery),
                near if scene and of.scene and of.scene.digest == scene.digest else None,
                *placement(clip, body, scenery),
            ),
            stored=(of.quality or of.copy_quality) if kind == "result" else {},
        )

    rotations = np.asarray(clip.rotations)
    on_floor = np.asarray(clip.root) - [0, 0, float(clip.support.floor)]
    drawn = [figure("source", results[0], copy_on(clip.body, results[0]), rotations, on_floor)]
    for result in results:
        # On the performer's own body the motion is stored unchanged, over the source's floor.
        root = on_floor if result.status == "source" else result.root
        copy = copy_on(result.body, result)
        drawn += [
            figure("copy", result, copy, rotations, np.asarray(copy.problem.copy_root)),
            figure("result", result, copy, result.rotations, root),
        ]
    return drawn


def _laid_flat(sole: Float[np.ndarray, "corner 3"], level_m: float) -> Float[np.ndarray, "2 3"]:
    """Its ends, once it has turned down about the lower one, as a landing foot will."""
    lower, upper = sorted(sole.reshape(2, 2, 3).mean(1), key=lambda end: end[UP])
    along = upper - lower
    upper = lower + along * np.linalg.norm(along) / max(np.hypot(*along[:UP]), 1e-6)
    return np.array([[*lower[:UP], level_m], [*upper[:UP], level_m]])
