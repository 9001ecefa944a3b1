"""A generator's weights, and what it takes to start or to check them."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mpxjax.generator.corpus import Normalisation
from mpxjax.generator.denoiser import Denoiser, Sentences
from mpxjax.generator.fitting import Weights
from mpxjax.generator.settings import Architecture
from mpxjax.motion import humanml3d
from mpxjax.persona.network import directions

_SOFTNESS = 0.06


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
    keys: Float[np.ndarray, "key text_width"]
    """Ways to ask for them, as directions from the mean sentence."""
    owners: Int[np.ndarray, "key"]
    """The action of each."""
    snaps: bool = False
    """Whether a prompt is replaced with its nearest action's sentence. A model that learnt from few
    words is lost between them."""

    @classmethod
    def of(cls, names: Sequence[str], sentences: np.ndarray, mean: np.ndarray) -> "Actions":
        return cls(
            names,
            sentences,
            np.asarray(directions(jnp.asarray(sentences - mean))),
            np.arange(len(names)),
        )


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
        """A soft maximum of the cosines between each sentence and each action's keys."""
        offsets = sentences - np.asarray(self.whitening.mean)
        cosines = np.asarray(directions(jnp.asarray(offsets))) @ self.actions.keys.T
        sums = np.zeros((len(self.actions.names), len(sentences)))
        np.add.at(sums, self.actions.owners, np.exp(cosines.T / _SOFTNESS))
        return _SOFTNESS * np.log(sums.T)

    def understood(self, sentences: np.ndarray) -> Float[np.ndarray, "text text_width"]:
        if not self.actions.snaps:
            return sentences
        return self.actions.sentences[self.likeness(sentences).argmax(1)]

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
