"""Vectors stored as one array a component.

With frames on the last axis, every operation is then elementwise over long contiguous rows, which
suits vector units and involves no matrix product that an accelerator could round.
"""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from mpxjax.geometry.arrays import Values, safe_sqrt


class Components(struct.PyTreeNode):
    """Arrays of one shape that are indexed and mapped together."""

    __iter__ = None  # Indexing a JAX array never raises, so iteration would not end.

    def map(self, function: Callable[..., Array], *others: Self) -> Self:
        """Applies `function` to each component, and to those of `others` beside it."""
        return jax.tree.map(function, self, *others)

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda component: component[index])


class Vec3(Components):
    """An array of 3-vectors."""

    x: Array
    y: Array
    z: Array

    @classmethod
    def from_array(cls, array: Float[Values, "*shape 3"]) -> Self:
        return cls(*jnp.unstack(jnp.asarray(array), axis=-1))

    def to_array(self) -> Float[Array, "*shape 3"]:
        return jnp.stack([self.x, self.y, self.z], axis=-1)

    def __add__(self, other: Self) -> Self:
        return self.map(jnp.add, other)

    def __sub__(self, other: Self) -> Self:
        return self.map(jnp.subtract, other)

    def __mul__(self, factor: Array | float) -> Self:
        return self.map(lambda component: component * factor)

    def dot(self, other: Self) -> Array:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: Self) -> "Vec3":
        return Vec3(
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        )

    def squared_norm(self) -> Array:
        return self.dot(self)

    def norm(self) -> Array:
        return safe_sqrt(self.squared_norm())

    def on_floor(self) -> Self:
        """The projection onto the plane z = 0."""
        return self.replace(z=jnp.zeros_like(self.z))
