"""The objective near one pose, with every costly search done once and kept."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from mpxjax.body import anatomy
from mpxjax.energy import refined, surface, touches
from mpxjax.energy.frames import map_tiles
from mpxjax.energy.objective import TERMS, Weights
from mpxjax.energy.overlap import both_ways
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.energy.published import Scalar
from mpxjax.geometry.arrays import combine_rows, materialise, with_slope
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3
from mpxjax.solve import candidates

_PICK_CARRIERS = np.eye(anatomy.CORRECTED_JOINTS)[anatomy.BLOCK_CARRIERS]


class Lowest(struct.PyTreeNode):
    """The lowest point of each half of each block, as if its carrier alone moved it."""

    points_cm: tuple[Vec3, ...]
    """For each half, (block, frame) in the carrier's frame."""

    def world_cm(self, joints: Rigid) -> list[Vec3]:
        carriers = joints.map(lambda component: combine_rows(_PICK_CARRIERS, component))
        return [carriers.apply(points) for points in self.points_cm]

    def heights_cm(self, joints: Rigid) -> Float[Array, "block half frame"]:
        return jnp.stack(materialise([point.z for point in self.world_cm(joints)]), axis=1)


class Planes(struct.PyTreeNode):
    """The skin at each touch, in the obstacle's frame. Place x is normal · x − offset above it."""

    normal: Vec3
    offset_cm: Float[Array, "slot frame"]


class Local(struct.PyTreeNode):
    """What the searches found. One that no weighted term needs is left out."""

    overlaps: dict[str, candidates.Candidates]
    lowest: Lowest | None
    planes: Planes | None


def linearise(problem: Problem, weights: Weights, pose: Pose) -> Local:
    searches = {
        "penetration": (candidates.PENETRATION, both_ways(problem.allowance_cm)),
        "clearance": (candidates.CLEARANCE, problem.aims.allowance_cm),
    }
    return Local(
        overlaps={
            name: candidates.search(problem, pose, *search)
            for name, search in searches.items()
            if name in weights
        },
        lowest=_lowest(problem, pose) if {"floor", "resting"} & set(weights) else None,
        planes=_planes(problem, pose) if "touch" in weights else None,
    )


def local_terms(problem: Problem, weights: Weights, local: Local, pose: Pose) -> dict[str, Scalar]:
    """The unweighted terms. At the pose of `linearise` they are the exact ones, or nearly."""
    known = {name: candidates.overlap(problem, pose, near) for name, near in local.overlaps.items()}
    if local.lowest is not None:
        heights = local.lowest.heights_cm(pose.joints)
        known["floor"] = refined.floor_of(problem, heights)
        known["resting"] = refined.resting_of(problem, heights)
    if local.planes is not None:
        points = touches.touching_cm(problem.geometry, pose.joints, problem.source.habits.touches)
        gaps = local.planes.normal.dot(points) - local.planes.offset_cm
        known["touch"] = refined.touch_of(problem, gaps, (points - problem.aims.touched_cm).norm())
    return {name: known[name] if name in known else TERMS[name](problem, pose) for name in weights}


def local_energy(problem: Problem, weights: Weights, local: Local, pose: Pose) -> Scalar:
    terms = local_terms(problem, weights, local, pose)
    return sum((terms[name] * weight for name, weight in weights.items()), jnp.zeros(()))


def _lowest(problem: Problem, pose: Pose) -> Lowest:
    skin = problem.geometry.skin
    depths, chosen = map_tiles(
        lambda tile: surface.greatest_with_index(-surface.skin_along(skin, tile, 2), 2), pose.joints
    )
    carriers = materialise(pose.joints[anatomy.BLOCK_CARRIERS])
    up = carriers.rotation.inverse().rotate(Vec3.from_array(jnp.eye(3, dtype=depths.dtype)[2]))
    blocks, halves = jnp.arange(len(chosen))[:, None], []
    for half in range(2):
        rigid = materialise(Vec3.from_array(skin.points_cm)[blocks, chosen[:, half]])
        halves.append(rigid - up * (depths[:, half] + up.dot(rigid) + carriers.origin.z))
    return Lowest(materialise(tuple(halves)))


def _planes(problem: Problem, pose: Pose) -> Planes:
    geometry, held = problem.geometry, problem.source.habits.touches
    points = touches.touching_cm(geometry, pose.joints, held)
    gaps, normals = with_slope(
        lambda at: surface.solid_distance_cm(geometry, pose.joints, held.obstacles, at), points
    )
    return Planes(normals, normals.dot(points) - gaps)
