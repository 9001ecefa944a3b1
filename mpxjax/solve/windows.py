"""Cuts a problem into overlapping windows of time, and joins their solutions.

Windows of one size share one compiled descent, whatever the clip's length. Each stops when it has
settled, fits a core's cache, and bounds the memory that a long clip takes.
"""

import dataclasses
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from mpxjax.energy.frames import REFERENCE_KNOT_FRAMES, Timeline
from mpxjax.energy.problem import Problem
from mpxjax.geometry.arrays import ramp
from mpxjax.solve.knots import Knots
from mpxjax.solve.padding import whole_tiles

Tree = TypeVar("Tree")

_SHORT_SPANS, _SHORT_OVERLAP = 32, 4
_LONG_SPANS, _LONG_OVERLAP = 1024, 32


@dataclasses.dataclass(frozen=True)
class Windows:
    """A span is the time between two knots. Windows start on knots, so their splines line up."""

    frames: int
    """How many a window reads."""
    stride: int
    """It reads one frame in so many."""
    knot_frames: int
    """Of the clip."""
    overlap_spans: int

    def starts(self, real_frames: int) -> range:
        """The first span of each window."""
        spans = -(-self.frames * self.stride // self.knot_frames)
        needed = -(-real_frames // self.knot_frames) - self.overlap_spans
        return range(0, max(needed, 1), max(spans - self.overlap_spans, 1))

    def cut(self, problem: Problem, start: Int[Array, ""]) -> Problem:
        timeline = problem.source.timeline
        frames = start * self.knot_frames + self.stride * jnp.arange(self.frames)

        # No other axis is as long as a padded clip's.
        def part(leaf: Array) -> Array:
            in_time = leaf.shape[-1:] == (timeline.frames,)
            return jnp.take(leaf, frames, axis=-1, mode="clip") if in_time else leaf

        window = jax.tree.map(part, problem)
        mask = jnp.where(frames < timeline.frames, window.frame_mask, 0.0)
        own = Timeline(mask, timeline.rate / self.stride, self.knot_frames // self.stride)
        return window.replace(source=window.source.replace(timeline=own))

    def join(self, whole: Knots, window: Knots, start: Int[Array, ""]) -> Knots:
        """Fades from what the earlier windows found to this one's. Call it in order of time."""
        # Control point k peaks at knot k − 1. Those at a window's very edge are barely constrained.
        controls = jnp.arange(window.root_m.x.shape[-1])
        share = ramp(controls.astype(window.root_m.x.dtype), 1.5, self.overlap_spans + 0.5)
        share = jnp.where(start > 0, share, 1.0)

        def fade(old: Array, new: Array) -> Array:
            there = old.at[..., start + controls]
            before = there.get(mode="clip")
            return there.set(
                before + jnp.broadcast_to(share, new.shape) * (new - before), mode="drop"
            )

        return jax.tree.map(fade, whole, window)


def choose_windows(real_frames: int, knot_frames: int, is_local: bool) -> Windows:
    """Short windows at about 30 Hz for local terms. Others get the whole clip, up to 100 s.

    Three frames a span pin a spline down, so more would only repeat them.
    """
    if not is_local:
        frames = min(whole_tiles(real_frames), _LONG_SPANS * knot_frames)
        return Windows(frames, 1, knot_frames, _LONG_OVERLAP if frames < real_frames else 0)
    strides = range(1, knot_frames // REFERENCE_KNOT_FRAMES + 1)
    stride = max((each for each in strides if knot_frames % each == 0), default=1)
    return Windows(_SHORT_SPANS * knot_frames // stride, stride, knot_frames, _SHORT_OVERLAP)
