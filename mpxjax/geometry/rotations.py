"""Unit quaternions and rigid transforms, with finite gradients at the identity."""

from typing import Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from mpxjax.geometry.arrays import Values, materialise
from mpxjax.geometry.vectors import Components, Vec3

# Below this squared angle, two terms of a series are exact in float64.
_SMALL_SQUARE = 1e-8


class Quat(Components):
    """An array of unit quaternions."""

    w: Array
    v: Vec3

    @classmethod
    def exp(cls, rotation_vector: Vec3) -> Self:
        """The rotation about a vector by its length in radians."""
        square = rotation_vector.squared_norm()
        small = square < _SMALL_SQUARE
        angle = jnp.sqrt(jnp.where(small, 1.0, square))
        cosine, sine = materialise((jnp.cos(angle / 2), jnp.sin(angle / 2)))
        scale = materialise(jnp.where(small, 1 / 2 - square / 48, sine / angle))
        return cls(jnp.where(small, 1 - square / 8, cosine), rotation_vector * scale)

    def log(self) -> Vec3:
        """The rotation vector, no longer than π, whichever sign the quaternion has."""
        square = self.v.squared_norm()
        small = square < _SMALL_SQUARE
        sine = jnp.sqrt(jnp.where(small, 1.0, square))
        # The half-angle identity needs only arctan, which is cheaper than arctan2.
        angle = 4 * materialise(jnp.arctan(sine / (1 + jnp.abs(self.w))))
        scale = jnp.where(small, 2 + square / 3, angle / sine)
        return self.v * materialise(jnp.where(self.w < 0, -scale, scale))

    @classmethod
    def from_array(cls, wxyz: Float[Values, "*shape 4"]) -> Self:
        """From scalar-first quaternions of any length but zero."""
        unit = wxyz / jnp.linalg.norm(wxyz, axis=-1, keepdims=True)
        return cls(unit[..., 0], Vec3.from_array(unit[..., 1:]))

    def to_array(self) -> Float[Array, "*shape 4"]:
        return jnp.concatenate([self.w[..., None], self.v.to_array()], axis=-1)

    @classmethod
    def from_matrix(cls, matrix: Float[Values, "*shape 3 3"]) -> Self:
        """From rotation matrices that act on column vectors."""
        xx, xy, xz, yx, yy, yz, zx, zy, zz = (matrix[..., i, j] for i in range(3) for j in range(3))
        # Each row is the quaternion times one of its components. The largest is the most precise.
        rows = jnp.stack(
            [
                jnp.stack([1 + xx + yy + zz, zy - yz, xz - zx, yx - xy], -1),
                jnp.stack([zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx], -1),
                jnp.stack([xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy], -1),
                jnp.stack([yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz], -1),
            ],
            -2,
        )
        largest = jnp.argmax(jnp.diagonal(rows, axis1=-2, axis2=-1), -1)
        return cls.from_array(jnp.take_along_axis(rows, largest[..., None, None], -2)[..., 0, :])

    def __mul__(self, other: Self) -> "Quat":
        return Quat(
            self.w * other.w - self.v.dot(other.v),
            other.v * self.w + self.v * other.w + self.v.cross(other.v),
        )

    def inverse(self) -> "Quat":
        return Quat(self.w, self.v * -1.0)

    def rotate(self, vector: Vec3) -> Vec3:
        swing = self.v.cross(vector) * 2.0
        return vector + swing * self.w + self.v.cross(swing)

    def mean(self, weights: Float[Array, "frame"]) -> Self:
        """The chordal mean over the last axis, which is kept with length one.

        This is the leading eigenvector of Σ q qᵀ, so it ignores each quaternion's sign. Repeated
        squaring finds it, and unlike `eigh` has finite gradients for a joint that never moves.
        """
        q = self.to_array()
        weighted = q * jnp.broadcast_to(weights, self.w.shape)[..., None]
        moment = jnp.sum(weighted[..., :, None] * q[..., None, :], axis=-3)
        for _ in range(10):
            moment /= jnp.trace(moment, axis1=-2, axis2=-1)[..., None, None]
            moment = materialise(jnp.sum(moment[..., :, :, None] * moment[..., None, :, :], -2))
        largest = jnp.argmax(jnp.diagonal(moment, axis1=-2, axis2=-1), -1)
        return self.from_array(jnp.take_along_axis(moment, largest[..., None, None], -2))


class Rigid(Components):
    """An array of rigid transforms, from a local frame to its parent's."""

    rotation: Quat
    origin: Vec3

    def apply(self, points: Vec3) -> Vec3:
        return self.rotation.rotate(points) + self.origin

    def seen_from(self, other: Self) -> "Rigid":
        """The transform from this local frame to `other`'s."""
        back = other.rotation.inverse()
        return Rigid(back * self.rotation, back.rotate(self.origin - other.origin))
