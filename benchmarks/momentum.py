"""The retargeting job on Meta's momentum, as a whole-clip solve and frame by frame.

It gets our blocks, fields, allowances and contacts. Its contact search and set-up are not timed,
and it has no term for balance, joint limits or effort. Each joint is split in two: one that holds
the copy's rotation, and a free one that corrects it.
"""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from pymomentum import axel, geometry, solver2
from scipy import sparse
from scipy.spatial.transform import Rotation

import mpxjax
from mpxjax.body import anatomy
from mpxjax.body.anatomy import SKELETON
from mpxjax.body.geometry import CM_PER_M, BodyGeometry
from mpxjax.energy.landmarks import sole_corners
from mpxjax.energy.overlap import Probes
from mpxjax.energy.preparation import prepare, study
from mpxjax.energy.presets import terms_named
from mpxjax.motion.copy import LEAN_SLOPES, Joints
from mpxjax.motion.kinematics import pose_body
from mpxjax.runtime.devices import shared_runner
from smplx_jax import PARENTS

JOINTS = anatomy.BODY_JOINTS
FREE = 3 + 3 * JOINTS
"""The root's offset and the corrections. As many parameters again hold the copy."""
ROOT_UNIT_CM, NEAR_CM = 30.0, 4.0
FROZEN = [*anatomy.TOES, *anatomy.both("wrist"), *map(anatomy.joint, ("spine2", "neck", "head"))]
TRUNK = [anatomy.PELVIS, *SKELETON.spine]
MOVERS, OBSTACLES = SKELETON.block_probes.T
AXES = np.eye(3, dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Tuning:
    """Found by a search on one walk."""

    iterations: int
    damping: float
    posture: float
    trunk_factor: float
    root: float
    penetration: float
    ground: float
    stance: float
    anchor: float
    steady_turns: float
    steady_root: float


WHOLE_CLIP = Tuning(10, 276.0, 10.9, 32.7, 0.042, 476.0, 42.5, 17.8, 41.3, 486.0, 9.26)
FRAME_BY_FRAME = Tuning(4, 30.0, 13.6, 39.7, 0.0822, 550.0, 60.4, 4.64, 4.81, 30.9, 2.06)


def _depths_cm(geometry: BodyGeometry, joints: Joints) -> jax.Array:
    return Probes.all(geometry, joints, on_skin=False).depths_cm()


def _survey(clip: mpxjax.Clip, body: mpxjax.Body) -> dict[str, np.ndarray]:
    """What momentum is told of the geometric copy."""
    runner, terms = shared_runner(), terms_named(["penetration", "anchor"])
    copy = prepare(study(clip, terms, runner), body.geometry, terms, LEAN_SLOPES)
    allowances = np.tile(copy.problem.targets["penetration"].value, 2)
    depths = runner.map_frames(_depths_cm, body.geometry, copy.pose.joints)
    return {
        "near": depths > allowances[:, None, None] - NEAR_CM,
        "allowances": allowances,
        "origin_m": copy.problem.origin_m.value,
        "root": copy.problem.root_cm.T,
        "anchors": copy.problem.targets["anchor"].swapaxes(1, 2),
        "lowest_corners": sole_corners(copy.problem, copy.pose)[:, :, 2].argmin(1),
        "more_lean_deg": copy.more_lean_deg[0],
    }


class Job:
    """One pair. The clip must have no leading T-pose."""

    def __init__(self, clip: mpxjax.Clip, body: mpxjax.Body) -> None:
        assert clip.mask.all()
        self.clip, self.body, self.copy = clip, body, _survey(clip, body)
        self.near, self.origin_m = self.copy["near"], self.copy["origin_m"]
        self.turns = Rotation.from_rotvec(np.array(clip.rotations[:, :JOINTS]).reshape(-1, 3))

        self.start = np.zeros((clip.frames, 2 * FREE), np.float32)
        self.start[:, FREE : FREE + 3] = self.copy["root"]
        self.start[:, FREE + 3 :] = self.turns.as_euler("xyz").reshape(clip.frames, -1)
        # Lean enters as a bend of spine1 in the preferred posture. It turns only what lies above.
        spine, neck, pelvis = body.rest_joints[[SKELETON.spine[0], anatomy.NECK, anatomy.PELVIS]]
        lever = np.linalg.norm(neck - spine) / np.linalg.norm(neck - pelvis)
        self.start[:, 3 + 3 * SKELETON.spine[0]] = np.radians(self.copy["more_lean_deg"]) / lever
        self.enabled = np.arange(2 * FREE) < FREE
        self.enabled[3:FREE].reshape(JOINTS, 3)[FROZEN] = False
        self.character = _character(body)

    def whole_clip(self) -> tuple[mpxjax.Result, float]:
        """The motion, and the CPU seconds of the solve alone."""
        tuning, character = WHOLE_CLIP, self.character
        function = solver2.SequenceSolverFunction(character, self.clip.frames)
        for frame, term in self._terms(tuning):
            function.add_error_function(frame, term)
        steady = _weights(tuning.steady_root, tuning.steady_turns)
        function.add_sequence_error_function_all_frames(
            solver2.ModelParametersSequenceErrorFunction(
                character, weight=10, target_weights=steady
            )
        )
        function.set_enabled_parameters(self.enabled)
        options, kind = (
            _options(solver2.SequenceSolverOptions(), tuning),
            solver2.SequenceSolverType,
        )
        began = time.process_time()
        found = solver2.solve_sequence(function, self.start.copy(), options, solver_type=kind.QR)
        return self._result(np.reshape(found, self.start.shape), time.process_time() - began)

    def frame_by_frame(self) -> tuple[mpxjax.Result, float]:
        tuning, character, found = FRAME_BY_FRAME, self.character, self.start.copy()
        terms: list[list[Any]] = [[] for _ in found]
        for frame, term in self._terms(tuning):
            terms[frame].append(term)
        steady = _weights(tuning.steady_root, tuning.steady_turns)
        as_before = solver2.ModelParametersErrorFunction(
            character, found[0], weights=steady, weight=10
        )
        options = _options(solver2.GaussNewtonSolverOptions(), tuning)
        began = time.process_time()
        for frame, own in enumerate(terms):
            if frame:
                found[frame, :FREE] = found[frame - 1, :FREE]
                as_before.set_target_parameters(found[frame].copy(), steady)
                own.append(as_before)
            function = solver2.SkeletonSolverFunction(character, own)
            solver = solver2.GaussNewtonSolver(function, options)
            solver.set_enabled_parameters(self.enabled)
            for _ in range(1 if frame else 5):
                found[frame] = solver.solve(found[frame].copy())
        return self._result(found, time.process_time() - began)

    def _terms(self, tuning: Tuning) -> Iterator[tuple[int, Any]]:
        character, geometry, support = self.character, self.body.geometry, self.clip.support
        corners, carriers = np.float32(geometry.sole_corners_cm), _free(anatomy.ANKLES)
        stiffness = np.where(np.isin(range(JOINTS), TRUNK), tuning.trunk_factor, 1).repeat(3)
        weights = _weights(tuning.root * np.array([1, 1, 0.3]), tuning.posture * stiffness)
        posture = solver2.ModelParametersErrorFunction(
            character, self.start[0], weights=weights, weight=10
        )
        ground = solver2.PlaneErrorFunction(character, above=True, weight=tuning.ground)
        for foot, corner in np.ndindex(corners.shape[:2]):
            ground.add_constraint(corners[foot, corner], AXES[2], 0.0, carriers[foot])

        for frame in range(self.clip.frames):
            feet = solver2.PlaneErrorFunction(character)
            for foot in np.flatnonzero(support.planted[frame]):
                lowest = corners[foot, self.copy["lowest_corners"][foot, frame]]
                feet.add_constraint(lowest, AXES[2], 0.0, carriers[foot], tuning.stance)
            for foot in np.flatnonzero(support.pinned[frame]):
                toe = 2 * int(anatomy.TOES[foot])
                for axis, place in zip(AXES[:2], self.copy["anchors"][foot, frame], strict=False):
                    feet.add_constraint(0 * axis, axis, float(place), toe, tuning.anchor)
            yield from ((frame, term) for term in (posture, ground, feet))

        for probe in np.flatnonzero(self.near.any((1, 2))):
            points = np.flatnonzero(self.near[probe].any(1))
            collision = solver2.SDFCollisionErrorFunction(
                character,
                [self._collider(probe)],
                (MOVERS[probe] * self.near.shape[1] + points).tolist(),
                filter_rest_pose_intersections=False,
                weight=tuning.penetration,
            )
            yield from (
                (int(frame), collision) for frame in np.flatnonzero(self.near[probe].any(0))
            )

    def _collider(self, probe: int) -> Any:
        fields, block = self.body.geometry.fields_cm, OBSTACLES[probe]
        distances = np.float32(fields.distances[block] + self.copy["allowances"][probe])
        corner, extent = fields.corners[block], len(distances) * fields.spacings[block]
        box = axel.BoundingBox(np.float32(corner), np.float32(corner + extent))
        field = axel.SignedDistanceField(box, distances)
        return geometry.SDFCollider(parent=_free(SKELETON.block_carriers)[block], sdf=field)

    def _result(self, found: np.ndarray, seconds: float) -> tuple[mpxjax.Result, float]:
        corrections = Rotation.from_euler("xyz", found[:, 3:FREE].reshape(-1, 3))
        rotations = np.array(self.clip.rotations)
        rotations[:, :JOINTS] = (self.turns * corrections).as_rotvec().reshape(len(found), -1, 3)
        root = (found[:, FREE : FREE + 3] + ROOT_UNIT_CM * found[:, :3]) / CM_PER_M + self.origin_m
        joints = pose_body(self.body.geometry, rotations, root).joints
        return mpxjax.Result(self.clip, self.body, "optimised", rotations, joints, {}, {}), seconds


def _free(joints: np.ndarray) -> list[int]:
    return (2 * joints + 1).tolist()


def _character(body: mpxjax.Body) -> Any:
    """A mesh of every block's query points, each bound to its block."""
    unturned, joints = np.float32([0, 0, 0, 1]), []
    for joint, bone in enumerate(np.float32(body.geometry.bones_cm[:JOINTS])):
        parent = 2 * PARENTS[joint] + 1 if joint else -1
        joints.append(geometry.Joint(f"copy{joint}", parent, unturned, bone))
        joints.append(geometry.Joint(f"free{joint}", 2 * joint, unturned, 0 * bone))
    skeleton = geometry.Skeleton(joints)

    # A joint has seven channels: three of translation, three of rotation, and a scale.
    turns = 7 * np.arange(2 * JOINTS).reshape(JOINTS, 2, 1) + [3, 4, 5]
    channels = np.r_[0:3, turns[:, 1].ravel(), 0:3, turns[:, 0].ravel()]
    gains = np.float32(np.where(np.arange(2 * FREE) < 3, ROOT_UNIT_CM, 1))
    matrix = sparse.csr_matrix((gains, (channels, range(2 * FREE))), (14 * JOINTS, 2 * FREE))
    names = [f"p{index}" for index in range(2 * FREE)]
    bare = geometry.Character(
        "body", skeleton, geometry.ParameterTransform(names, skeleton, matrix)
    )

    from_pelvis = CM_PER_M * (body.rest_joints[SKELETON.block_carriers] - body.rest_joints[0])
    points = np.float32(body.geometry.query_points_cm + from_pelvis[:, None])
    owners = np.int32(_free(SKELETON.block_carriers)).repeat(points.shape[1])[:, None]
    return bare.with_mesh_and_skin_weights(
        geometry.Mesh(points.reshape(-1, 3), np.int32([[0, 1, 2]])),
        geometry.SkinWeights(owners, np.ones(owners.shape, np.float32)),
    )


def _weights(root: float | np.ndarray, turns: float | np.ndarray) -> np.ndarray:
    weights = np.zeros(2 * FREE, np.float32)
    weights[:3], weights[3:FREE] = root * ROOT_UNIT_CM**2, turns
    return np.sqrt(weights)


def _options(options: Any, tuning: Tuning) -> Any:
    options.min_iterations = options.max_iterations = tuning.iterations
    options.regularization, options.do_line_search = tuning.damping, True
    return options
