"""L-BFGS on the control points, in coordinates that a Gauss-Newton block has whitened."""

from typing import Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float

from mpxjax.energy.objective import Weights
from mpxjax.energy.problem import Problem
from mpxjax.geometry.arrays import product
from mpxjax.solve import curvature
from mpxjax.solve.descent import State
from mpxjax.solve.knots import Knots, pose_of
from mpxjax.solve.local import linearise, local_energy

_MEMORY = 6
_BACKTRACK = 0.3

Unknowns = Float[Array, "control unknown"]


class _Search(struct.PyTreeNode):
    """The best point so far, and the next step to try from it."""

    point: Unknowns
    energy: Float[Array, ""]
    step: Unknowns
    memory: optax.OptState


class Lbfgs(struct.PyTreeNode):
    """A `descent.Schedule` that stops when the energy settles."""

    runs: int = 8
    """At most."""
    step_size: float = 1.0
    tolerance: float = 0.2
    """It stops when a run gains less than this share of the energy."""

    steps_per_run = 8

    def gentler(self) -> Self:
        return type(self)(2 * self.runs, self.step_size / 2, self.tolerance / 2)

    def first_memory(self, knots: Knots) -> Float[Array, ""]:
        """The energy at the start of the last run. New coordinates void L-BFGS's own memory."""
        return jnp.full((), jnp.inf, knots.root_m.x.dtype)

    def run(self, problem: Problem, weights: Weights, state: State) -> State:
        pose = pose_of(problem, state.knots)
        local = linearise(problem, weights, pose)
        whitener = curvature.whitener(problem, weights, local, pose)
        origin = curvature.flatten(state.knots)

        def knots_at(point: Unknowns) -> Knots:
            # Rounding here would only bend the step, but it would make the gradient another's.
            return curvature.unflatten(origin + product("cu,cuv->cv", point, whitener))

        energy = jax.value_and_grad(
            lambda point: local_energy(problem, weights, local, pose_of(problem, knots_at(point)))
        )
        optimiser = optax.chain(
            optax.scale_by_lbfgs(_MEMORY, scale_init_precond=False), optax.scale(-self.step_size)
        )

        # A step that fails is shortened and tried as the next, so that each costs one evaluation.
        def try_step(search: _Search, _: None) -> tuple[_Search, Array]:
            point = search.point + search.step
            value, slope = energy(point)
            with jax.numpy_dtype_promotion("standard"):
                accepted = _Search(point, value, *optimiser.update(slope, search.memory, point))
            shortened = search.replace(step=_BACKTRACK * search.step)
            return optax.tree.where(value < search.energy, accepted, shortened), value

        zero = jnp.zeros_like(origin)
        first = _Search(zero, jnp.full((), jnp.inf, zero.dtype), zero, optimiser.init(zero))
        last, values = jax.lax.scan(try_step, first, length=self.steps_per_run + 1)

        # Where contacts come and go, each run promises a gain that the next search takes back.
        gain = jnp.minimum(values[0] - last.energy, jnp.abs(state.memory - values[0]))
        runs, gaining = state.runs + 1, gain > self.tolerance * last.energy
        return State(knots_at(last.point), runs, ~gaining | (runs >= self.runs), values[0])
