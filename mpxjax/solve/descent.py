"""What the optimisers share: a descent is runs of steps, with a new contact search before each."""

from typing import Protocol, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Int

from mpxjax.energy.objective import Weights
from mpxjax.energy.problem import Problem
from mpxjax.solve.knots import Knots, zero_knots


class State(struct.PyTreeNode):
    knots: Knots
    runs: Int[Array, ""]
    done: Bool[Array, ""]
    memory: optax.OptState
    """Whatever the optimiser carries from one run to the next."""


class Schedule(Protocol):
    """An optimiser and its settings. It is a pytree, so a retry needs no program of its own."""

    @property
    def steps_per_run(self) -> int: ...

    def gentler(self) -> Self:
        """The schedule of a second attempt."""

    def first_memory(self, knots: Knots) -> optax.OptState: ...

    def run(self, problem: Problem, weights: Weights, state: State) -> State: ...


def start(problem: Problem, schedule: Schedule) -> State:
    """At the geometric copy."""
    knots = zero_knots(problem)
    return State(knots, jnp.zeros((), int), jnp.zeros((), bool), schedule.first_memory(knots))


def descend(
    problem: Problem, state: State, weights: Weights, schedule: Schedule, most_runs: int
) -> State:
    """Goes on until the schedule is done, or has made `most_runs` runs in all."""
    return jax.lax.while_loop(
        lambda state: ~state.done & (state.runs < most_runs),
        lambda state: schedule.run(problem, weights, state),
        state,
    )
