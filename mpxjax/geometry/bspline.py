"""Uniform cubic B-splines, sampled at whole frames."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_OVERHANG = 3  # A span depends on its own control point and the next three.
_SPANS_PER_TILE = 16


def control_count(frames: int, spacing: int) -> int:
    """How many control points `frames` frames need, with a knot every `spacing` frames."""
    return -(-frames // spacing) + _OVERHANG


def evaluate(
    controls: Float[Array, "*curve control"], frames: int, spacing: int
) -> Float[Array, "*curve frame"]:
    """Samples each curve at frames 0 to `frames` − 1. Control point k peaks at knot k − 1.

    Every tile of 16 spans has the same basis, so one small matrix product does them all. Its cost
    is linear in the clip's length, and frames come out innermost with no transpose or interleave.
    """
    *curves, count = controls.shape
    if count != control_count(frames, spacing):
        raise ValueError(
            f"{frames} frames need {control_count(frames, spacing)} control points, not {count}"
        )
    tiles = -(-(count - _OVERHANG) // _SPANS_PER_TILE)
    spare = (tiles + 1) * _SPANS_PER_TILE - count
    tiled = jnp.pad(controls.reshape(-1, count), ((0, 0), (0, spare)))
    tiled = tiled.reshape(-1, tiles + 1, _SPANS_PER_TILE)
    windows = jnp.concatenate([tiled[:, :-1], tiled[:, 1:, :_OVERHANG]], axis=-1)
    samples = jnp.matmul(
        windows.reshape(-1, _SPANS_PER_TILE + _OVERHANG),
        jnp.asarray(_tile_basis(spacing), controls.dtype),
        precision=jax.lax.Precision.HIGHEST,
    )
    return samples.reshape(*curves, -1)[..., :frames]


def _tile_basis(spacing: int) -> Float[np.ndarray, "control frame"]:
    knots = np.arange(_SPANS_PER_TILE + _OVERHANG)[:, None] - 1
    distance = np.abs(np.arange(_SPANS_PER_TILE * spacing) / spacing - knots)
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
