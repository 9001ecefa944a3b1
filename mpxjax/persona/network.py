"""Motion encoder, persona extractor and recogniser, and the cohesion loss."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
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
_PERIODS_S = np.geomspace(0.5, 60, WIDTH // 2, dtype=np.float32)


class Block(nnx.Module):
    """A pre-norm transformer block. It starts as the identity, which suits a few hundred clips."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        zeros = nnx.initializers.zeros
        self.attention_norm = nnx.LayerNorm(WIDTH, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(
            _HEADS, WIDTH, decode=False, out_kernel_init=zeros, keep_rngs=False, rngs=rngs
        )
        self.mlp_norm = nnx.LayerNorm(WIDTH, rngs=rngs)
        self.hidden = nnx.Linear(WIDTH, WIDTH, rngs=rngs)
        self.out = nnx.Linear(WIDTH, WIDTH, kernel_init=zeros, rngs=rngs)

    def __call__(self, tokens: Tokens) -> Tokens:
        tokens = tokens + self.attention(self.attention_norm(tokens))
        return tokens + self.out(nnx.gelu(self.hidden(self.mlp_norm(tokens))))


class Mlp(nnx.Module):
    def __init__(self, outputs: int, rngs: nnx.Rngs) -> None:
        self.hidden = nnx.Linear(WIDTH, outputs, rngs=rngs)
        self.out = nnx.Linear(outputs, outputs, rngs=rngs)

    def __call__(self, values: Token) -> Float[Array, "clip output"]:
        return self.out(nnx.gelu(self.hidden(values)))


class MotionEncoder(nnx.Module):
    def __init__(self, features: int, rngs: nnx.Rngs) -> None:
        small = nnx.initializers.normal(0.01)
        self.embedding = nnx.Linear(features, WIDTH, kernel_init=small, rngs=rngs)
        self.block = Block(rngs)

    def __call__(self, frames: Crops, times_s: Times) -> Tokens:
        phases = 2 * np.pi * times_s[..., None] / _PERIODS_S[None, None]
        places = jnp.concatenate([jnp.sin(phases), jnp.cos(phases)], axis=-1)
        return self.block(self.embedding(frames) + 0.1 * places)


class PersonaExtractor(nnx.Module):
    """Equations 1 and 2 of the paper, and the head `h` of its equation 3."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.class_token = nnx.Param(0.02 * rngs.normal((1, 1, WIDTH)))
        self.block = Block(rngs)
        self.to_persona_token = Mlp(WIDTH, rngs)
        self.projection_head = Mlp(PROJECTION_WIDTH, rngs)

    def __call__(self, motion: Tokens) -> tuple[Tokens, Token, Projections]:
        """The visual feature V*, the persona token P*, and the projection of V*[0]."""
        # Starting from the clip's mean spares attention the learning of it.
        first = self.class_token[...] + motion.mean(1, keepdims=True)
        visual = self.block(jnp.concatenate([first, motion], axis=1))
        return visual, self.to_persona_token(visual[:, 0]), self.projection_head(visual[:, 0])


class Recogniser(nnx.Module):
    """The two-block transformer of the paper's section D. Here it reads P* and V*."""

    def __init__(self, personas: int, rngs: nnx.Rngs) -> None:
        self.first, self.second = Block(rngs), Block(rngs)
        self.out = nnx.Linear(WIDTH, personas, rngs=rngs)

    def __call__(self, visual: Tokens, persona_token: Token) -> Logits:
        """Each token has a vote."""
        tokens = jnp.concatenate([persona_token[:, None], visual[:, 1:]], axis=1)
        return self.out(self.second(self.first(tokens)))


class Network(nnx.Module):
    def __init__(self, features: int, personas: int, rngs: nnx.Rngs) -> None:
        self.encoder = MotionEncoder(features, rngs)
        self.extractor = PersonaExtractor(rngs)
        self.recogniser = Recogniser(personas, rngs)

    def __call__(self, frames: Crops, times_s: Times) -> tuple[Logits, Projections]:
        """Logits, and projections for the cohesion loss."""
        visual, persona_token, projection = self.extractor(self.encoder(frames, times_s))
        return self.recogniser(visual, persona_token), projection


def cohesion_loss(projections: Float[Array, "2*pair 128"]) -> Float[Array, ""]:
    """Equation 3, averaged over all clips. Row i and row i + N are of one persona."""
    count = len(projections)
    directions = projections / optax.safe_norm(projections, 1e-6, axis=1, keepdims=True)
    similarity = jnp.matmul(directions, directions.T, precision=jax.lax.Precision.HIGHEST)
    logits = jnp.where(jnp.eye(count, dtype=bool), -jnp.inf, similarity / TEMPERATURE)
    partners = jnp.roll(jnp.arange(count), count // 2)
    return optax.softmax_cross_entropy_with_integer_labels(logits, partners).mean()
