"""The published method done directly: every pair of blocks is looked up in every step."""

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


class Direct(Method):
    schedule = ExactAdam()


DIRECT = Direct("paper", dict(energy.PAPER), "adam")
