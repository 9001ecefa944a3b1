"""A small motion-text encoder after TMR (Petrovich et al. 2023), for fusion and for measuring."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from mpxjax.generator.corpus import EXAMPLE_FRAMES, Corpus, Normalisation
from mpxjax.generator.denoiser import Motions, Sentences, in_patches
from mpxjax.generator.fitting import Run, Weights, fit, schedule
from mpxjax.motion import humanml3d
from mpxjax.persona.network import Mlp, MotionEncoder, Tokens, directions

Embeddings = Float[Array, "clip 128"]
"""Of unit length."""

WIDTH, FRAMES_A_TOKEN = 128, 4
STEPS, BATCH = 600, 64

_TEMPERATURE, _RATE = 0.1, 2e-3


class Matcher(nn.Module):
    def setup(self) -> None:
        self.encoder = MotionEncoder(WIDTH)
        self.motion_head, self.text_head = Mlp(WIDTH), Mlp(WIDTH)

    def __call__(self, examples: Motions, text: Sentences) -> tuple[Embeddings, Embeddings]:
        return self.motion(examples)[1], self.text(text)

    def motion(self, examples: Motions) -> tuple[Tokens, Embeddings]:
        patches = in_patches(examples, FRAMES_A_TOKEN)
        times_s = jnp.arange(patches.shape[1], dtype="float32") * FRAMES_A_TOKEN / humanml3d.FPS
        tokens = self.encoder(patches, times_s[None])
        return tokens, directions(self.motion_head(tokens.mean(1)))

    def text(self, text: Sentences) -> Embeddings:
        return directions(self.text_head(text))


def initial_matcher(text_width: int, key: Array) -> Weights:
    examples = jnp.zeros((1, EXAMPLE_FRAMES, humanml3d.WIDTH), "float32")
    return jax.jit(Matcher().init)(key, examples, jnp.zeros((1, text_width), "float32"))["params"]


def train_matcher(
    corpus: Corpus, normalisation: Normalisation, text: Float[np.ndarray, "text width"], run: Run
) -> Weights:
    """`text` has a row for each of the corpus's texts."""

    def draw(random: np.random.Generator) -> tuple[np.ndarray, ...]:
        clips = corpus.draw(run.batch, random)
        examples, contents = corpus.examples(clips, random), corpus.content_of[clips]
        is_match = contents[:, None] == contents
        return normalisation.apply(examples), text[corpus.draw_texts(clips, random)], is_match

    def loss(weights: Weights, _: None, batch: Any, key: Array) -> Float[Array, ""]:
        embeddings: Any = Matcher().apply({"params": weights}, *batch[:2])
        return contrastive_loss(embeddings[0], embeddings[1], batch[2])

    start = initial_matcher(text.shape[1], jax.random.key(run.seed))
    optimiser = optax.adamw(schedule(_RATE, run.steps), weight_decay=0.1)
    return fit(loss, start, None, draw, optimiser, run, corpus.digest)


def contrastive_loss(
    motions: Embeddings, texts: Embeddings, is_match: Bool[Array, "clip clip"]
) -> Float[Array, ""]:
    """InfoNCE both ways. As in TMR, another clip of the same content is no negative."""
    count = len(motions)
    is_left_out = is_match & ~jnp.eye(count, dtype=bool)
    logits = jnp.where(is_left_out, -jnp.inf, motions @ texts.T / _TEMPERATURE)
    both = jnp.stack([logits, logits.T])
    return jnp.mean(jax.nn.logsumexp(both, axis=-1) - jnp.diagonal(both, axis1=1, axis2=2))
