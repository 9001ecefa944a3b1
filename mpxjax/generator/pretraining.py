"""Trains the base model from nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mpxjax.generator import diffusion
from mpxjax.generator.corpus import Corpus
from mpxjax.generator.denoiser import Denoiser
from mpxjax.generator.fitting import Run, Weights, fit, muon
from mpxjax.generator.model import Actions, Generator, Whitening, initial_denoiser
from mpxjax.generator.settings import BASE_RATE, Architecture
from mpxjax.generator.text import load_text_encoder

_SHRINKAGE = 0.3
"""Of the whitening, as a share of the mean variance of all captions."""
_TEXT_NOISE = 1.0
"""At most, in whitened units. It stands for the wordings that no caption has."""


def pretrain(
    corpus: Corpus, architecture: Architecture, run: Run, rate: float = BASE_RATE
) -> Generator:
    sentences = load_text_encoder(architecture.text_encoder).embed(corpus.texts)
    groups = [sentences[rows] for rows in corpus.texts_by_content()]
    normalisation, whitening = corpus.normalisation(), _whitening(groups)
    whitened = np.asarray(whitening.apply(sentences))

    def draw(random: np.random.Generator) -> tuple[np.ndarray, ...]:
        clips = corpus.draw(run.batch, random)
        frames, mask = corpus.crops(clips, architecture.window, random)
        text = whitened[corpus.draw_texts(clips, random)]
        noise = random.uniform(0, _TEXT_NOISE, (run.batch, 1)) * random.standard_normal(text.shape)
        is_kept = random.random((run.batch, 1)) >= diffusion.DROPPED
        return normalisation.apply(frames), mask, ((text + noise) * is_kept).astype(np.float32)

    def loss(weights: Weights, std: Array, batch: Any, key: Array) -> Float[Array, ""]:
        clean, mask, text = batch

        def denoise(noisy: Array, steps: Array) -> Any:
            return Denoiser(architecture).apply({"params": weights}, noisy, mask, steps, text)

        return diffusion.loss(denoise, clean, mask, std, key)

    start = initial_denoiser(architecture, jax.random.key(run.seed))
    identity = corpus.digest, architecture, rate
    weights = fit(loss, start, normalisation.std, draw, muon(rate, run.steps), run, identity)
    means = np.array([group.mean(0) for group in groups])
    actions = Actions.of(corpus.contents, means, np.asarray(whitening.mean))
    return Generator(architecture, normalisation, whitening, weights, actions)


def _whitening(groups: list[Float[np.ndarray, "text width"]]) -> Whitening:
    """Divides by how the wordings of one content differ, so that left and right stand apart."""
    every = np.concatenate(groups).astype(float)
    mean = np.mean([group.mean(0) for group in groups], axis=0)
    offsets = np.concatenate([group - group.mean(0) for group in groups]).astype(float)
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    floor = _SHRINKAGE * max(every.var(0).mean(), 0.1 * np.mean(every**2))
    matrix = (axes / np.sqrt(variances + floor)) @ axes.T
    return Whitening(jnp.float32(mean), jnp.float32(matrix))
