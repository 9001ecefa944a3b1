"""Adam on the control points of the correction spline."""

from collections.abc import Callable

import jax
import optax
from flax import struct
from jaxtyping import Array

from mpxjax.energy.objective import Weights, total
from mpxjax.energy.problem import Problem
from mpxjax.solve.knots import Knots, pose_of, zero_knots
from mpxjax.solve.local import linearise, local_energy

STEPS_PER_SEARCH = 10

_DECAY = optax.cosine_decay_schedule(1.0, decay_steps=1)


class Schedule(struct.PyTreeNode):
    """How far and how long to step. It is data, so that a retry needs no program of its own."""

    steps: int = 400
    step_size: float = 5e-3
    """At the start. It decays to zero along a cosine."""
    clearance_cm: float = 0.0
    """How much less overlap than the allowance the steps aim for."""

    def gentler(self) -> "Schedule":
        """The schedule of a second attempt.

        Penetration is a soft term, so any contact ends a little past its allowance. Where the copy
        has none, only some clearance lets the result do as well.
        """
        return Schedule(2 * self.steps, self.step_size / 2, clearance_cm=0.7)


State = tuple[Knots, optax.OptState]
Energy = Callable[[Knots], Array]
LocalEnergy = Callable[[Problem, Weights, Knots], Energy]


def exact_energy(problem: Problem, weights: Weights, around: Knots) -> Energy:
    """The objective over all pairs, which `sparse_energy` is judged against."""
    del around
    return lambda knots: total(problem, pose_of(problem, knots), weights)


def sparse_energy(problem: Problem, weights: Weights, around: Knots) -> Energy:
    """The objective over the contacts that are near at `around`."""
    local = linearise(problem, weights, pose_of(problem, around))
    return lambda knots: local_energy(problem, weights, local, pose_of(problem, knots))


def descend(
    problem: Problem,
    weights: Weights,
    schedule: Schedule,
    energy_near: LocalEnergy = sparse_energy,
) -> Knots:
    """Runs Adam from the geometric copy."""
    start, run_of_steps = stepper(problem, weights, schedule, energy_near)
    runs = schedule.steps // STEPS_PER_SEARCH
    return jax.lax.fori_loop(0, runs, lambda _, state: run_of_steps(state), start)[0]


def stepper(
    problem: Problem,
    weights: Weights,
    schedule: Schedule,
    energy_near: LocalEnergy = sparse_energy,
) -> tuple[State, Callable[[State], State]]:
    """The first state, and a function that renews `energy_near` and takes a few steps on it."""
    problem = problem.replace(allowance_cm=problem.allowance_cm - schedule.clearance_cm)
    optimiser = optax.adam(lambda count: schedule.step_size * _DECAY(count / schedule.steps))

    def run_of_steps(state: State) -> State:
        gradient = jax.grad(energy_near(problem, weights, state[0]))

        def step(state: State, _: None) -> tuple[State, None]:
            knots, moments = state
            slope = gradient(knots)
            with jax.numpy_dtype_promotion("standard"):  # optax raises floats to integer powers.
                updates, moments = optimiser.update(slope, moments)
            return (optax.apply_updates(knots, updates), moments), None

        return jax.lax.scan(step, state, length=STEPS_PER_SEARCH)[0]

    start = zero_knots(problem)
    return (start, optimiser.init(start)), run_of_steps
