"""From examples of a persona to the denoiser's two conditions, and how those guide it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int

from mpxjax.generator import matcher
from mpxjax.generator.corpus import EXAMPLE_FRAMES
from mpxjax.generator.denoiser import Denoiser, Motions, Sentences, Visual
from mpxjax.generator.fitting import Weights
from mpxjax.generator.matcher import Embeddings, Matcher
from mpxjax.generator.model import denoiser_inputs
from mpxjax.generator.settings import Architecture
from mpxjax.motion import humanml3d
from mpxjax.persona.network import PersonaExtractor, Projections, Token, Tokens

Manners = Float[Array, "clip 96"]

_MANNER_WIDTH, _RATE_FRAMES = 96, 3.0
_SHRINKAGE = 0.03
"""A share of the mean variance, below which an axis tells of a capture's calibration."""


class Persona(NamedTuple):
    visual: Tokens
    """V* of equation 1."""
    token: Token
    """P* of equation 2."""


class Extractor(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, matched: Tokens, manner: Manners) -> tuple[Persona, Projections]:
        # The matcher has learnt to ignore the manner, so that comes in beside its tokens.
        small, width = nn.initializers.normal(0.01), matcher.WIDTH
        matched = nn.LayerNorm(name="norm")(matched)
        tokens = nn.Dense(width, kernel_init=small, name="matched")(matched)
        tokens += nn.Dense(width, name="manner")(manner)[:, None]
        extractor = PersonaExtractor(self.architecture.text_width, name="extractor")
        visual, token, projections = extractor(tokens)
        return Persona(nn.Dense(self.architecture.width, name="visual")(visual), token), projections


def statistics(examples: Motions) -> Float[Array, "clip statistic"]:
    """The mean and the spread of the path and of each joint's place, and how fast those change."""
    pose = examples[..., : humanml3d.PLACES.stop]
    rates = jnp.abs(jnp.diff(pose, axis=1)).mean(1)
    return jnp.concatenate([pose.mean(1), pose.std(1), _RATE_FRAMES * rates], axis=1)


def manner_axes(examples: Motions) -> Weights:
    """The whitening of those statistics along their principal axes."""
    values = np.asarray(statistics(examples), float)
    variances, axes = np.linalg.eigh(np.cov(values, rowvar=False))
    matrix = (axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-9))[:, -_MANNER_WIDTH:]
    return {"mean": jnp.float32(values.mean(0)), "matrix": jnp.float32(matrix)}


def initial_adapters(architecture: Architecture, key: Array) -> Weights:
    """All gates are shut, so these leave the base model's output exactly as it is.

    Their `axes` are blank, and are to be replaced with `manner_axes`.
    """

    def make(key: Array) -> Weights:
        examples = jnp.zeros((1, EXAMPLE_FRAMES, humanml3d.WIDTH), "float32")
        matched = jnp.zeros((1, EXAMPLE_FRAMES // matcher.FRAMES_A_TOKEN, matcher.WIDTH), "float32")
        mean, manner = statistics(examples)[0], jnp.zeros((1, _MANNER_WIDTH), "float32")
        visual = Visual(jnp.zeros((1, 1, architecture.width), "float32"), jnp.ones(1, "float32"))
        whole = Denoiser(architecture).init(key, *denoiser_inputs(architecture), visual)["params"]
        return {
            "extractor": Extractor(architecture).init(key, matched, manner)["params"],
            "axes": {"mean": mean, "matrix": jnp.outer(mean, manner)},
            "denoiser": {name: each for name, each in whole.items() if name.startswith("adapter")},
            "gate": jnp.zeros((), "float32"),
        }

    return jax.jit(make)(key)


def extract(
    architecture: Architecture, matcher_weights: Weights, adapters: Weights, examples: Motions
) -> tuple[Persona, Projections, Embeddings]:
    """Each example's persona, its projection for the cohesion loss, and what it is doing."""
    matched: Any = Matcher().apply({"params": matcher_weights}, examples, method=Matcher.motion)
    manner = (statistics(examples) - adapters["axes"]["mean"][None]) @ adapters["axes"]["matrix"]
    weights = {"params": adapters["extractor"]}
    found: Any = Extractor(architecture).apply(weights, matched[0], manner)
    return found[0], found[1], matched[1]


def personalised_text(
    adapters: Weights, plain: Sentences, personal: Sentences, scale: float
) -> Sentences:
    """T* of equation 4."""
    return plain + scale * jnp.tanh(adapters["gate"]) * personal


def fusion_weights(
    likeness: Float[Array, "clip example"], nearest: Int[Array, ""] | int
) -> Float[Array, "clip example"]:
    """Equations 9 and 10: a softmax over the examples that are most like the prompt."""
    ranks = jnp.argsort(jnp.argsort(-likeness, axis=1), axis=1)
    return jax.nn.softmax(likeness, axis=1, where=ranks < nearest)


def fused(personas: Persona, weights: Float[Array, "clip example"]) -> Persona:
    """Equation 11. The personas have the axes of the weights in front."""
    return jax.tree.map(lambda values: jnp.einsum("ce,ce...->c...", weights, values), personas)


def guided(
    full: Motions,
    without_text: Motions,
    without_visual: Motions,
    text: float,
    visual: float,
    b: Any,
) -> Motions:
    """Equation 8."""
    by_text = without_text + text * (full - without_text)
    by_visual = without_visual + visual * (full - without_visual)
    return b * by_text + (1 - b) * by_visual
