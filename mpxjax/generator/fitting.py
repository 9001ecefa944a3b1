"""The training loop of all the generator's networks, which goes on where a killed run stopped."""

import dataclasses
import functools
import hashlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from mpxjax._errors import InputError
from mpxjax.io.files import about
from mpxjax.io.npz import open_npz, write_npz

Weights = dict[str, Any]
Loss = Callable[[Weights, Any, Any, Array], Float[Array, ""]]
"""Of the weights that learn, the arrays that do not, a batch and a random key."""

_STATE_KEY = "generator_training"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Run:
    steps: int
    batch: int
    seed: int = 0
    state: Path | None = None
    """Where the weights and the optimiser's state are kept meanwhile."""
    report: Callable[[int, float], object] = lambda step, loss: None
    """Called with the number of steps that are done."""
    saves_every_s: float = 60.0


def schedule(peak: float, steps: int) -> optax.Schedule:
    """Ending at zero does what a moving average of the weights would."""
    warm_up = max(1, min(steps // 10, 200))
    ramps = optax.linear_schedule(peak / warm_up, peak, warm_up)
    decay = optax.linear_schedule(peak, 0.0, max(steps - warm_up, 1))
    return optax.join_schedules([ramps, decay], [warm_up])


def muon(rate: float, steps: int) -> optax.GradientTransformation:
    """For matrices, and Adam for the rest. Adam alone leaves post-norm blocks on a long plateau."""
    inner = optax.contrib.muon(
        schedule(rate, steps), ns_steps=4, weight_decay=0.05, consistent_rms=0.2, adam_b2=0.99
    )
    return optax.chain(optax.clip_by_global_norm(1.0), inner)


def fit(
    loss: Loss,
    weights: Weights,
    frozen: Any,
    draw: Callable[[np.random.Generator], Any],
    optimiser: optax.GradientTransformation,
    run: Run,
    identity: object,
) -> Weights:
    """Each step's batch and key follow from the seed, so a resumed run ends as an unbroken one.

    `identity` is whatever else decides the result, as a state of any other run is refused.
    """

    @functools.partial(jax.jit, donate_argnums=0)
    def advance(state: Any, frozen: Any, batch: Any, seed: int) -> tuple[Any, Float[Array, ""]]:
        weights, moments = state
        value, gradients = jax.value_and_grad(loss)(weights, frozen, batch, jax.random.key(seed))
        with jax.numpy_dtype_promotion("standard"):  # optax raises a float to an integer power.
            updates, moments = optimiser.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments), value

    name = hashlib.sha256(ascii((identity, run.steps, run.batch, run.seed)).encode()).hexdigest()
    state, done = (jax.tree.map(jax.numpy.array, weights), optimiser.init(weights)), 0
    if run.state and run.state.exists():
        state, done = _load(run.state, name, state)
        _log.info("Going on from step %d of %d.", done, run.steps)
    frozen, saved_at = jax.device_put(frozen), time.monotonic()
    for step in range(done, run.steps):
        random = np.random.default_rng([run.seed, step])
        state, value = advance(state, frozen, draw(random), int(random.integers(2**31)))
        if not np.isfinite(value):
            raise InputError(f"training diverged at step {step}. Lower the learning rate.")
        if run.state and time.monotonic() - saved_at >= run.saves_every_s:
            _save(run.state, name, state, step + 1)
            saved_at = time.monotonic()
        run.report(step + 1, float(value))
    return state[0]


def _save(path: Path, name: str, state: Any, done: int) -> None:
    leaves = {str(index): np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(state))}
    write_npz(path, {_STATE_KEY: np.array(name), "done": np.array(done), **leaves})


def _load(path: Path, name: str, like: Any) -> tuple[Any, int]:
    with about(path), open_npz(path, "it is no state of this training. Move it away.") as file:
        if file[_STATE_KEY].item() != name:
            raise InputError(
                "it is of a training with other clips or settings. Give those again, or delete it."
            )
        structure: Any = jax.tree.structure(like)
        leaves = [file[str(index)] for index in range(structure.num_leaves)]
        return jax.device_put(structure.unflatten(leaves)), int(file["done"])
