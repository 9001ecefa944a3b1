"""Tiles: the unit of work, a fixed number of frames of one pair.

All costly work is a *stage*, a pure function of a body and one tile. What lies between stages is
light, and runs in NumPy or JAX. So one text serves a caller's `jit`, where a `Tiler` scans over the
tiles, and the runtime, whose `Tiler` sends them to programs that are compiled once for all clips.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int

from mpxjax._pytree import Node
from mpxjax.body.geometry import BodyGeometry
from mpxjax.geometry.arrays import Tree, Values, namespace

TILE_FRAMES = 64

Stage = Callable[..., Any]
"""`stage(geometry, *tile)`. It must be a function at the top of a module."""


class Constant(Node):
    """Marks arrays that have no axis of frames. Any other array but a scalar has frames last."""

    value: Any


class Tiler:
    """Runs stages inside a JAX program."""

    def map(self, stage: Stage, geometry: BodyGeometry, *tiles: Any) -> Any:
        """The stage on each tile. Arguments and results have tiles on their first axis."""
        # Without the checkpoint, a gradient would store every look-up of every tile.
        on_tile = jax.checkpoint(lambda tile: stage(geometry, *tile))
        return jax.lax.map(on_tile, tiles)

    def repeat(
        self, step: Callable[[Tree], Tree], state: Tree, until: Callable[[Tree], Bool[Values, ""]]
    ) -> Tree:
        return jax.lax.while_loop(lambda state: ~until(state), step, state)

    def map_frames(self, stage: Stage, geometry: BodyGeometry, *arrays: Any) -> Any:
        """A stage that treats each frame alone, on any number of frames."""
        frames = jax.tree.leaves(arrays)[0].shape[-1]
        count = -(-frames // TILE_FRAMES)

        def split(leaf: Values) -> Values:
            xp, spare = namespace(leaf), (*leaf.shape[:-1], count * TILE_FRAMES - frames)
            padded = xp.concat([leaf, xp.broadcast_to(leaf[..., -1:], spare)], axis=-1)
            return padded.reshape(*leaf.shape[:-1], count, TILE_FRAMES)

        def join(leaf: Values) -> Values:
            return (
                namespace(leaf).moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1)[..., :frames]
            )

        tiles = _tiled(split, count, arrays)
        return jax.tree.map(join, self.map(stage, geometry, *tiles))


def cut(tree: Tree, frames: Int[Values, "tile frame"]) -> Tree:
    """Tiles that hold the given frames."""
    return _tiled(lambda leaf: leaf.take(frames, axis=-1, mode="clip"), len(frames), tree)


def _tiled(split: Callable[[Values], Values], count: int, tree: Tree) -> Tree:
    def repeated(leaf: Any) -> Values:
        return namespace(leaf).broadcast_to(leaf, (count, *np.shape(leaf)))

    def tiled(node: Any) -> Any:
        if isinstance(node, Constant) or not np.ndim(node):
            return jax.tree.map(repeated, node)
        return namespace(node).moveaxis(split(node), -2, 0)

    return jax.tree.map(tiled, tree, is_leaf=lambda node: isinstance(node, Constant))
