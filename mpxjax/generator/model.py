"""A generator's weights, and what it takes to start or to check them."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mpxjax.generator.corpus import Normalisation
from mpxjax.generator.denoiser import Denoiser, Sentences
from mpxjax.generator.fitting import Weights
from mpxjax.generator.settings import Architecture
from mpxjax.motion import humanml3d
from mpxjax.persona.network import directions


class Whitening(NamedTuple):
    """A fixed map from the text encoder's sentences to the denoiser's condition."""

    mean: Float[Array, "text_width"]
    matrix: Float[Array, "text_width text_width"]

    def apply(self, sentences: Sentences | np.ndarray) -> Sentences:
        return jnp.matmul(sentences - self.mean[None], self.matrix, precision="highest")


class Actions(NamedTuple):
    """What the base model was trained on. An imported one names nothing."""

    names: Sequence[str]
    sentences: Float[np.ndarray, "action text_width"]
    """The mean of each one's captions."""


@dataclasses.dataclass(frozen=True, eq=False)
class Generator:
    architecture: Architecture
    normalisation: Normalisation
    whitening: Whitening
    denoiser: Weights
    actions: Actions
    matcher: Weights | None = None
    """The motion-text encoder. It and the adapters come with fine-tuning."""
    adapters: Weights | None = None
    guidance: str = "small"
    """The preset that suits these weights."""

    def likeness(self, sentences: np.ndarray) -> Float[np.ndarray, "text action"]:
        """The cosine between each sentence and each action, as the denoiser sees them."""
        asked, known = (self.whitening.apply(each) for each in (sentences, self.actions.sentences))
        return np.asarray(directions(asked) @ directions(known).T)

    def digest(self) -> str:
        """Of the weights that fine-tuning starts from."""
        leaves = jax.tree.leaves((self.denoiser, self.adapters))
        return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in leaves)).hexdigest()


def initial_denoiser(architecture: Architecture, key: Array) -> Weights:
    return jax.jit(Denoiser(architecture).init)(key, *denoiser_inputs(architecture))["params"]


def denoiser_inputs(architecture: Architecture) -> tuple[Array, ...]:
    """The least that the denoiser takes, for making its weights."""
    frames = architecture.frames_a_token
    noisy, mask = jnp.zeros((1, frames, humanml3d.WIDTH), "float32"), jnp.ones((1, frames), bool)
    return noisy, mask, jnp.zeros(1, int), jnp.zeros((1, architecture.text_width), "float32")
