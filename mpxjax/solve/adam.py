"""Adam on the control points of the correction spline."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array

from mpxjax.body.physique import CM_PER_M
from mpxjax.energy.objective import Weights, total
from mpxjax.energy.posing import Pose, corrected_pose, sample_spline, zero_controls
from mpxjax.energy.problem import Problem
from mpxjax.geometry.rotations import Quat
from mpxjax.geometry.vectors import Vec3
from mpxjax.solve import candidates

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


class Knots(struct.PyTreeNode):
    """`energy.Controls` in the layout of the loop."""

    rotations_rad: Vec3
    """(joint, control)."""
    root_m: Vec3
    """(control,), along the clip's own axes: Adam's steps depend on the choice of axes."""


LocalEnergy = Callable[[Problem, Weights, Knots], Callable[[Knots], Array]]
State = tuple[Knots, optax.OptState]


def zero_knots(problem: Problem) -> Knots:
    controls = zero_controls(problem)
    return Knots(Vec3.from_array(controls.rotations.swapaxes(0, 1)), Vec3.from_array(controls.root))


@jax.jit
def pose_of(problem: Problem, knots: Knots) -> Pose:
    heading = problem.source.heading_rad
    turn = Quat.exp(Vec3(jnp.zeros_like(heading), jnp.zeros_like(heading), heading))
    offset_cm = sample_spline(problem, turn.rotate(knots.root_m) * CM_PER_M)
    return corrected_pose(problem, sample_spline(problem, knots.rotations_rad), offset_cm)


def exact_energy(problem: Problem, weights: Weights, around: Knots) -> Callable[[Knots], Array]:
    """The objective over all pairs, which `sparse_energy` is judged against."""
    del around
    return lambda knots: total(problem, pose_of(problem, knots), weights)


def sparse_energy(problem: Problem, weights: Weights, around: Knots) -> Callable[[Knots], Array]:
    """The objective, with penetration taken over the contacts that are near at `around`."""
    near = candidates.search(problem, pose_of(problem, around))
    others = {name: weight for name, weight in weights.items() if name != "penetration"}

    def energy(knots: Knots) -> Array:
        pose = pose_of(problem, knots)
        contact = candidates.penetration(problem, pose, near)
        return total(problem, pose, others) + weights["penetration"] * contact

    return energy


def descend(
    problem: Problem,
    weights: Weights,
    schedule: Schedule,
    local_energy: LocalEnergy = sparse_energy,
) -> Knots:
    """Runs Adam from the geometric copy."""
    start, run_of_steps = stepper(problem, weights, schedule, local_energy)
    runs = schedule.steps // STEPS_PER_SEARCH
    return jax.lax.fori_loop(0, runs, lambda _, state: run_of_steps(state), start)[0]


def stepper(
    problem: Problem,
    weights: Weights,
    schedule: Schedule,
    local_energy: LocalEnergy = sparse_energy,
) -> tuple[State, Callable[[State], State]]:
    """The first state, and a function that renews `local_energy` and takes a few steps on it."""
    problem = problem.replace(allowance_cm=problem.allowance_cm - schedule.clearance_cm)
    optimiser = optax.adam(lambda count: schedule.step_size * _DECAY(count / schedule.steps))

    def run_of_steps(state: State) -> State:
        gradient = jax.grad(local_energy(problem, weights, state[0]))

        def step(state: State, _: None) -> tuple[State, None]:
            knots, moments = state
            slope = gradient(knots)
            with jax.numpy_dtype_promotion("standard"):  # optax raises floats to integer powers.
                updates, moments = optimiser.update(slope, moments)
            return (optax.apply_updates(knots, updates), moments), None

        return jax.lax.scan(step, state, length=STEPS_PER_SEARCH)[0]

    start = zero_knots(problem)
    return (start, optimiser.init(start)), run_of_steps
