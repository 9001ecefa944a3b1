"""The solve, from a problem to a pose."""

import functools
from collections.abc import Mapping

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Bool

from mpxjax._pytree import Node
from mpxjax.energy import presets
from mpxjax.energy.posing import corrected
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.tiles import Tiler, cut
from mpxjax.geometry.arrays import Values, namespace
from mpxjax.solve.adam import Adam
from mpxjax.solve.descent import Schedule, State, descend
from mpxjax.solve.lbfgs import Lbfgs
from mpxjax.solve.linearisation import offset_cm
from mpxjax.solve.settling import settle
from mpxjax.solve.tiling import CONTROLS, Tiling

SOLVERS: dict[str, Schedule] = {"lbfgs": Lbfgs(), "adam": Adam()}


class Solution(Node):
    """What `optimise` found."""

    pose: Pose
    """An `energy.Pose`."""
    converged: Bool[Values, ""]
    """Whether the pose is finite and, under `lbfgs`, the energy has settled in every tile."""


@functools.partial(jax.jit, static_argnames="solver")
def optimise(
    problem: Problem, weights: Mapping[str, ArrayLike] = presets.REFINED, *, solver: str = "lbfgs"
) -> Solution:
    """Minimises the energy, starting from the geometric copy.

    It is pure, and works under `jax.jit` and `jax.vmap`. This is the solve of `mpxjax.retarget`,
    without its second attempt and its fall-back to the copy.

    Args:
        problem: from `energy.make_problem`.
        weights: of the terms, as for `energy.total`. They may be traced.
        solver: `lbfgs`, or the published `adam`.
    """
    if not weights:
        raise ValueError("no term has a weight. Give some, such as energy.REFINED.")
    if solver not in SOLVERS:
        raise ValueError(f"no solver is called {solver!r}. Choose from {', '.join(SOLVERS)}.")
    return solve(problem, weights, SOLVERS[solver], Tiler())


def solve(
    problem: Problem, weights: Mapping[str, ArrayLike], schedule: Schedule, tiler: Tiler
) -> Solution:
    descent = Descent(problem, weights, schedule, tiler)
    # Tiles must hear from one another after each run, if a term takes means over the clip.
    runs = 1 if descent.start.elsewhere else schedule.runs
    state = tiler.repeat(
        functools.partial(descent.advance, runs=runs), descent.start, descent.has_ended
    )
    pose, xp = descent.pose(state), namespace(problem.root_cm)
    if "footing" in weights:
        strength = xp.asarray(xp.asarray(weights["footing"]) > 0, dtype=float)
        pose = _posed(problem, settle(problem, pose, strength, tiler), pose.root_offset_cm, tiler)
    return Solution(pose, state.converged.all() & xp.isfinite(pose.joints).all())


class Descent:
    """The descents of all of a problem's tiles."""

    def __init__(
        self, problem: Problem, weights: Mapping[str, ArrayLike], schedule: Schedule, tiler: Tiler
    ) -> None:
        terms, xp = presets.terms_named(weights), namespace(problem.root_cm)
        self._problem, self._schedule, self._tiler = problem, schedule, tiler
        self._weights = {name: xp.asarray(weight, dtype=float) for name, weight in weights.items()}
        self._tiling = Tiling(problem.timeline)
        targets = {name: problem.targets[name] for name in weights}
        self._tiles = self._tiling.tiles(problem.replace(targets=targets))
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

    def has_ended(self, state: State) -> Bool[Values, ""]:
        return state.converged.all() | (state.runs.max() >= self._schedule.runs)

    def advance(self, state: State, runs: int) -> State:
        """At most so many more runs on each tile."""
        settings = cut((self._weights, self._schedule, runs), self._tiles.owned)
        if state.elsewhere:  # One tile's moves unsettle the others.
            controls = self._tiling.agreed(state.controls)
            state = state.replace(controls=controls, converged=~self._tiles.owned.any(1))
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
        return _posed(problem, corrections[:-1], offset_cm(problem, corrections), self._tiler)


def _mean(sums: Values) -> Values:
    return sums[:, 0] / sums[:, 1].clip(min=1.0)


def _posed(problem: Problem, turns_rad: Values, offset: Values, tiler: Tiler) -> Pose:
    """A T-pose stays as it is."""
    real = problem.timeline.mask[None]
    moves = turns_rad * real[None], offset * real
    return tiler.map_frames(corrected, problem.geometry, problem.rotations, problem.root_cm, *moves)
