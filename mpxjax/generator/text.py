"""Prompts: where the persona token stands in them, and the frozen encoder that reads them."""

import dataclasses
import functools
import importlib
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mpxjax._errors import InputError
from mpxjax.generator.denoiser import Sentences, TokenMask
from mpxjax.generator.settings import CLIP, MINILM
from mpxjax.io.cache import cache_folder
from mpxjax.persona.network import Token, Tokens

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_log = logging.getLogger(__name__)

_MODULES = {MINILM: "minilm", CLIP: "clip_text"}
"""Each has `REVISION`, `MOST_TOKENS`, `READ_TOKENS`, `convert` and `encode`."""
_FILES = "tokenizer.json", "model.safetensors"
_PLACEHOLDER = re.compile(r"\bsks\b ?|\[P\*\] ?", re.IGNORECASE)
"""PerMo's captions mark the persona's place with the first, and the paper with the second."""
_ARTICLE = re.compile(r"^(an?|the) ", re.IGNORECASE)
_STAND_IN = "a"
"""Any word that is one token."""
_LONGEST_CHARACTERS = 2000
_BATCH, _PADDED_TO = 64, 4


class Prompts(NamedTuple):
    words: Tokens
    """Their embeddings."""
    mask: TokenMask
    is_persona: Bool[Array, "clip token"]


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder:
    module: ModuleType
    tokenizer: "Tokenizer"
    embeddings: Float[np.ndarray, "word width"]
    weights: Mapping[str, Any]

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "text width"]:
        """X_clip(T) of equation 4."""
        most = self.module.READ_TOKENS
        lengths = (len(self.tokenizer.encode(text[:_LONGEST_CHARACTERS])) for text in texts)
        if cut := sum(most < length <= self.module.MOST_TOKENS for length in lengths):
            _log.warning("This model reads %d tokens, so %d texts lose their ends.", most - 2, cut)
        batches = [texts[at : at + _BATCH] for at in range(0, len(texts), _BATCH)]
        plain = [self._prompts([(_PLACEHOLDER.sub("", t), None) for t in each]) for each in batches]
        encode = jax.jit(self.module.encode)
        return np.concatenate([encode(self.weights, each.words, each.mask) for each in plain])

    def personal_prompts(self, texts: Sequence[str], tokens: int = 0) -> Prompts:
        """Each with a place for P*, and padded to at least so many tokens."""
        return self._prompts([_with_stand_in(text) for text in texts], tokens)

    def most_tokens(self, texts: Sequence[str]) -> int:
        """Of any of them, with a place for P*."""
        return max(len(self.tokenizer.encode(_with_stand_in(text)[0])) for text in texts)

    def embed_personal(
        self, weights: Mapping[str, Any], prompts: Prompts, persona_token: Token
    ) -> Sentences:
        """X_clip(T̃, P*). The encoder's `weights` are an argument, so as not to be compiled in."""
        persona = self.word_size * persona_token[:, None]
        words = jnp.where(prompts.is_persona[..., None], persona, prompts.words)
        return self.module.encode(weights, words, prompts.mask)

    @functools.cached_property
    def word_size(self) -> float:
        return float(self.embeddings[::16].std())

    def _prompts(self, texts: Sequence[tuple[str, int | None]], tokens: int = 0) -> Prompts:
        """Each text comes with the character at which the persona stands."""
        encodings = [self.tokenizer.encode(text[:_LONGEST_CHARACTERS]) for text, _ in texts]
        for (text, _), encoding in zip(texts, encodings, strict=True):
            if len(encoding) > self.module.MOST_TOKENS or len(text) > _LONGEST_CHARACTERS:
                raise InputError(
                    f"the text {text[:40]!r}... is over the limit of "
                    f"{self.module.MOST_TOKENS} tokens. Shorten it."
                )
        longest = max(map(len, encodings))
        tokens = min(max(tokens, longest + -longest % _PADDED_TO), self.module.MOST_TOKENS)
        ids = np.zeros((len(texts), tokens), int)
        mask, is_persona = np.zeros((2, *ids.shape), bool)
        for row, ((_, place), encoding) in enumerate(zip(texts, encodings, strict=True)):
            ids[row, : len(encoding)], mask[row, : len(encoding)] = encoding.ids, True
            if place is not None:
                is_persona[row, encoding.char_to_token(place)] = True
        return Prompts(*jax.device_put((self.embeddings[ids], mask, is_persona)))


def _with_stand_in(text: str) -> tuple[str, int]:
    """Where the text marks it, or else in place of the subject's article, or else in front."""
    found = _PLACEHOLDER.search(text) or _ARTICLE.match(text)
    before, after = (text[: found.start()], text[found.end() :]) if found else ("", text)
    before = f"{before.rstrip()} ".lstrip()
    return f"{before}{_STAND_IN} {_PLACEHOLDER.sub('', after)}", len(before)


@functools.cache
def load_text_encoder(name: str) -> TextEncoder:
    """From mpxjax's cache, into which it is downloaded the first time."""
    try:
        import huggingface_hub  # noqa: F401
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer
    except ImportError as error:
        raise InputError(
            f"generating needs {error.name}. "
            'In the folder of mpxjax, run: pip install ".[generate]"'
        ) from None
    module = importlib.import_module(f"mpxjax.generator.{_MODULES[name]}")
    folder = cache_folder() / "text" / name.rpartition("/")[2]
    vocabulary, tensors = (_fetched(name, module.REVISION, folder, file) for file in _FILES)
    try:
        embeddings, weights = module.convert(load_file(tensors))
        tokenizer = Tokenizer.from_file(os.fspath(vocabulary))
    except Exception as error:  # tokenizers raises nothing narrower.
        raise InputError(
            f"{folder} is damaged, or not {name} ({error}). Delete it, and it is fetched again."
        ) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return TextEncoder(module, tokenizer, embeddings, jax.device_put(weights))


def _fetched(name: str, revision: str, folder: Path, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    if (folder / file).is_file():
        return folder / file
    _log.info("Fetching %s of the text encoder %s. This happens once.", file, name)
    try:
        return Path(hf_hub_download(name, file, revision=revision, local_dir=folder))
    except Exception as error:  # The HTTP client's errors come through too.
        raise InputError(
            f"the text encoder could not be fetched ({type(error).__name__}). Download "
            f"{' and '.join(_FILES)} from https://huggingface.co/{name}/tree/{revision}, "
            f"and put them in {folder}."
        ) from None
