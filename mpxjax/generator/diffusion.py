"""The cosine schedule of 50 steps, the training loss, and ancestral sampling (Ho et al. 2020)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mpxjax.generator.denoiser import FrameMask, Motions
from mpxjax.motion import humanml3d

Denoise = Callable[[Motions, Int[Array, "clip"]], Motions]
"""From noisy motions and their steps to clean motions."""

STEPS = 50
DROPPED = 0.1
"""How often training leaves out each condition."""

_LEVELS = np.cos((np.arange(STEPS + 1) / STEPS + 0.008) / 1.008 * np.pi / 2) ** 2
_BETAS = np.minimum(1 - _LEVELS[1:] / _LEVELS[:-1], 0.999)
_KEPT = np.cumprod(1 - _BETAS)
_KEPT_BEFORE = np.append(1.0, _KEPT[:-1])
_FORWARD = np.sqrt([_KEPT, 1 - _KEPT]).T.astype(np.float32)
"""By step, the shares of the clean motion and of noise."""
_POSTERIOR = np.transpose([
    _BETAS * np.sqrt(_KEPT_BEFORE) / (1 - _KEPT),
    (1 - _KEPT_BEFORE) * np.sqrt(1 - _BETAS) / (1 - _KEPT),
    np.sqrt(_BETAS * (1 - _KEPT_BEFORE) / (1 - _KEPT)),
]).astype(np.float32)  # fmt: skip
"""By step, the shares of the clean motion, the noisy one and new noise in the step before."""
_EVEN = 0.25
"""The share of steps that are drawn evenly in any case, since the last ones make the result."""
_SLIP_M = 0.025
"""An error of this much in a joint's step, in every frame, costs as much as knowing nothing."""


def loss(
    denoise: Denoise,
    clean: Motions,
    mask: FrameMask,
    std: Float[Array, "263"],
    key: Array,
    noisier: float = 1.0,
    posture: float = 0.0,
) -> Float[Array, ""]:
    """Equation 6, relative to the batch's mean square. `std` is what normalising divided by.

    A step's chance grows as its number to the power `noisier` − 1. `posture` weighs the error of
    each joint's mean place once more.
    """
    step_key, noise_key = jax.random.split(key)
    # One step from each equal part of the schedule lowers the gradient's variance.
    parts = jnp.arange(len(clean), dtype=jnp.float32) + jax.random.uniform(step_key, (), "float32")
    shares = parts / len(clean)
    skewed = jnp.maximum((shares - _EVEN) / (1 - _EVEN), 0) ** (1 / noisier)
    shares = jnp.where(shares < _EVEN, shares / _EVEN, skewed) if noisier != 1 else shares
    steps = jnp.minimum(STEPS * shares, STEPS - 1).astype(jnp.int32)
    signal, noise = jnp.asarray(_FORWARD)[steps].T[..., None, None]
    noisy = signal * clean + noise * jax.random.normal(noise_key, clean.shape, clean.dtype)
    errors, real = denoise(noisy, steps) - clean, mask[..., None]
    power = jnp.mean(clean**2, where=real)
    total = jnp.mean(errors**2, where=real) / power + _geometric_loss(
        errors * std[None, None], mask
    )
    if posture:
        # Not squared, or a dance, whose mean is anyone's guess, would drown out every walk.
        means = jnp.mean(errors[..., humanml3d.PLACES], axis=1, where=real)
        total += posture * jnp.sqrt(jnp.mean(means**2, axis=1) / power + 1e-6).mean()
    return total


def _geometric_loss(errors: Motions, mask: FrameMask) -> Float[Array, ""]:
    """The error of the joints' velocities in the world, which is both jitter and foot slide."""
    places = errors[..., humanml3d.PLACES].reshape(*mask.shape, -1, 3)
    travel = jnp.insert(errors[:, :-1, None, humanml3d.TRAVEL], 1, 0.0, axis=-1)
    slips = (jnp.diff(places, axis=1) + travel) / _SLIP_M
    return jnp.mean(slips**2, where=mask[:, 1:, None, None])


def sample(denoise: Denoise, keys: Array, frames: int) -> Motions:
    """One clip for each key, which alone decides its noise."""

    def noise(step: Int[Array, ""] | int) -> Motions:
        def draw(key: Array) -> Float[Array, "frame 263"]:
            shape = frames, humanml3d.WIDTH
            return jax.random.normal(jax.random.fold_in(key, step), shape, jnp.float32)

        return jax.vmap(draw)(keys)

    def advance(noisy: Motions, step: Int[Array, ""]) -> tuple[Motions, None]:
        of_clean, of_noisy, of_noise = jnp.asarray(_POSTERIOR)[step]
        clean = denoise(noisy, jnp.full(len(keys), step))
        return of_clean * clean + of_noisy * noisy + of_noise * noise(step), None

    return jax.lax.scan(advance, noise(STEPS), jnp.arange(STEPS), reverse=True)[0]
