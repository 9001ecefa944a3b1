"""all-MiniLM-L6-v2: a BERT whose mean token, at unit length, stands for the sentence."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from mpxjax.generator.denoiser import PostNormBlock, Sentences, TokenMask
from mpxjax.generator.torch_layers import dense_layer, layer_norm
from mpxjax.persona.network import Tokens, directions

REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
MOST_TOKENS = READ_TOKENS = 128

_BLOCKS, _HEADS, _FEED_FORWARD, _EPSILON = 6, 12, 1536, 1e-12


def convert(tensors: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, Any]]:
    """The words' embeddings and the weights of `encode`, from the published tensors."""
    dense, norm = partial(dense_layer, tensors), partial(layer_norm, tensors)

    def block(name: str) -> dict[str, Any]:
        inputs = {key: dense(f"{name}.attention.self.{key}") for key in ("query", "key", "value")}
        return {
            "attention": inputs | {"out": dense(f"{name}.attention.output.dense")},
            "attention_norm": norm(f"{name}.attention.output.LayerNorm"),
            "hidden": dense(f"{name}.intermediate.dense"),
            "out": dense(f"{name}.output.dense"),
            "mlp_norm": norm(f"{name}.output.LayerNorm"),
        }

    first_sentence = tensors["embeddings.token_type_embeddings.weight"][0]
    return tensors["embeddings.word_embeddings.weight"], {
        "places": tensors["embeddings.position_embeddings.weight"] + first_sentence,
        "norm": norm("embeddings.LayerNorm"),
        "blocks": [block(f"encoder.layer.{index}") for index in range(_BLOCKS)],
    }


def encode(weights: Mapping[str, Any], words: Tokens, mask: TokenMask) -> Sentences:
    tokens: Any = words + weights["places"][None, : words.shape[1]]
    tokens = nn.LayerNorm(_EPSILON).apply({"params": weights["norm"]}, tokens)
    for block in weights["blocks"]:
        tokens = PostNormBlock(_HEADS, _FEED_FORWARD, _EPSILON).apply(
            {"params": block}, tokens, mask
        )
    return directions(jnp.mean(tokens, axis=1, where=mask[..., None]))
