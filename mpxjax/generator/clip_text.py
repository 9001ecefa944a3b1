"""The text tower of CLIP ViT-B/32 (Radford et al. 2021), as MDM uses it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from mpxjax.generator.denoiser import Sentences, TokenMask
from mpxjax.generator.torch_layers import dense_layer, layer_norm
from mpxjax.persona.network import Tokens

REVISION = "c237dc49a33fc61debc9276459120b7eac67e7ef"
"""The hub's conversion to safetensors. The main branch has no such file."""
MOST_TOKENS = 77

READ_TOKENS = 22
"""MDM keeps a prompt's first 20 tokens, between the marks of its start and its end."""
_BLOCKS, _HEADS, _EPSILON = 12, 8, 1e-5


class _CausalBlock(nn.Module):
    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        width = tokens.shape[-1]
        normed = nn.LayerNorm(_EPSILON, name="attention_norm")(tokens)
        query, key, value = (
            nn.Dense(width, name=name)(normed).reshape(*tokens.shape[:2], _HEADS, -1)
            for name in ("query", "key", "value")
        )
        earlier = jnp.tri(tokens.shape[1], dtype=bool)[None, None]
        mixed = nn.dot_product_attention(query, key, value, mask=earlier).reshape(tokens.shape)
        tokens = tokens + nn.Dense(width, name="attention_out")(mixed)
        normed = nn.LayerNorm(_EPSILON, name="mlp_norm")(tokens)
        hidden = nn.Dense(4 * width, name="hidden")(normed)
        quick_gelu = hidden * nn.sigmoid(1.702 * hidden)
        return tokens + nn.Dense(width, name="out")(quick_gelu)


def convert(tensors: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, Any]]:
    """The words' embeddings and the weights of `encode`, from the published tensors."""
    dense, norm = partial(dense_layer, tensors), partial(layer_norm, tensors)

    def block(name: str) -> dict[str, Any]:
        inputs = {
            key: dense(f"{name}.self_attn.{key[0]}_proj") for key in ("query", "key", "value")
        }
        return inputs | {
            "attention_norm": norm(f"{name}.layer_norm1"),
            "attention_out": dense(f"{name}.self_attn.out_proj"),
            "mlp_norm": norm(f"{name}.layer_norm2"),
            "hidden": dense(f"{name}.mlp.fc1"),
            "out": dense(f"{name}.mlp.fc2"),
        }

    return tensors["text_model.embeddings.token_embedding.weight"], {
        "places": tensors["text_model.embeddings.position_embedding.weight"],
        "blocks": [block(f"text_model.encoder.layers.{index}") for index in range(_BLOCKS)],
        "norm": norm("text_model.final_layer_norm"),
        "projection": tensors["text_projection.weight"].T,
    }


def encode(weights: Mapping[str, Any], words: Tokens, mask: TokenMask) -> Sentences:
    """The projected end-of-text token, not normalised. Padding follows it, so is never seen."""
    rows, end = jnp.arange(len(words)), mask.sum(axis=1) - 1
    kept_end = jnp.minimum(end, READ_TOKENS - 1)
    tokens = jnp.asarray(words[:, :READ_TOKENS]).at[rows, kept_end].set(words[rows, end])
    hidden: Any = tokens + weights["places"][None, : tokens.shape[1]]
    for block in weights["blocks"]:
        hidden = _CausalBlock().apply({"params": block}, hidden)
    last = nn.LayerNorm(_EPSILON).apply({"params": weights["norm"]}, hidden[rows, kept_end])
    return last @ weights["projection"]
