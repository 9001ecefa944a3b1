"""From examples of a persona to the denoiser's two conditions, and how those guide it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from mpxjax.generator import matcher
from mpxjax.generator.corpus import EXAMPLE_FRAMES
from mpxjax.generator.denoiser import Denoiser, Motions, Sentences, Visual, in_patches
from mpxjax.generator.fitting import Weights
from mpxjax.generator.matcher import Embeddings, Matcher
from mpxjax.generator.model import denoiser_inputs
from mpxjax.generator.settings import Architecture
from mpxjax.motion import humanml3d
from mpxjax.persona.network import PersonaExtractor, Projections, Token, Tokens


class Persona(NamedTuple):
    visual: Tokens
    """V* of equation 1."""
    token: Token
    """P* of equation 2."""


class Extractor(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, examples: Motions, matched: Tokens) -> tuple[Persona, Projections]:
        # The matcher has learnt to ignore the manner, so the frames come in beside its tokens.
        frames = nn.Dense(matcher.WIDTH, name="frames")(
            in_patches(examples, matcher.FRAMES_A_TOKEN)
        )
        extractor = PersonaExtractor(self.architecture.text_width, name="extractor")
        tokens = frames + nn.Dense(matcher.WIDTH, name="matched")(matched)
        visual, token, projections = extractor(tokens)
        visual = nn.Dense(self.architecture.width, name="visual")(nn.LayerNorm(name="norm")(visual))
        return Persona(visual, token), projections


def initial_adapters(architecture: Architecture, key: Array) -> Weights:
    """All gates are shut, so these leave the base model's output exactly as it is."""

    def make(key: Array) -> Weights:
        examples = jnp.zeros((1, EXAMPLE_FRAMES, humanml3d.WIDTH), "float32")
        matched = jnp.zeros((1, EXAMPLE_FRAMES // matcher.FRAMES_A_TOKEN, matcher.WIDTH), "float32")
        visual = Visual(jnp.zeros((1, 1, architecture.width), "float32"), jnp.ones(1, "float32"))
        whole = Denoiser(architecture).init(key, *denoiser_inputs(architecture), visual)["params"]
        return {
            "extractor": Extractor(architecture).init(key, examples, matched)["params"],
            "denoiser": {name: each for name, each in whole.items() if name.startswith("adapter")},
            "gate": jnp.zeros((), "float32"),
        }

    return jax.jit(make)(key)


def extract(
    architecture: Architecture, matcher_weights: Weights, adapters: Weights, examples: Motions
) -> tuple[Persona, Projections, Embeddings]:
    """Each example's persona, its projection for the cohesion loss, and what it is doing."""
    matched: Any = Matcher().apply({"params": matcher_weights}, examples, method=Matcher.motion)
    found: Any = Extractor(architecture).apply(
        {"params": adapters["extractor"]}, examples, matched[0]
    )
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
