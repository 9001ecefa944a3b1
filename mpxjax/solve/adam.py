"""Adam on the control points of the correction spline."""

from collections.abc import Callable
from typing import Self

import jax
import optax
from flax import struct
from jaxtyping import Array

from mpxjax.energy.objective import Weights
from mpxjax.energy.problem import Problem
from mpxjax.solve.descent import State
from mpxjax.solve.knots import Knots, pose_of
from mpxjax.solve.local import linearise, local_energy

_DECAY = optax.cosine_decay_schedule(1.0, decay_steps=1)

Moving = tuple[Knots, optax.OptState]


class Adam(struct.PyTreeNode):
    """A `descent.Schedule` of a fixed number of steps."""

    steps: int = 400
    step_size: float = 5e-3
    """At the start. It decays to zero along a cosine."""
    clearance_cm: float = 0.0
    """How much less `penetration` than the allowance the steps aim for."""

    steps_per_run = 10

    def gentler(self) -> Self:
        """Half the step for twice as long.

        Penetration is a soft term, so any contact ends a little past its allowance. Where the copy
        has none, only some clearance lets the result do as well.
        """
        return self.replace(steps=2 * self.steps, step_size=self.step_size / 2, clearance_cm=0.7)

    def first_memory(self, knots: Knots) -> optax.OptState:
        return self._optimiser().init(knots)

    def run(self, problem: Problem, weights: Weights, state: State) -> State:
        problem = problem.replace(allowance_cm=problem.allowance_cm - self.clearance_cm)
        gradient = jax.grad(self.energy_near(problem, weights, state.knots))

        def step(moving: Moving, _: None) -> tuple[Moving, None]:
            knots, moments = moving
            slope = gradient(knots)
            with jax.numpy_dtype_promotion("standard"):  # optax raises floats to integer powers.
                updates, moments = self._optimiser().update(slope, moments)
            return (optax.apply_updates(knots, updates), moments), None

        (knots, moments), _ = jax.lax.scan(
            step, (state.knots, state.memory), length=self.steps_per_run
        )
        runs = state.runs + 1
        return State(knots, runs, runs * self.steps_per_run >= self.steps, moments)

    def energy_near(
        self, problem: Problem, weights: Weights, around: Knots
    ) -> Callable[[Knots], Array]:
        """The objective over the contacts that are near at `around`."""
        local = linearise(problem, weights, pose_of(problem, around))
        return lambda knots: local_energy(problem, weights, local, pose_of(problem, knots))

    def _optimiser(self) -> optax.GradientTransformation:
        return optax.adam(lambda count: self.step_size * _DECAY(count / self.steps))
