"""Pads clips to a few lengths, so that a mixed folder compiles a few programs."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from mpxjax.energy.frames import TILE_FRAMES
from mpxjax.motion.clip import Take

_LEAST_FRAMES = 4 * TILE_FRAMES


def padded_length(frames: int) -> int:
    """The next of 192, 384, 768, …. The costly stages pass over padding, so it may be generous."""
    return _LEAST_FRAMES * 2 ** (-(-frames // _LEAST_FRAMES) - 1).bit_length()


def whole_tiles(frames: int) -> int:
    """The next of 48, 96, 144, 192, 288, 384, 576, …: two lengths for each doubling."""
    tiles = -(-frames // TILE_FRAMES)
    step = 2 ** max((tiles - 1).bit_length() - 2, 0)
    return -(-tiles // step) * step * TILE_FRAMES


@dataclasses.dataclass(frozen=True)
class Padded:
    """A take as the solver gets it, and the way back."""

    take: Take
    places: Int[np.ndarray, "frame"]
    """Where each of the clip's frames is."""
    origin_m: Float[np.ndarray, "3"]
    """What was subtracted from the pelvis path, in float64, so that float32 loses nothing."""


def pad(take: Take) -> Padded:
    """Real frames come first, so that knots fall alike with and without a T-pose."""
    mask = np.asarray(take.mask)
    real, passive = np.flatnonzero(mask), np.flatnonzero(~mask)
    length = padded_length(len(mask))
    order = np.concatenate([real, np.full(length - len(mask), real[-1]), passive])
    places = np.empty(len(mask), int)
    places[real], places[passive] = np.arange(len(real)), np.arange(length - len(passive), length)

    origin = np.array([*take.root[real[0], :2], 0.0])
    floor = np.array([0.0, 0.0, take.support.floor])
    padded = take.at_frames(order)
    padded = padded.replace(
        root=padded.root - origin - floor,
        mask=np.arange(length) < len(real),
        support=padded.support.replace(floor=np.zeros(())),
    )
    return Padded(padded, places, origin)
