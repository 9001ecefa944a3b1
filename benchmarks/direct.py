"""The published method done directly: every pair of blocks is looked up in every step."""

import dataclasses
from collections.abc import Callable

import jax

from mpxjax import energy
from mpxjax.energy.objective import Weights
from mpxjax.solve.adam import Adam
from mpxjax.solve.knots import Knots, pose_of
from mpxjax.solve.method import Method


class ExactAdam(Adam):
    def energy_near(
        self, problem: energy.Problem, weights: Weights, around: Knots
    ) -> Callable[[Knots], jax.Array]:
        return lambda knots: energy.total(problem, pose_of(problem, knots), weights)


@dataclasses.dataclass(frozen=True)
class Direct(Method):
    steps: int = Adam().steps

    @property
    def schedule(self) -> ExactAdam:
        return ExactAdam(steps=self.steps)


DIRECT = Direct("paper", dict(energy.PAPER), "adam")
BRIEFLY = dataclasses.replace(DIRECT, steps=Adam.steps_per_run)
"""Compiles the same programs in far less time."""
