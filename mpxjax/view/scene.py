"""What every picture draws: source, copy and result, and what is wrong in each frame."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.spatial import KDTree

from mpxjax.body import anatomy
from mpxjax.body.body import Body
from mpxjax.body.geometry import CM_PER_M, QUERY_POINTS, BodyGeometry
from mpxjax.energy import published
from mpxjax.energy.frames import map_tiles
from mpxjax.energy.overlap import BLOCKS, both_ways
from mpxjax.energy.placement import centre_of_mass_cm
from mpxjax.energy.posing import pose
from mpxjax.energy.problem import LEAN_SLOPES, Problem
from mpxjax.geometry.rotations import Rigid
from mpxjax.motion.result import Result
from mpxjax.solve import program
from mpxjax.solve.engine import analyse_clip
from mpxjax.solve.padding import pad
from mpxjax.solve.runner import first_device

Kind = Literal["source", "copy", "result"]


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
    zero_moment_point: Float[np.ndarray, "frame 2"]
    """Quasi-static: the centre of mass, seen from above."""
    support_radius: float
    """The support is the segment between the planted soles' centres, widened by this."""
    imbalance_cm: Float[np.ndarray, "frame"]
    """How far that point is outside the support."""
    point_excess_cm: Float[np.ndarray, "frame point"]
    """How far each query point is inside another block, beyond the allowance; at least zero."""

    @property
    def penetration_cm(self) -> Float[np.ndarray, "frame"]:
        """Its maximum is the manifest's `pen_max`."""
        return self.point_excess_cm.max(1)


def figures(results: Sequence[Result]) -> list[Figure]:
    """The source, then the copy and the result on each body. All results are of one clip."""
    clip = results[0].clip
    padded, runner = pad(clip.take), first_device()
    source = analyse_clip(clip, padded, runner)

    def figure(kind: Kind, body: Body, rotations: np.ndarray, root: np.ndarray | None) -> Figure:
        """Without a root, it is the copy's."""
        order = np.zeros(len(padded.take.mask), int)
        order[padded.places] = np.arange(clip.frames)
        given = np.zeros((clip.frames, 3)) if root is None else root - padded.origin_m
        inputs = source, body.geometry, rotations[order], given[order]
        sources, geometries, *motion = runner.stack([inputs])
        problems, _ = runner.run(program.prepare, (sources, geometries), LEAN_SLOPES)
        batch = runner.run(_measure, (problems, geometries, *motion), root is None)
        (measured,) = runner.unstack(batch, [0])
        arrays = {
            name: np.asarray(values, np.float64)[padded.places] for name, values in measured.items()
        }
        return Figure(
            kind=kind,
            body=body,
            fps=clip.fps,
            rotations=rotations,
            root=arrays["root"] + padded.origin_m,
            planted=np.asarray(clip.support.planted),
            sole_corners=arrays["sole_corners"] + padded.origin_m,
            zero_moment_point=(arrays["centre"] + padded.origin_m)[:, :2],
            support_radius=float(published.support_radius_cm(body.geometry)) / CM_PER_M,
            imbalance_cm=arrays["imbalance_cm"],
            point_excess_cm=arrays["point_excess_cm"],
        )

    rotations = np.asarray(clip.rotations)
    on_floor = np.asarray(clip.root) - [0, 0, float(clip.support.floor)]
    drawn = [figure("source", clip.body, rotations, on_floor)]
    for result in results:
        # On the performer's own body the motion is stored unchanged, over the source's floor.
        root = on_floor if result.status == "source" else result.root
        drawn += [
            figure("copy", result.body, rotations, None),
            figure("result", result.body, result.rotations, root),
        ]
    return drawn


def nearest_query_points(body: Body) -> Int[np.ndarray, "vertex"]:
    """For each vertex, its column of `point_excess_cm`: the nearest point in its block."""
    vertices = body.model.rest_pose(np.asarray(body.betas))[0]
    membership = np.eye(len(anatomy.BLOCK_NAMES))[anatomy.JOINT_BLOCKS]
    blocks = (np.asarray(body.model.arrays.weights) @ membership).argmax(1)
    nearest = np.zeros(len(vertices), int)
    for block, carrier in enumerate(anatomy.BLOCK_CARRIERS):
        points = body.geometry.query_points_cm[block] / CM_PER_M + body.rest_joints[carrier]
        own = blocks == block
        nearest[own] = block * QUERY_POINTS + KDTree(points).query(vertices[own])[1]
    return nearest


def _measure(
    problem: Problem, geometry: BodyGeometry, rotations: Array, root: Array, is_copy: Array
) -> dict[str, Array]:
    problem = problem.replace(geometry=geometry)
    root = jnp.where(is_copy, problem.copy_root, root)
    placed = pose(problem, rotations, root)
    allowance_cm = both_ways(problem.allowance_cm)[:, None, None]

    def deepest_of_each_point(joints: Rigid) -> Array:
        excess = jnp.maximum(BLOCKS.depths_cm(geometry, joints) - allowance_cm, 0.0)
        return jax.ops.segment_max(excess, anatomy.MOVERS, len(anatomy.BLOCK_NAMES))

    excess = map_tiles(deepest_of_each_point, placed.joints).reshape(-1, len(root))
    return {
        "root": root,
        "sole_corners": jnp.moveaxis(placed.sole_corners_cm.to_array(), 2, 0) / CM_PER_M,
        "centre": centre_of_mass_cm(geometry, placed).to_array() / CM_PER_M,
        "imbalance_cm": published.imbalance_cm(problem, placed),
        "point_excess_cm": (excess * problem.frame_mask[None]).T,
    }
