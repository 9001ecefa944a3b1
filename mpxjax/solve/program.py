"""The compiled programs: the analysis of one clip, and the solve of a batch over devices."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from mpxjax.body.anatomy import BODY_JOINTS
from mpxjax.body.physique import Physique
from mpxjax.energy.frames import knot_frames
from mpxjax.energy.objective import Weights
from mpxjax.energy.posing import corrected_pose
from mpxjax.energy.problem import adapt
from mpxjax.energy.quality import quality
from mpxjax.energy.source import Source, analyse
from mpxjax.motion.clip import Clip
from mpxjax.solve.adam import Schedule, descend, pose_of
from mpxjax.solve.padding import Padded

Devices = tuple[jax.Device, ...]


class Outcome(struct.PyTreeNode):
    """A motion and its figures. Positions are in centimetres from the source's origin."""

    corrections_rad: Float[Array, "frame 23 3"]
    joints_cm: Float[Array, "frame 22 3"]
    quality: dict[str, Float[Array, ""]]


def solve_pair(source: Source, physique: Physique, weights: Weights, schedule: Schedule) -> Outcome:
    """The geometric copy and the optimised motion, stacked in that order on a new first axis."""
    problem = adapt(source, physique)
    solved = pose_of(problem, descend(problem, weights, schedule))

    def outcome(is_solved: Array) -> Outcome:
        # A T-pose stays as it is. `where` also keeps a failed solve's NaNs out of the copy.
        moves = is_solved & (problem.frame_mask > 0)
        pose = corrected_pose(
            problem,
            solved.corrections_rad.map(lambda part: jnp.where(moves[None], part, 0.0)),
            solved.root_offset_cm.map(lambda part: jnp.where(moves, part, 0.0)),
        )
        return Outcome(
            corrections_rad=pose.corrections_rad.to_array().swapaxes(0, 1),
            joints_cm=pose.joints_cm[:BODY_JOINTS].to_array().swapaxes(0, 1),
            quality=quality(problem, pose),
        )

    return jax.lax.map(outcome, jnp.array([False, True]))


@functools.cache
def batch_solver(devices: Devices) -> Callable[[Source, Physique, Weights, Schedule], Outcome]:
    """`solve_pair` over a leading axis of pairs, of which each device takes an equal share."""

    def solve_share(
        sources: Source, physiques: Physique, weights: Weights, schedule: Schedule
    ) -> Outcome:
        solve = functools.partial(solve_pair, weights=weights, schedule=schedule)
        if len(sources.effort) > 1:
            return jax.vmap(solve)(sources, physiques)
        # Even over a single pair, `vmap` puts transposes around every matrix product.
        outcome = solve(*jax.tree.map(lambda leaf: leaf[0], (sources, physiques)))
        return jax.tree.map(lambda leaf: leaf[None], outcome)

    pairs, shared = PartitionSpec("pairs"), PartitionSpec()
    solve = jax.shard_map(
        solve_share,
        mesh=Mesh(np.array(devices), ("pairs",)),
        in_specs=(pairs, pairs, shared, shared),
        out_specs=pairs,
        check_vma=False,  # Devices exchange nothing.
    )
    return jax.jit(solve, compiler_options=compiler_options(devices[0].platform))


def analyse_clip(clip: Clip, padded: Padded, platform: str) -> Source:
    return _analyser(platform)(padded.take, clip.body.physique, clip.fps, knot_frames(clip.fps))


@functools.cache
def _analyser(platform: str) -> Callable[..., Source]:
    """`analyse`, compiled as the solver is."""
    options = compiler_options(platform)
    return jax.jit(analyse, static_argnames="knot_frames", compiler_options=options)


def compiler_options(platform: str) -> dict[str, str]:
    """JAX 0.10 drops the barriers of `materialise` on a CPU, which more than doubles a solve."""
    return {"xla_disable_hlo_passes": "cse_barrier_expander"} if platform == "cpu" else {}
