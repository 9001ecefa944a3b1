"""MDM's transformer (Tevet et al. 2023), with PersonaBooth's gated adapter in each block."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from mpxjax.generator.settings import Architecture
from mpxjax.persona.network import Tokens

Motions = Float[Array, "clip frame 263"]
"""HumanML3D features, normalised."""
FrameMask = Bool[Array, "clip frame"]
TokenMask = Bool[Array, "clip token"]
Sentences = Float[Array, "clip text_width"]

_EPSILON = 1e-5


class Visual(NamedTuple):
    features: Tokens
    """V*, as wide as the denoiser."""
    scale: Float[Array, "clip"]
    """s_v. Zero drops the condition."""


class Attention(nn.Module):
    heads: int
    out_init: nn.initializers.Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, tokens: Tokens, context: Tokens, mask: TokenMask) -> Tokens:
        """`mask` says which of the context may be attended to."""
        width = tokens.shape[-1]

        def in_heads(name: str, values: Tokens) -> Float[Array, "clip token head depth"]:
            return nn.Dense(width, name=name)(values).reshape(*values.shape[:2], self.heads, -1)

        inputs = in_heads("query", tokens), in_heads("key", context), in_heads("value", context)
        mixed = nn.dot_product_attention(*inputs, mask=mask[:, None, None])
        return nn.Dense(width, kernel_init=self.out_init, name="out")(mixed.reshape(tokens.shape))


class Adapter(nn.Module):
    """Equation 5: self-attention over [z, V*], of which only z's rows are needed."""

    heads: int

    @nn.compact
    def __call__(self, tokens: Tokens, mask: TokenMask, visual: Visual) -> Tokens:
        context = jnp.concatenate([tokens, visual.features], axis=1)
        mask = jnp.pad(mask, [(0, 0), (0, visual.features.shape[1])], constant_values=True)
        gate = visual.scale * jnp.tanh(self.param("gate", nn.initializers.zeros, ()))
        # A large random change would do harm, and so hold the gate shut while nothing is learnt.
        change = Attention(self.heads, nn.initializers.normal(0.001), name="attention")(
            tokens, context, mask
        )
        return tokens + gate[:, None, None] * change


class PostNormBlock(nn.Module):
    """A block of MDM, and of BERT. `adapt` acts between its two halves."""

    heads: int
    feed_forward: int
    epsilon: float = _EPSILON

    @nn.compact
    def __call__(
        self, tokens: Tokens, mask: TokenMask, adapt: Callable[[Tokens], Tokens] | None = None
    ) -> Tokens:
        tokens = tokens + Attention(self.heads, name="attention")(tokens, tokens, mask)
        tokens = nn.LayerNorm(self.epsilon, name="attention_norm")(tokens)
        tokens = adapt(tokens) if adapt else tokens
        hidden = nn.gelu(nn.Dense(self.feed_forward, name="hidden")(tokens), approximate=False)
        tokens = tokens + nn.Dense(tokens.shape[-1], name="out")(hidden)
        return nn.LayerNorm(self.epsilon, name="mlp_norm")(tokens)


class Denoiser(nn.Module):
    """Predicts the clean motion. Without `visual` it needs no adapters' weights."""

    architecture: Architecture

    @nn.compact
    def __call__(
        self,
        noisy: Motions,
        mask: FrameMask,
        steps: Int[Array, "clip"],
        text: Sentences,
        visual: Visual | None = None,
    ) -> Motions:
        """A `text` of zeros is no condition."""
        size, width = self.architecture, self.architecture.width
        time = nn.silu(nn.Dense(width, name="time_hidden")(sinusoids(steps, width)))
        condition = nn.Dense(width, name="time_out")(time) + nn.Dense(width, name="text")(text)
        patches = in_patches(jnp.where(mask[..., None], noisy, 0.0), size.frames_a_token)
        tokens = jnp.concatenate([condition[:, None], nn.Dense(width, name="input")(patches)], 1)
        tokens = tokens + sinusoids(jnp.arange(tokens.shape[1]), width)[None]
        seen = jnp.pad(mask[:, :: size.frames_a_token], [(0, 0), (1, 0)], constant_values=True)
        for index in range(size.blocks):
            adapter = Adapter(size.heads, name=f"adapter_{index}")
            adapt = None if visual is None else functools.partial(adapter, mask=seen, visual=visual)
            block = PostNormBlock(size.heads, size.feed_forward, name=f"block_{index}")
            tokens = block(tokens, seen, adapt)
        small = nn.initializers.normal(0.002)
        output = nn.Dense(patches.shape[-1], kernel_init=small, name="output")
        return output(tokens[:, 1:]).reshape(noisy.shape)


def in_patches(motions: Motions, frames: int) -> Float[Array, "clip token frames*263"]:
    return motions.reshape(len(motions), -1, frames * motions.shape[-1])


def sinusoids(places: Int[Array, "place"], width: int) -> Float[Array, "place width"]:
    """The position encoding of Vaswani et al., with sines and cosines interleaved."""
    rates = (10_000.0 ** (-np.arange(0, width, 2) / width)).astype(np.float32)
    phases = places.astype(jnp.float32)[:, None] * rates[None]
    return jnp.stack([jnp.sin(phases), jnp.cos(phases)], axis=-1).reshape(len(places), width)
