"""Samples HumanML3D features of any length, for prompts and examples of personas."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mpxjax._errors import InputError
from mpxjax.generator import diffusion, personalisation
from mpxjax.generator.corpus import EXAMPLE_FRAMES, example_of
from mpxjax.generator.denoiser import Denoiser, Motions, Sentences, Visual
from mpxjax.generator.fitting import Weights
from mpxjax.generator.matcher import Matcher
from mpxjax.generator.model import Generator, Whitening
from mpxjax.generator.settings import GUIDANCES, Architecture, Guidance
from mpxjax.generator.text import Prompts, load_text_encoder
from mpxjax.motion import humanml3d
from mpxjax.motion.humanml3d import Features
from mpxjax.persona.network import Tokens

_CROPS_A_CLIP = 4
_CROPS_PADDED_TO = 8


def sample(
    generator: Generator,
    texts: Sequence[str],
    frames: int,
    seeds: Sequence[int],
    personas: Sequence[Sequence[Features]] | None = None,
    guidance: Guidance | None = None,
    fusion: bool = True,
) -> Float[np.ndarray, "clip frame 263"]:
    """One clip for each text, seed and persona. Without `fusion`, examples are simply averaged."""
    size, guidance = generator.architecture, guidance or GUIDANCES[generator.guidance]
    encoder, weights = load_text_encoder(size.text_encoder), generator.denoiser
    plain, visual, balances = generator.understood(encoder.embed(texts)), None, None
    if personas is None:
        text = generator.whitening.apply(plain)
    elif generator.adapters is None:
        raise InputError("this generator has no adapters for a persona. Fine-tune it first.")
    else:
        networks = generator.matcher, generator.adapters, encoder.weights, generator.whitening
        prompts, crops = encoder.personal_prompts(texts), _crops(generator, personas)
        text, visual = _conditions(size, fusion, networks, plain, prompts, *crops, guidance)
        is_one = np.array([len(examples) == 1 for examples in personas])
        balances = np.float32(
            np.where(is_one, guidance.balance_of_one, guidance.balance_of_several)
        )
        weights = weights | generator.adapters["denoiser"]
    windows = _windows(frames, size.window)
    conditions = text, visual, balances
    total, numbers = max(frames, size.window), np.array(seeds, np.uint32)
    real = frames if size.masks else total
    motions = _sample(size, total, weights, conditions, guidance, numbers, windows, real)
    return generator.normalisation.undo(np.asarray(motions)[:, :frames])


def _crops(
    generator: Generator, personas: Sequence[Sequence[Features]]
) -> tuple[Float[np.ndarray, "clip example frame 263"], Bool[np.ndarray, "clip example"]]:
    """A long clip is several examples, of which fusion can choose."""

    def crops_of(features: Features) -> list[np.ndarray]:
        count = np.clip(len(features) // EXAMPLE_FRAMES, 1, _CROPS_A_CLIP)
        return [example_of(features, (index + 0.5) / count) for index in range(count)]

    found = [[crop for clip in examples for crop in crops_of(clip)] for examples in personas]
    counts = np.array([len(each) for each in found])
    mask = np.arange(counts.max() + -counts.max() % _CROPS_PADDED_TO) < counts[:, None]
    crops = np.zeros((*mask.shape, EXAMPLE_FRAMES, humanml3d.WIDTH), np.float32)
    crops[mask] = generator.normalisation.apply(np.concatenate(found))
    return crops, mask


@functools.partial(jax.jit, static_argnums=(0, 1))
def _conditions(
    size: Architecture,
    fusion: bool,
    networks: tuple[Weights, Weights, Weights, Whitening],
    plain: Sentences,
    prompts: Prompts,
    crops: Float[Array, "clip example frame 263"],
    mask: Bool[Array, "clip example"],
    guidance: Guidance,
) -> tuple[Sentences, Tokens]:
    """T* and V*, by section 3.4."""
    matcher, adapters, encoder_weights, whitening = networks
    extract = functools.partial(personalisation.extract, size, matcher, adapters)
    personas, _, contents = jax.vmap(extract)(crops)

    def text_of(persona: personalisation.Persona) -> Sentences:
        encoder = load_text_encoder(size.text_encoder)
        personal = encoder.embed_personal(encoder_weights, prompts, persona.token)
        text = personalisation.personalised_text(adapters, plain, personal, guidance.text_scale)
        return whitening.apply(text)

    evenly = mask.astype(jnp.float32)
    persona = personalisation.fused(personas, evenly / evenly.sum(1, keepdims=True))
    if fusion:
        asked: Any = Matcher().apply({"params": matcher}, text_of(persona), method=Matcher.text)
        likeness = jnp.where(mask, jnp.einsum("cew,cw->ce", contents, asked), -jnp.inf)
        weights = personalisation.fusion_weights(likeness, guidance.nearest)
        persona = personalisation.fused(personas, weights)
    return text_of(persona), persona.visual


def _windows(frames: int, window: int) -> Int[np.ndarray, "window frame"]:
    """The frames of each, so that neighbours share at least half."""
    spare = max(frames - window, 0)
    starts = np.linspace(0, spare, math.ceil(2 * spare / window) + 1).round()
    return (starts[:, None] + np.arange(window)).astype(np.int32)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _sample(
    size: Architecture,
    total: int,
    weights: Weights,
    conditions: tuple[Sentences, Tokens | None, Float[Array, "clip"] | None],
    guidance: Guidance,
    seeds: Int[Array, "clip"],
    windows: Int[Array, "window frame"],
    frames: int,
) -> Motions:
    """The windows' predictions are cross-faded at every step, so they come to agree."""
    text, visual, balances = conditions
    clips = len(text)

    def predict(noisy: Motions, mask: Array, steps: Array, has_text: Array, scale: Array) -> Any:
        seen = None if visual is None else Visual(visual, jnp.full(clips, scale))
        mask = jnp.broadcast_to(mask, noisy.shape[:2])
        return Denoiser(size).apply({"params": weights}, noisy, mask, steps, text * has_text, seen)

    def in_window(noisy: Motions, mask: Array, steps: Array) -> Motions:
        cases = jnp.array([[1, 0, 1], [1, 1, 0]], "float32")[:, : 2 if visual is None else 3]
        each = jax.vmap(functools.partial(predict, noisy, mask, steps))
        full, without_text, *others = each(cases[0], cases[1] * guidance.visual_scale)
        if balances is None:
            return without_text + guidance.plain * (full - without_text)
        scales = guidance.text, guidance.visual, balances[:, None, None]
        return personalisation.guided(full, without_text, others[0], *scales)

    fade = np.bartlett(size.window + 2)[None, None, 1:-1, None].astype(np.float32)

    def overlaid(parts: Float[Array, "clip window frame feature"]) -> Array:
        blank = jnp.zeros((len(parts), total, parts.shape[-1]), "float32")
        return blank.at[:, windows].add(fade * parts)

    def denoise(noisy: Motions, steps: Array) -> Motions:
        parts = jax.vmap(in_window, (1, 0, None), 1)(noisy[:, windows], windows < frames, steps)
        return overlaid(parts) / overlaid(jnp.ones((1, *windows.shape, 1), "float32"))

    return diffusion.sample(denoise, jax.vmap(jax.random.key)(seeds), total)
