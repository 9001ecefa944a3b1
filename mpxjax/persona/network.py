"""Motion encoder, persona extractor and recogniser, and the cohesion loss."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jaxtyping import Array, Float

Crops = Float[Array, "clip token feature"]
Times = Float[Array, "clip token"]
Tokens = Float[Array, "clip token width"]
Token = Float[Array, "clip width"]
Logits = Float[Array, "clip token persona"]
Projections = Float[Array, "clip 128"]

WIDTH, PROJECTION_WIDTH = 64, 128
TEMPERATURE = 0.5

_HEADS = 4


class Block(nn.Module):
    """A pre-norm transformer block. It starts as the identity, which suits a few hundred clips."""

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        width, zeros = tokens.shape[-1], nn.initializers.zeros
        attention = nn.MultiHeadAttention(_HEADS, out_kernel_init=zeros, name="attention")
        tokens = tokens + attention(nn.LayerNorm(name="attention_norm")(tokens))
        hidden = nn.Dense(width, name="hidden")(nn.LayerNorm(name="mlp_norm")(tokens))
        return tokens + nn.Dense(width, kernel_init=zeros, name="out")(nn.gelu(hidden))


class Mlp(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, values: Token) -> Float[Array, "clip output"]:
        hidden = nn.gelu(nn.Dense(self.outputs, name="hidden")(values))
        return nn.Dense(self.outputs, name="out")(hidden)


class MotionEncoder(nn.Module):
    width: int = WIDTH

    @nn.compact
    def __call__(self, frames: Crops, times_s: Times) -> Tokens:
        periods_s = np.geomspace(0.5, 60, self.width // 2, dtype=np.float32)
        phases = 2 * np.pi * times_s[..., None] / periods_s[None, None]
        places = jnp.concatenate([jnp.sin(phases), jnp.cos(phases)], axis=-1)
        embedding = nn.Dense(self.width, kernel_init=nn.initializers.normal(0.01), name="embedding")
        return Block(name="block")(embedding(frames) + 0.1 * places)


class PersonaExtractor(nn.Module):
    """Equations 1 and 2 of the paper, and the head `h` of its equation 3."""

    token_width: int = WIDTH

    @nn.compact
    def __call__(self, motion: Tokens) -> tuple[Tokens, Token, Projections]:
        """The visual feature V*, the persona token P*, and the projection of V*[0]."""
        start = self.param("class_token", nn.initializers.normal(0.02), (1, 1, motion.shape[-1]))
        # Starting from the clip's mean spares attention the learning of it.
        first = start + motion.mean(1, keepdims=True)
        visual = Block(name="block")(jnp.concatenate([first, motion], axis=1))
        persona_token = Mlp(self.token_width, name="to_persona_token")(visual[:, 0])
        return visual, persona_token, Mlp(PROJECTION_WIDTH, name="projection_head")(visual[:, 0])


class Recogniser(nn.Module):
    """The two-block transformer of the paper's section D. Here it reads P* and V*."""

    personas: int

    @nn.compact
    def __call__(self, visual: Tokens, persona_token: Token) -> Logits:
        """Each token has a vote."""
        tokens = jnp.concatenate([persona_token[:, None], visual[:, 1:]], axis=1)
        tokens = Block(name="second")(Block(name="first")(tokens))
        return nn.Dense(self.personas, name="out")(tokens)


class Network(nn.Module):
    personas: int

    @nn.compact
    def __call__(self, frames: Crops, times_s: Times) -> tuple[Logits, Projections]:
        """Logits, and projections for the cohesion loss."""
        motion = MotionEncoder(name="encoder")(frames, times_s)
        visual, persona_token, projection = PersonaExtractor(name="extractor")(motion)
        return Recogniser(self.personas, name="recogniser")(visual, persona_token), projection


def directions(vectors: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    return vectors / optax.safe_norm(vectors, 1e-6, axis=-1, keepdims=True)


def cohesion_loss(projections: Float[Array, "2*pair 128"]) -> Float[Array, ""]:
    """Equation 3, averaged over all clips. Row i and row i + N are of one persona."""
    count, units = len(projections), directions(projections)
    similarity = jnp.matmul(units, units.T, precision=jax.lax.Precision.HIGHEST)
    logits = jnp.where(jnp.eye(count, dtype=bool), -jnp.inf, similarity / TEMPERATURE)
    partners = jnp.roll(jnp.arange(count), count // 2)
    return optax.softmax_cross_entropy_with_integer_labels(logits, partners).mean()
