"""Trains the persona extractor and both adapters on a frozen base model (section 3.3)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from mpxjax._errors import InputError
from mpxjax.generator import diffusion, matcher
from mpxjax.generator.corpus import Corpus
from mpxjax.generator.denoiser import Denoiser, FrameMask, Motions, Sentences, Visual
from mpxjax.generator.fitting import Run, Weights, fit, muon, schedule
from mpxjax.generator.model import Generator
from mpxjax.generator.personalisation import (
    extract,
    fused,
    initial_adapters,
    manner_axes,
    personalised_text,
)
from mpxjax.generator.settings import Adaptation
from mpxjax.generator.text import Prompts, load_text_encoder
from mpxjax.persona.examples import PairSampler
from mpxjax.persona.network import cohesion_loss

_PAIRS_FOR_AXES = 1000
_GATE_SPEED = 5.0
"""Under Muon. A gate is one number, which would take a short training's whole length to open."""


class _Batch(NamedTuple):
    clean: Motions
    mask: FrameMask
    examples: Float[Array, "2*clip frame 263"]
    """A crop of each target, and then of each one's positive."""
    shares: Float[Array, "clip 2"]
    """Of those two, in the persona that the target is given."""
    plain: Sentences
    prompts: Prompts
    keeps: Bool[Array, "2 clip"]
    """The text, and the visual feature."""


def with_matcher(base: Generator, corpus: Corpus, seed: int) -> Generator:
    """One that the base has already is kept, since its adapters read it."""
    if base.matcher is not None:
        return base
    sentences = load_text_encoder(base.architecture.text_encoder).embed(corpus.texts)
    text, run = np.asarray(base.whitening.apply(sentences)), Run(matcher.STEPS, matcher.BATCH, seed)
    weights = matcher.train_matcher(corpus, base.normalisation, text, run)
    return dataclasses.replace(base, matcher=weights)


def finetune(base: Generator, corpus: Corpus, adaptation: Adaptation, run: Run) -> Generator:
    """It goes on from the base's own adapters, if it has any."""
    personas = sorted({clip.persona for clip in corpus.clips})
    if adaptation.cohesion and len(personas) < 2:
        raise InputError("the cohesion loss needs two personas. Give more, or pass --cohesion=0.")
    base, size = with_matcher(base, corpus, run.seed), base.architecture
    encoder, sampler = load_text_encoder(size.text_encoder), PairSampler(corpus.clips, personas)
    plain, tokens = encoder.embed(corpus.texts), encoder.most_tokens(corpus.texts)

    def draw(random: np.random.Generator) -> Any:
        pairs = sampler.draw(run.batch, random)
        frames, mask = corpus.crops(pairs[0], size.window, random)
        texts = corpus.draw_texts(pairs[0], random)
        chance, blend = random.random((2, run.batch))
        is_blend = chance < adaptation.own_example + adaptation.fused_example
        own = np.where(chance < adaptation.own_example, 1.0, blend * is_blend)
        arrays: Any = (
            base.normalisation.apply(frames) * mask[..., None],
            mask,
            base.normalisation.apply(corpus.examples(pairs.ravel(), random)),
            np.stack([own, 1 - own], axis=1, dtype=np.float32),
            plain[texts],
            encoder.personal_prompts([corpus.texts[row] for row in texts], tokens),
            random.random((2, run.batch)) >= diffusion.DROPPED,
        )
        return _Batch(*arrays)

    def loss(weights: Weights, frozen: Any, batch: _Batch, key: Array) -> Float[Array, ""]:
        denoiser, encoder_weights, whitening, std = frozen
        matcher_weights, axes = jax.lax.stop_gradient(weights["kept"])
        adapters = weights["learnt"] | {"axes": axes}
        each, projections, _ = extract(size, matcher_weights, adapters, batch.examples)
        pairs = jax.tree.map(lambda values: jnp.stack(jnp.split(values, 2), axis=1), each)
        persona, text = fused(pairs, batch.shares), batch.plain
        if adaptation.textual:
            personal = encoder.embed_personal(encoder_weights, batch.prompts, persona.token)
            text = personalised_text(adapters, text, personal, scale=1.0)
        keeps_text, keeps_visual = batch.keeps.astype(jnp.float32)
        text = whitening.apply(text) * keeps_text[:, None]
        visual = Visual(persona.visual, keeps_visual) if adaptation.visual else None

        def denoise(noisy: Motions, steps: Array) -> Any:
            weights = {"params": denoiser | adapters["denoiser"]}
            seen = batch.mask if size.masks else jnp.ones_like(batch.mask)
            return Denoiser(size).apply(weights, noisy, seen, steps, text, visual)

        denoising = diffusion.loss(
            denoise, batch.clean, batch.mask, std, key, adaptation.noisier, adaptation.posture
        )
        return denoising + adaptation.cohesion * cohesion_loss(projections)

    learnt = _shut(base.adapters or _new_adapters(base, corpus, sampler, run.seed), adaptation)
    # Made anew on another machine these two would differ, so they go into the saved state.
    start = {"kept": (base.matcher, learnt.pop("axes")), "learnt": learnt}
    optimisers = {"kept": optax.set_to_zero(), "learnt": _optimiser(adaptation, run.steps)}
    optimiser = optax.partition(optimisers, {name: name for name in optimisers})
    frozen = base.denoiser, encoder.weights, base.whitening, base.normalisation.std
    end = fit(loss, start, frozen, draw, optimiser, run, (corpus.digest, adaptation, base.digest()))
    matcher_weights, axes = end["kept"]
    # The new captions may ask for what no known action is.
    actions, adapters = base.actions._replace(snaps=False), end["learnt"] | {"axes": axes}
    return dataclasses.replace(base, actions=actions, matcher=matcher_weights, adapters=adapters)


def _shut(adapters: Weights, adaptation: Adaptation) -> Weights:
    """A path that is not trained would be left behind by the extractor, so its gates close."""

    def gated(layer: Weights, is_open: bool) -> Weights:
        return layer | {"gate": layer["gate"] * float(is_open)}

    blocks = {name: gated(each, adaptation.visual) for name, each in adapters["denoiser"].items()}
    return gated(adapters, adaptation.textual) | {"denoiser": blocks}


def _new_adapters(base: Generator, corpus: Corpus, sampler: PairSampler, seed: int) -> Weights:
    random = np.random.default_rng(seed)
    examples = corpus.examples(sampler.draw(_PAIRS_FOR_AXES, random).ravel(), random)
    axes = manner_axes(jnp.float32(base.normalisation.apply(examples)))
    return initial_adapters(base.architecture, jax.random.key(seed)) | {"axes": axes}


def _optimiser(adaptation: Adaptation, steps: int) -> optax.GradientTransformation:
    if not adaptation.muon:
        return optax.adamw(schedule(adaptation.rate, steps), weight_decay=0.01)
    gates = optax.masked(
        optax.scale(_GATE_SPEED), lambda weights: jax.tree.map(lambda w: w.ndim == 0, weights)
    )
    return optax.chain(muon(adaptation.rate, steps), gates)
