"""Trains the networks from scratch, and recognises clips with them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from mpxjax._errors import InputError
from mpxjax.motion import humanml3d
from mpxjax.persona.examples import FEATURES, Example, Frames, PairSampler, Whitening, crops
from mpxjax.persona.network import Crops, Network, Times, cohesion_loss

Weights = dict[str, Any]

_PAIRS = 32
_PEAK_RATE, _WARM_UP_STEPS, _WEIGHT_DECAY = 3e-3, 10, 0.1
_LABEL_SMOOTHING = 0.1
_OFFSET_NOISE = 0.5
"""Of a whole clip, in whitened units. It stands for the shift that a new content brings."""
_WITHOUT_POSITIONS = 0.5
"""The share of crops that show rotations alone, since positions say most about the content."""
_VIEWS = 16

_OPTIMISER = optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(_WEIGHT_DECAY))


@dataclasses.dataclass(frozen=True)
class Trained:
    personas: Sequence[str]
    whitening: Whitening
    weights: Weights

    def recognise(self, frames: Frames) -> str:
        """By the votes of frames from all through the clip. It always picks the same frames."""
        views = crops([self.whitening.apply(frames)] * _VIEWS, np.random.default_rng(0), shortest=1)
        votes = _votes(Network(len(self.personas)), self.weights, *views)
        return self.personas[int(np.argmax(votes))]


@functools.partial(jax.jit, static_argnums=0)
def initial_weights(network: Network, seed: int) -> Weights:
    """One program, since each initialiser would otherwise compile its own."""
    frames, times_s = np.zeros((1, 1, FEATURES), np.float32), np.zeros((1, 1), np.float32)
    return network.init(jax.random.key(seed), frames, times_s)["params"]


def train(
    examples: Sequence[Example],
    steps: int,
    cohesion: float,
    seed: int,
    after_step: Callable[[], object] = lambda: None,
) -> Trained:
    """`cohesion` weighs that loss against the recogniser's. All three networks learn together."""
    personas = sorted({example.persona for example in examples})
    if len(personas) < 2:
        raise InputError(
            f"the training clips show {len(personas)} personas. "
            "Give two or more, as performer or style in --labels."
        )
    random, sampler = np.random.default_rng(seed), PairSampler(examples, personas)
    whitening = Whitening.of(examples)
    truths = np.array([personas.index(example.persona) for example in examples], np.int32)

    network = Network(len(personas))
    weights = initial_weights(network, seed)
    state = _OPTIMISER.init(weights)
    for step in range(steps):
        drawn = sampler.draw(_PAIRS, random).ravel()
        frames, times_s = crops([examples[index].frames for index in drawn], random)
        frames = whitening.apply(frames)
        frames[..., : humanml3d.WIDTH] *= random.random((len(drawn), 1, 1)) > _WITHOUT_POSITIONS
        frames += _OFFSET_NOISE * random.standard_normal((len(drawn), 1, FEATURES), np.float32)
        ramp = min((step + 1) / _WARM_UP_STEPS, 1)
        rate = _PEAK_RATE * ramp * np.cos(np.pi / 2 * step / steps) ** 2
        batch = frames, times_s, truths[drawn]
        weights, state = _step(network, weights, state, *batch, cohesion, float(rate))
        after_step()
    return Trained(personas, whitening, weights)


@functools.partial(jax.jit, static_argnums=0)
def _step(
    network: Network,
    weights: Weights,
    state: optax.OptState,
    frames: Crops,
    times_s: Times,
    truths: Int[Array, "clip"],
    cohesion: float,
    rate: float,
) -> tuple[Weights, optax.OptState]:
    def loss(weights: Weights) -> Float[Array, ""]:
        logits, projections = network.bind({"params": weights})(frames, times_s)
        wanted = optax.smooth_labels(jax.nn.one_hot(truths, logits.shape[-1]), _LABEL_SMOOTHING)
        errors = optax.softmax_cross_entropy(logits, wanted[:, None])
        return errors.mean() + cohesion * cohesion_loss(projections)

    gradients = jax.grad(loss)(weights)
    with jax.numpy_dtype_promotion("standard"):  # optax raises a float to an integer power.
        directions, state = _OPTIMISER.update(gradients, state, weights)
    return optax.tree.add_scale(weights, -rate, directions), state


@functools.partial(jax.jit, static_argnums=0)
def _votes(
    network: Network, weights: Weights, frames: Crops, times_s: Times
) -> Float[Array, "persona"]:
    return jax.nn.softmax(network.bind({"params": weights})(frames, times_s)[0]).mean((0, 1))
