"""Adam on the control points, as published."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Int

from mpxjax.geometry.arrays import Values
from mpxjax.solve.descent import Schedule, State, energy_and_gradient
from mpxjax.solve.linearisation import Linearisation
from mpxjax.solve.tiling import CONTROLS, Tile

_FIRST_RUN_STEPS = 8


class Adam(Schedule):
    """A fixed number of steps, whose size decays to zero along a cosine."""

    runs: int = 20
    step_size: float = 5e-3

    steps_per_run = 20

    def steps_after(self, runs: Int[Values, "*run"]) -> Int[Values, "*run"]:
        """Runs lengthen as steps shrink, since a linearisation then holds for more of them."""
        growth = self.steps_per_run - _FIRST_RUN_STEPS
        return _FIRST_RUN_STEPS * runs + growth * runs**2 // self.runs

    def memory_shape(self, unknowns: int) -> tuple[int, ...]:
        return 2, CONTROLS, unknowns

    def gentler(self) -> Self:
        return self.replace(runs=2 * self.runs, step_size=self.step_size / 2)

    def run(self, tile: Tile, local: Linearisation, state: State) -> State:
        import optax  # A program that is loaded from the cache need not wait for it.

        basis, adam = tile.basis(), optax.scale_by_adam()
        decay = optax.cosine_decay_schedule(1.0, 1)

        def take_step(_: jax.Array, carry: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
            step, before = carry
            gradient = energy_and_gradient(local, basis, step, state)[1]
            with jax.numpy_dtype_promotion("standard"):  # optax raises floats to integer powers.
                update, after = adam.update(gradient, before)
                size = self.step_size * decay(before.count / (self.runs * self.steps_per_run))
            return step - size.astype(step.dtype) * update, after

        count, end = (self.steps_after(state.runs + k).astype(jnp.int32) for k in (0, 1))
        start = jnp.zeros_like(state.controls), optax.ScaleByAdamState(count, *state.memory)
        step, last = jax.lax.fori_loop(count, end, take_step, start)
        return state.replace(
            controls=state.controls + step,
            memory=jnp.stack([last.mu, last.nu]),
            converged=state.runs + 1 >= self.runs,
        )
