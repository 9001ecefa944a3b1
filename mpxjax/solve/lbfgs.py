"""L-BFGS on the control points, in coordinates that a Gauss-Newton block has whitened."""

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float

from mpxjax.energy.objective import Weights
from mpxjax.energy.problem import Problem
from mpxjax.solve import curvature
from mpxjax.solve.knots import Knots, pose_of, zero_knots
from mpxjax.solve.local import linearise, local_energy

STEPS_PER_SEARCH = 8
_MEMORY = 6
_BACKTRACK = 0.3

Unknowns = Float[Array, "control unknown"]


class Schedule(struct.PyTreeNode):
    """How far and how long to step. It is data, so that a retry needs no program of its own."""

    searches: int = 8
    """At most."""
    step_size: float = 1.0
    tolerance: float = 0.03
    """The descent stops when a run of steps gains less than this share of the energy."""

    def gentler(self) -> "Schedule":
        return Schedule(2 * self.searches, self.step_size / 2, self.tolerance / 2)


class State(struct.PyTreeNode):
    knots: Knots
    searches: Array
    settled: Bool[Array, ""]


class _Search(struct.PyTreeNode):
    """The best point so far, and the next step to try from it."""

    point: Unknowns
    energy: Float[Array, ""]
    step: Unknowns
    memory: optax.OptState


def descend(problem: Problem, weights: Weights, schedule: Schedule) -> Knots:
    """Runs from the geometric copy until the energy settles."""
    return jax.lax.while_loop(
        lambda state: ~state.settled,
        lambda state: run_of_steps(problem, weights, schedule, state),
        start(problem),
    ).knots


def start(problem: Problem) -> State:
    return State(zero_knots(problem), jnp.zeros((), int), jnp.zeros((), bool))


def run_of_steps(problem: Problem, weights: Weights, schedule: Schedule, state: State) -> State:
    """Renews the contacts and the curvature, and takes a few steps on them."""
    pose = pose_of(problem, state.knots)
    local = linearise(problem, weights, pose)
    whitener = curvature.whitener(problem, weights, local, pose)
    origin = curvature.flatten(state.knots)

    def knots_at(point: Unknowns) -> Knots:
        # Rounding here would only bend the step, but it would also make the gradient another's.
        moved = jnp.einsum("cu,cuv->cv", point, whitener, precision=jax.lax.Precision.HIGHEST)
        return curvature.unflatten(origin + moved)

    energy = jax.value_and_grad(
        lambda point: local_energy(problem, weights, local, pose_of(problem, knots_at(point)))
    )
    optimiser = optax.chain(
        optax.scale_by_lbfgs(_MEMORY, scale_init_precond=False), optax.scale(-schedule.step_size)
    )

    # A step that fails is shortened and tried as the next one, so that each costs one evaluation.
    def try_step(search: _Search, _: None) -> tuple[_Search, Array]:
        point = search.point + search.step
        value, slope = energy(point)
        with jax.numpy_dtype_promotion("standard"):
            accepted = _Search(point, value, *optimiser.update(slope, search.memory, point))
        shortened = search.replace(step=_BACKTRACK * search.step)
        return optax.tree.where(value < search.energy, accepted, shortened), value

    zero = jnp.zeros_like(origin)
    first = _Search(zero, jnp.full((), jnp.inf, zero.dtype), zero, optimiser.init(zero))
    last, values = jax.lax.scan(try_step, first, length=STEPS_PER_SEARCH + 1)
    still_gaining = values[0] - last.energy > schedule.tolerance * last.energy
    searches = state.searches + 1
    return State(knots_at(last.point), searches, ~still_gaining | (searches >= schedule.searches))
