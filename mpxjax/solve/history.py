"""How each term falls during one solve. The solver itself records nothing."""

import functools

import jax
import numpy as np
from jaxtyping import Array, Float

from mpxjax.body.body import Body
from mpxjax.body.physique import Physique
from mpxjax.energy.objective import Weights, terms
from mpxjax.energy.problem import adapt
from mpxjax.energy.source import Source
from mpxjax.motion.clip import Clip
from mpxjax.solve import adam, program
from mpxjax.solve.padding import pad


def weighted_residuals(
    clip: Clip, body: Body, weights: Weights
) -> tuple[np.ndarray, dict[str, Float[np.ndarray, "record"]]]:
    """Solves the pair again. Gives step numbers from zero, and each exact weighted term at them."""
    platform = jax.default_backend()
    source = program.analyse_clip(clip, pad(clip.take), platform)
    record = jax.jit(
        functools.partial(_record, schedule=adam.Schedule()),
        compiler_options=program.compiler_options(platform),
    )
    history = jax.device_get(record(source, body.physique, weights))
    steps = np.arange(0, adam.Schedule().steps + 1, adam.STEPS_PER_SEARCH)
    return steps, {name: history[name] * np.float32(weight) for name, weight in weights.items()}


def _record(
    source: Source, physique: Physique, weights: Weights, schedule: adam.Schedule
) -> dict[str, Array]:
    problem = adapt(source, physique)
    start, run_of_steps = adam.stepper(problem, weights, schedule)

    def measure_then_step(state: adam.State, _: None) -> tuple[adam.State, dict[str, Array]]:
        return run_of_steps(state), terms(problem, adam.pose_of(problem, state[0]))

    return jax.lax.scan(
        measure_then_step, start, length=schedule.steps // adam.STEPS_PER_SEARCH + 1
    )[1]
