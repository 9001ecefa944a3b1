"""The time axis of a problem: means and differences over real frames, and work in tiles."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.geometry.arrays import Tree, materialise
from mpxjax.geometry.vectors import Vec3

REFERENCE_FPS = 30.0
"""The rate at which the specification's "per frame" is meant."""
REFERENCE_KNOT_FRAMES = 3
TILE_FRAMES = 48


class Timeline(struct.PyTreeNode):
    """Which frames count, and how frames relate to the reference rate of 30 Hz."""

    mask: Float[Array, "frame"]
    """One for a real frame; zero for a leading T-pose and for padding."""
    rate: Float[Array, ""]
    """The frame rate over 30 Hz."""
    knot_frames: int = struct.field(pytree_node=False)
    """Frames between the knots of a correction: 0.1 s, to the nearest frame."""

    @property
    def frames(self) -> int:
        return self.mask.shape[-1]

    @property
    def lag(self) -> int:
        """Frames across which differences are taken: 1/30 s, to the nearest frame.

        Scaling up the differences of neighbouring frames would scale up capture noise as well, by
        16 at 120 Hz.
        """
        return max(1, round(self.knot_frames / REFERENCE_KNOT_FRAMES))

    def mean(self, values: Float[Array, "*item frame"], order: int = 0) -> Float[Array, ""]:
        """The sum over items, averaged over real frames, of differences of the given order."""
        weights = self.throughout(self.mask, order)
        weights = materialise(weights / jnp.maximum(weights.sum(), 1.0))
        return jnp.sum(values * jnp.broadcast_to(weights, values.shape))

    def throughout(self, flags: Float[Array, "*item frame"], order: int) -> Array:
        """One where a flag is set in every frame that a difference of this order reads."""
        return jnp.min(jnp.stack(self._stencil(flags, order)), axis=0)

    def nearest_real(self, frames: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        first = jnp.argmax(self.mask)
        return jnp.clip(frames, first, first + jnp.count_nonzero(self.mask) - 1)

    def shifted(self, step: int | Int[Array, ""]) -> Int[Array, "frame"]:
        """For each frame, the one `step` later, as far as the real frames go."""
        return self.nearest_real(jnp.arange(self.frames) + step)

    def velocity(self, path: Vec3) -> Vec3:
        """First differences, per frame at 30 Hz."""
        before, after = self._stencil(path, 1)
        return materialise((after - before) * (self.rate / self.lag))

    def acceleration(self, path: Vec3) -> Vec3:
        """Second differences, per frame² at 30 Hz."""
        before, now, after = self._stencil(path, 2)
        return materialise(((after - now) - (now - before)) * (self.rate / self.lag) ** 2)

    def _stencil(self, series: Any, order: int) -> list[Any]:
        length = max(self.frames - order * self.lag, 0)
        return [series[..., i * self.lag : i * self.lag + length] for i in range(order + 1)]


def knot_frames(fps: float) -> int:
    return max(1, int(fps * REFERENCE_KNOT_FRAMES / REFERENCE_FPS + 0.5))


def to_tiles(tree: Tree) -> Tree:
    """Cuts the last axis into tiles, (..., frame) to (tile, ..., frame), repeating the end."""

    def cut(leaf: Array) -> Array:
        *items, frames = leaf.shape
        padded = jnp.pad(leaf, [(0, 0)] * len(items) + [(0, -frames % TILE_FRAMES)], mode="edge")
        return jnp.moveaxis(padded.reshape(*items, -1, TILE_FRAMES), -2, 0)

    return jax.tree.map(cut, tree)


def map_tiles(function: Callable[[Any], Tree], tree: Any) -> Tree:
    """Applies a function of frames to one tile at a time, which bounds memory and suits caches."""
    frames = jax.tree.leaves(tree)[0].shape[-1]

    def join(leaf: Array) -> Array:
        return jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1)[..., :frames]

    return jax.tree.map(join, jax.lax.map(jax.checkpoint(function), to_tiles(tree)))
