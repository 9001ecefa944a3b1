"""Array helpers that several layers share: fusion control, exact sums and safe numerics."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

Values = Array | np.ndarray
"""An array on the host or on a device."""

Tree = TypeVar("Tree")


def materialise(tree: Tree) -> Tree:
    """Returns its argument, and makes XLA compute it once and store it.

    XLA otherwise fuses a cheap producer into each of its consumers. Along a chain of rotations,
    where every component feeds every component of the next, that repeats work exponentially.
    On a CPU under JAX 0.10 it takes effect only in programs built by `solve.runner`.
    """
    return jax.lax.optimization_barrier(tree)


def with_slope(field: Callable[[Tree], Array], places: Tree) -> tuple[Array, Tree]:
    """The values of an elementwise field at many places, and its gradient at each."""
    values, pull_back = jax.vjp(field, places)
    (slopes,) = pull_back(jnp.ones_like(values))
    return materialise((values, slopes))


def combine_rows(
    coefficients: Float[Values, "out row"], rows: Float[Array, "row column"]
) -> Float[Array, "out column"]:
    """A matrix product at full precision: TPUs and GPUs round the factors by default."""
    coefficients = jnp.asarray(coefficients, rows.dtype)
    return jnp.matmul(coefficients, rows, precision=jax.lax.Precision.HIGHEST)


def product(subscripts: str, left: Array, right: Array) -> Array:
    """`einsum` at full precision."""
    return jnp.einsum(subscripts, left, right, precision=jax.lax.Precision.HIGHEST)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def greatest(values: Array, axis: int) -> Array:
    """`max`, with a derivative that is always finite.

    JAX's own divides by how many values equal the maximum. XLA may compute the values twice and
    round them differently, and then none does.
    """
    return values.max(axis)


@greatest.defjvp
def _greatest_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (values,), (changes,) = primals, tangents
    chosen = jax.nn.one_hot(values.argmax(axis), values.shape[axis], dtype=values.dtype, axis=axis)
    return values.max(axis), jnp.sum(chosen * changes, axis)


def safe_sqrt(square: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The square root, with a gradient of zero instead of infinity at zero."""
    vanishes = square < 1e-20
    return jnp.where(vanishes, 0.0, jnp.sqrt(jnp.where(vanishes, 1.0, square)))


def safe_arctan2(y: Float[Array, "*shape"], x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """`arctan2`, with a value and a gradient of zero at the origin."""
    vanishes = x**2 + y**2 < 1e-12
    return jnp.arctan2(jnp.where(vanishes, 0.0, y), jnp.where(vanishes, 1.0, x))


def ramp(values: Float[Array, "*shape"], zero: float, one: float) -> Float[Array, "*shape"]:
    """Zero up to the first value, one from the second on, and straight between them."""
    return jnp.clip((values - zero) / (one - zero), 0.0, 1.0)


def masked_quantile(
    values: Float[Array, "*batch frame"], mask: Bool[Array, "frame"], fraction: float
) -> Float[Array, "*batch"]:
    """A linearly interpolated quantile over the frames that `mask` selects (at least one)."""
    ordered = jnp.sort(jnp.where(jnp.broadcast_to(mask, values.shape), values, jnp.inf), axis=-1)
    rank = fraction * (jnp.sum(mask, dtype=values.dtype) - 1)
    below, above = (ordered[..., end(rank).astype(int)] for end in (jnp.floor, jnp.ceil))
    return below + (rank - jnp.floor(rank)) * (above - below)
