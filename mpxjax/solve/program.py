"""The stages of one pair's solve. Each is compiled on its own, so that each serves many jobs.

The descent is by far the slowest to compile, and depends on a window's size alone. The other stages
depend on the padded length, but not on the objective. A body's arrays are large, so they travel
beside a problem and are not copied from stage to stage inside it.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from mpxjax.body.anatomy import BODY_JOINTS
from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.objective import TERMS, Weights
from mpxjax.energy.posing import corrected_pose
from mpxjax.energy.problem import LeanSlopes, Problem, adapt
from mpxjax.energy.quality import quality
from mpxjax.energy.source import Source
from mpxjax.solve import descent
from mpxjax.solve.descent import Schedule, State
from mpxjax.solve.knots import Knots, pose_of, zero_knots
from mpxjax.solve.settling import settle
from mpxjax.solve.windows import Windows


class Outcome(struct.PyTreeNode):
    """A motion and its figures. Positions are in centimetres from the source's origin."""

    corrections_rad: Float[Array, "frame 23 3"]
    joints_cm: Float[Array, "frame 22 3"]
    quality: dict[str, Float[Array, ""]]


def prepare(
    source: Source, geometry: BodyGeometry, lean_slopes: LeanSlopes
) -> tuple[Problem, Knots]:
    problem = adapt(source, geometry, lean_slopes)
    return problem.replace(geometry=None), zero_knots(problem)


def cut(
    problem: Problem, start: Int[Array, ""], schedule: Schedule, *, windows: Windows
) -> tuple[Problem, State]:
    window = windows.cut(problem, start)
    return window, descent.start(window, schedule)


def descend(
    window: Problem,
    geometry: BodyGeometry,
    state: State,
    weights: Weights,
    schedule: Schedule,
    most_runs: int,
) -> State:
    return descent.descend(window.replace(geometry=geometry), state, weights, schedule, most_runs)


def join(whole: Knots, window: Knots, start: Int[Array, ""], *, windows: Windows) -> Knots:
    return windows.join(whole, window, start)


def finish(
    problem: Problem, geometry: BodyGeometry, knots: Knots, settles: Bool[Array, ""]
) -> Outcome:
    """The geometric copy and the optimised motion, stacked in that order on a new first axis."""
    problem = problem.replace(geometry=geometry)
    smooth = pose_of(problem, knots)
    corrections = smooth.corrections_rad.map(
        lambda plain, settled: jnp.where(settles, settled, plain), settle(problem, smooth)
    )

    def outcome(is_solved: Array) -> Outcome:
        # A T-pose stays as it is. `where` also keeps a failed solve's NaNs out of the copy.
        moves = is_solved & (problem.frame_mask > 0)
        pose = corrected_pose(
            problem,
            corrections.map(lambda part: jnp.where(moves[None], part, 0.0)),
            smooth.root_offset_cm.map(lambda part: jnp.where(moves, part, 0.0)),
        )
        return Outcome(
            corrections_rad=pose.corrections_rad.to_array().swapaxes(0, 1),
            joints_cm=pose.joints_cm[:BODY_JOINTS].to_array().swapaxes(0, 1),
            quality=quality(problem, pose),
        )

    return jax.lax.map(outcome, jnp.array([False, True]))


def residuals(
    problem: Problem, geometry: BodyGeometry, knots: Knots, weights: Weights
) -> dict[str, Float[Array, ""]]:
    """Each exact term times its weight. A solve has no use for this stage."""
    problem = problem.replace(geometry=geometry)
    pose = pose_of(problem, knots)
    return {name: TERMS[name](problem, pose) * weight for name, weight in weights.items()}
