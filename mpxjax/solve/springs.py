"""Springs on each joint's place and turn: how pins and whole-clip terms reach the tiles.

A pin is a spring. Any other function of the whole clip is replaced, before each run, by
springs with its gradient and at least its curvature. The tiles' programs thus hold none of a user's
code, and are compiled once for all users' terms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mpxjax._pytree import Node
from mpxjax.energy.footwork import eased
from mpxjax.energy.landmarks import joint_places, turns
from mpxjax.energy.problem import Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.energy.terms.footing import firmness_of
from mpxjax.energy.user_terms import Holds, SplitPose, Term
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, namespace, ramp
from mpxjax.motion.copy import place

Rows = Float[Values, "joint 3 frame"]

_PIN_STIFFNESS, _FOOT_PIN_STIFFNESS = 15.0, 60.0
"""A running foot is far harder to stop than a hand."""
_GRIP_NEAR_PINS = 150.0
"""A pin would otherwise lift the whole body, which is easier than bending an arm quickly."""
_LEVER_CM = 40.0
"""A turn counts as far as it moves a point at this distance."""
_LONGEST_PULL_CM = 30.0
_INERTIA_RUNS = 3
_KEPT, _STIFFENING = 0.5, 2.0
"""What a spring keeps of its last stiffness: usually, and if it has overshot."""


class Springs(Node):
    """On changes from the copy. Springs on one row add up to one."""

    stiffness: Rows
    pull: Rows
    """The stiffness times the change at which it is slack."""

    def __add__(self, other: "Springs") -> "Springs":
        return Springs(self.stiffness + other.stiffness, self.pull + other.pull)


class Fit(NamedTuple):
    """Springs for the places and for the turns, and what the next fit needs of this one."""

    springs: tuple[Springs, Springs]
    gradient: tuple[Rows, Rows]
    changes: tuple[Rows, Rows]
    """The motion's, from the copy."""
    lead: tuple[Rows, Rows]
    """How far ahead of the motion the gradient was taken."""
    streak: Float[Values, ""]
    """The runs since the motion last turned back."""
    step_cm: Float[Values, ""]
    """The most that a row moved in the run before."""

    @classmethod
    def none(cls, zeros: Rows) -> "Fit":
        slack, both, zero = Springs(zeros, zeros), (zeros, zeros), zeros.sum()
        return cls((slack, slack), both, both, both, zero, zero)


class _Targets(Node):
    stiffness: Rows
    slack_at: Rows


@term(joint_places)
def place_springs(problem: Problem, targets: _Targets, places_cm: Values) -> Residuals:
    yield Residual(places_cm - targets.slack_at, targets.stiffness)


@term(turns)
def turn_springs(problem: Problem, targets: _Targets, turns_rad: Values) -> Residuals:
    yield Residual(turns_rad - targets.slack_at, targets.stiffness)


def copy_places_cm(problem: Problem) -> Rows:
    return vectors.origins(place(problem.geometry, problem.rotations, problem.root_cm))


def targets_of(springs: Springs, copy: Rows | float, lag: int) -> _Targets:
    """Tiles take every `lag`-th frame, so each frame's spring is shared with those around it."""
    xp, frames = namespace(springs.stiffness, springs.pull), springs.stiffness.shape[-1]

    def shared(rows: Rows) -> Rows:
        padded = xp.pad(rows, ((0, 0), (0, 0), (lag - 1, lag - 1)))
        shares = (lag - np.abs(np.arange(1 - lag, lag))) / lag**2
        parts = (float(each) * padded[..., at : at + frames] for at, each in enumerate(shares))
        return sum(parts, 0 * rows)

    stiffness = shared(springs.stiffness)
    return _Targets(stiffness, copy + shared(springs.pull) / stiffness.clip(min=1e-12))


def pin_springs(problem: Problem, holds: Holds, copy_cm: Rows) -> Springs:
    xp, real = namespace(copy_cm, holds.positions_m), problem.timeline.mask[None, None]
    skeleton = problem.geometry.skeleton
    is_foot = skeleton.lineage[:, skeleton.both("ankle")].max(1)[:, None, None] > 0
    springs = np.where(is_foot, _FOOT_PIN_STIFFNESS, _PIN_STIFFNESS).astype(copy_cm.dtype)
    stiffness = xp.broadcast_to(springs * holds.held[:, None] * real, copy_cm.shape)
    return Springs(stiffness, stiffness * (holds.goals_cm(problem) - copy_cm))


def with_way_for_pins(problem: Problem, holds: Holds) -> Problem:
    """Near a pin, hands are free and feet grip harder, but a foot that is pinned lets go."""
    footing, timeline = problem.targets["footing"], problem.timeline
    xp, skeleton = namespace(holds.held, timeline.mask), problem.geometry.skeleton
    # A joint needs some time to get there.
    steps = range(-2 * timeline.knot_frames, 2 * timeline.knot_frames + 1)
    is_near = xp.stack([xp.asarray(holds.held)[:, timeline.shifted(s)] for s in steps]).max(0)
    is_free = xp.maximum(*(is_near[skeleton.both(joint)] for joint in ("ankle", "foot")))
    grip = footing.footwork.grip * (1 - is_free)
    nearness = eased(timeline, is_near.max(0, keepdims=True))
    harder = _GRIP_NEAR_PINS * grip * nearness
    footing = footing.replace(
        footwork=footing.footwork.replace(grip=grip), firmness=firmness_of(grip) + harder
    )
    targets = problem.targets | {"footing": footing}
    if manner := targets.get("manner"):
        looser = manner.wrist_stiffness * ramp(nearness, 0.1, 0.0)
        targets["manner"] = manner.replace(wrist_stiffness=looser)
    return problem.replace(targets=targets)


@jax.jit
def refitted(
    terms: Sequence[Term], problem: Problem, changes: tuple[Rows, Rows], copy_cm: Rows, before: Fit
) -> Fit:
    """Springs for the terms, given the changes so far. They are NaN if the terms are not finite.

    A row's curvature is the most that its gradient changes when all rows move at once. That is
    exact for a sum of squares of single rows, and errs towards stiffness where rows are coupled.
    Stiff springs make short steps, so they are fitted ahead of the motion, as Nesterov's method is.
    """
    units = 1.0, 1 / _LEVER_CM
    steps = tuple(now - then for now, then in zip(changes, before.changes, strict=True))
    onward = sum(
        (each.stiffness * (step - lead) * step).sum()
        for each, step, lead in zip(before.springs, steps, before.lead, strict=True)
    )
    streak = jnp.where(onward > 0, before.streak + 1, 0.0)
    lead = tuple(step * streak / (streak + _INERTIA_RUNS) for step in steps)
    at = changes[0] + lead[0], changes[1] + lead[1]

    def energy(rows: tuple[Rows, Rows]) -> jax.Array:
        pose = SplitPose.of(problem, copy_cm + rows[0], rows[1])
        return problem.frame_mask.sum() * sum(each(problem, pose) * each.weight for each in terms)

    (value, gradient), along = jax.linearize(jax.value_and_grad(energy), at)
    gradient = jax.tree.map(jnp.nan_to_num, gradient)  # As that of a distance is, at zero.
    waves = _waves(problem).astype(copy_cm.dtype)
    responses = jax.vmap(lambda probe: along(probe)[1])(tuple(u * waves for u in units))

    def springs(part: int) -> Springs:
        slope, unit = gradient[part], units[part]
        curvature = jnp.nan_to_num(jnp.abs(responses[part]), posinf=0.0).max(0) / unit
        kept = jnp.where(slope * before.gradient[part] < 0, _STIFFENING, _KEPT)
        least = jnp.maximum(kept * before.springs[part].stiffness, curvature / 2)
        stiffness = jnp.maximum(least, jnp.abs(slope) / (2 * _LONGEST_PULL_CM * unit)) + 0 * value
        return Springs(stiffness, stiffness * at[part] - slope / 2)

    step_cm = jnp.abs(steps[0]).max()
    return Fit((springs(0), springs(1)), gradient, changes, (lead[0], lead[1]), streak, step_cm)


def _waves(problem: Problem) -> Float[np.ndarray, "probe joint 3 frame"]:
    """Moves of every row: steady ones, and the quickest that a spline follows, in two phases."""
    timeline, rows = problem.timeline, (len(problem.rotations), 3, 1)
    phases = np.pi / 2 * (np.arange(timeline.frames) / timeline.knot_frames + np.arange(2)[:, None])
    shapes = np.vstack([np.ones((2, timeline.frames)), np.sin(phases)])
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(shapes), *rows))
    signs[0] = 1.0
    return signs * shapes[:, None, None]
