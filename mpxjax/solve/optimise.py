"""The solve, from a problem to a pose."""

import functools
from collections.abc import Iterable, Mapping

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Bool

from mpxjax._errors import InputError, wrong_argument
from mpxjax._pytree import Node
from mpxjax.energy import presets
from mpxjax.energy.arguments import check_problem
from mpxjax.energy.bearing import bearing
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.strictness import strict
from mpxjax.energy.term import ResidualTerm
from mpxjax.energy.tiles import Tiler, cut
from mpxjax.energy.user_terms import Extras, Term, as_terms
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, is_traced, namespace
from mpxjax.motion.pins import Pin
from mpxjax.solve import springs
from mpxjax.solve.adam import Adam
from mpxjax.solve.descent import Schedule, State, descend
from mpxjax.solve.finishing import grounded, moved
from mpxjax.solve.lbfgs import Lbfgs
from mpxjax.solve.linearisation import offset_cm
from mpxjax.solve.reaching import reach_pins
from mpxjax.solve.tiling import CONTROLS, Tiling

SOLVERS: dict[str, Schedule] = {"lbfgs": Lbfgs(), "adam": Adam()}
_FITTED_RUNS, _AT_REST_CM = 32, 0.05


class Solution(Node):
    """What `optimise` found."""

    pose: Pose
    """An `energy.Pose`."""
    converged: Bool[Values, ""]
    """Whether the pose is finite and, under `lbfgs`, the energy has settled in every tile."""


def optimise(
    problem: Problem,
    weights: Mapping[str, ArrayLike] | str = presets.REFINED,
    *,
    solver: str = "lbfgs",
    terms: Iterable[Term | Pin] = (),
) -> Solution:
    """Minimises the energy, starting from the geometric copy.

    It is pure, and works under `jax.jit` and `jax.vmap`. This is the solve of `mpxjax.retarget`,
    without its second attempt and its fall-back to the copy.

    Args:
        problem: from `energy.make_problem`.
        weights: of the terms, as for `energy.total`. They may be traced.
        solver: `lbfgs`, or the published `adam`.
        terms: your own, from `energy.Term` and `energy.pin`.
    """
    check_problem(problem)
    if not (weights := presets.as_weights(weights)):
        raise InputError("no term has a weight. Give some, such as energy.REFINED.")
    if str(solver) not in SOLVERS:
        raise wrong_argument("solver", solver, f"Choose from {', '.join(SOLVERS)}.")
    return _optimise(problem, weights, solver, Extras.of(as_terms(terms), problem))


@functools.partial(jax.jit, static_argnames="solver")
def _optimise(
    problem: Problem, weights: Mapping[str, ArrayLike], solver: str, extras: Extras
) -> Solution:
    return solve(problem, weights, SOLVERS[solver], Tiler(), extras)


def solve(
    problem: Problem,
    weights: Mapping[str, ArrayLike],
    schedule: Schedule,
    tiler: Tiler,
    extras: Extras,
) -> Solution:
    problem = strict(problem, weights, tiler, is_steered=bool(extras.tiled or extras.whole))
    if extras.holds is not None and "footing" in weights:
        problem = springs.with_way_for_pins(problem, extras.holds)
    schedule = schedule.patient() if extras.tiled else schedule
    if extras.whole or extras.holds is not None:
        pose, converged = _among_springs(problem, weights, schedule, tiler, extras)
    else:
        pose, converged = Descent(problem, weights, schedule, tiler, extras.tiled).finish()
    if extras.holds is not None:
        moves = pose.corrections_rad, pose.root_offset_cm
        pose = moved(problem, *reach_pins(problem, moves, extras.holds, tiler), tiler)
    pose = grounded(problem, pose, weights, tiler)
    return Solution(pose, converged.all() & namespace(pose.joints).isfinite(pose.joints).all())


def _among_springs(
    problem: Problem,
    weights: Mapping[str, ArrayLike],
    schedule: Schedule,
    tiler: Tiler,
    extras: Extras,
) -> tuple[Pose, Bool[Values, "tile"]]:
    xp, lag = namespace(problem.root_cm), problem.timeline.lag
    copy_cm = springs.copy_places_cm(problem)
    unfitted = springs.Fit.none(xp.zeros_like(copy_cm))
    pins = springs.pin_springs(problem, extras.holds, copy_cm) if extras.holds else None

    def descent_with(fit: springs.Fit, schedule: Schedule) -> Descent:
        on_places, on_turns = fit.springs
        on_places = on_places + pins if pins else on_places
        targets = {springs.place_springs: springs.targets_of(on_places, copy_cm, lag)}
        if extras.whole:
            targets[springs.turn_springs] = springs.targets_of(on_turns, 0.0, lag)
        named = problem.targets | {term.name: each for term, each in targets.items()}
        more = extras.tiled | dict.fromkeys(targets, 1.0)
        return Descent(
            problem.replace(targets=named), weights, schedule, tiler, more, is_tied=False
        )

    if not extras.whole:
        return descent_with(unfitted, schedule).finish()
    longer = schedule.replace(runs=xp.maximum(schedule.runs, _FITTED_RUNS))
    first = descent_with(unfitted, longer)

    def run(carry: tuple[State, springs.Fit]) -> tuple[State, springs.Fit]:
        pose = first.pose(carry[0])
        at = vectors.origins(pose.joints) - copy_cm, pose.corrections_rad
        fit = jax.tree.map(
            xp.asarray, springs.refitted(extras.whole, problem, at, copy_cm, carry[1])
        )
        descent = descent_with(fit, longer)
        return descent.advance(descent.unsettled(carry[0]), runs=1), fit

    def is_at_rest(state: State, fit: springs.Fit) -> Bool[Values, ""]:
        return (state.runs.max() > 1) & ~(fit.step_cm > _AT_REST_CM)

    def has_ended(carry: tuple[State, springs.Fit]) -> Bool[Values, ""]:
        return (carry[0].runs.max() >= longer.runs) | is_at_rest(*carry)

    state, fit = tiler.repeat(run, (first.start, unfitted), has_ended)
    return first.pose(state), state.converged | is_at_rest(state, fit)


class Descent:
    """The descents of all of a problem's tiles."""

    def __init__(
        self,
        problem: Problem,
        weights: Mapping[str, ArrayLike],
        schedule: Schedule,
        tiler: Tiler,
        more: Mapping[ResidualTerm, ArrayLike] | None = None,
        is_tied: bool = True,
    ) -> None:
        """`more` has the weights of terms that no preset names."""
        terms, xp, more = presets.terms_named(weights), namespace(problem.root_cm), more or {}
        if "footing" in weights:
            weighs = problem.targets["bearing"].rests.weighs
            more = (
                {**more, bearing: weights["footing"]} if is_traced(weighs) or weighs.any() else more
            )
        weights = {**weights, **{term.name: weight for term, weight in more.items()}}
        self._problem, self._schedule, self._tiler = problem, schedule, tiler
        self._weights = {name: xp.asarray(weight, dtype=float) for name, weight in weights.items()}
        self._tiling = Tiling(problem.timeline)
        targets = {name: problem.targets.get(name) for name in weights}
        tiles = self._tiling.tiles(problem.replace(targets=targets))
        self._tiles = tiles.replace(extra_terms=tuple(more), is_tied=is_tied)
        self._originals = self._tiling.originals(self._tiles)
        count, unknowns = len(self._tiles.owned), 3 * (len(problem.rotations) + 1)
        dtype = np.float32 if xp is np else float
        self.start = State(
            controls=xp.zeros((count, CONTROLS, unknowns)),
            tied=xp.zeros((count, CONTROLS, unknowns)),
            memory=xp.zeros((count, *schedule.memory_shape(unknowns)), dtype=dtype),
            runs=xp.zeros(count, dtype=int),
            converged=~self._tiles.owned.any(1) | (self._originals != np.arange(count)),
            elsewhere={t.name: xp.zeros((count, t.clip_means)) for t in terms if t.clip_means},
        )

    def finish(self) -> tuple[Pose, Bool[Values, "tile"]]:
        """Goes from the start to the end. Gives the pose, and whether each tile converged."""
        # Tiles must hear from one another after each run, if a term takes means over the clip.
        runs = 1 if self.start.elsewhere else self._schedule.runs
        advance = functools.partial(self.advance, runs=runs)
        state = self._tiler.repeat(advance, self.start, self.has_ended)
        return self.pose(state), state.converged

    def unsettled(self, state: State) -> State:
        """Every tile goes on, from its part of the whole spline."""
        controls = self._tiling.agreed(state.controls)
        return state.replace(controls=controls, converged=~self._tiles.owned.any(1))

    def has_ended(self, state: State) -> Bool[Values, ""]:
        return state.converged.all() | (state.runs.max() >= self._schedule.runs)

    def advance(self, state: State, runs: int) -> State:
        """At most so many more runs on each tile."""
        settings = cut((self._weights, self._schedule, runs), self._tiles.owned)
        if state.elsewhere:  # One tile's moves unsettle the others.
            state = self.unsettled(state)
        state, sums = self._tiler.map(
            descend, self._problem.geometry, self._tiles, state, *settings
        )
        return state.replace(
            elsewhere={
                name: _mean(both[:, 0].sum(0, keepdims=True)) - _mean(both[:, 1])
                for name, both in sums.items()
            }
        )

    def pose(self, state: State) -> Pose:
        problem, joined = self._problem, self._tiling.join(state.tied[self._originals])
        corrections = joined.reshape(-1, 3, problem.timeline.frames)
        return moved(problem, corrections[:-1], offset_cm(problem, corrections), self._tiler)


def _mean(sums: Values) -> Values:
    return sums[:, 0] / sums[:, 1].clip(min=1.0)
