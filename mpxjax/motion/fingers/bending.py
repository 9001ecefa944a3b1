"""A solved motion's fingers: the source's or relaxed ones, bent where something is in their way."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int

from mpxjax.body.body import Body
from mpxjax.motion.clip import Clip
from mpxjax.motion.fingers.balls import A_HAND, JOINTS, hands_of
from mpxjax.motion.fingers.curls import EASES_FELT, choose_curls, held_still
from mpxjax.motion.fingers.surroundings import Curls, Fingers, Joints, Surroundings

_RATE_HZ, _EASE_S = 30.0, 0.1
_KEYS_AT_ONCE = 512
_ROUNDING_RAD = 1e-3


@dataclasses.dataclass(frozen=True)
class Ground:
    """What is beneath each hand of the new body."""

    height_cm: Float[np.ndarray, "side frame"]
    bearing: Float[np.ndarray, "side frame"]
    """How far the hand bears weight on it, from zero to one."""
    resting: Float[np.ndarray, "side frame"]
    """One while it must not slide on it."""


def bent_fingers(
    clip: Clip, source_joints: Joints, body: Body, joints: Joints, ground: Ground
) -> Float[np.ndarray, "frame 30 3"]:
    """The fingers' rotations for `body` in the pose `joints`. Both poses have a floor at zero."""
    real, step = np.flatnonzero(clip.mask), max(1, round(clip.fps / _RATE_HZ))
    given, hands = np.asarray(clip.rotations)[:, JOINTS], hands_of(body)
    is_relaxed, fingers = ~_is_posed(given[real]), given.copy()
    fingers[np.ix_(real, is_relaxed)] = hands.relaxed[is_relaxed]
    ease = max(1, round(_EASE_S * clip.fps / step))

    def curls_at(keys: Int[np.ndarray, "key"]) -> Curls:
        heights_cm, source, wanted = ground.height_cm[:, keys], None, None
        if not is_relaxed.all():
            performer = clip.body.geometry, hands_of(clip.body), source_joints.take(keys, -1)
            source, wanted = Surroundings(*performer, 0 * heights_cm, given[keys]), fingers[keys]
        about = Surroundings(body.geometry, hands, joints.take(keys, -1), heights_cm, wanted)
        return choose_curls(about, source, is_relaxed, ground.bearing[:, keys], ease)

    # Overlapping pieces give the curls of the whole, in bounded memory.
    keys, margin, pieces = real[::step], EASES_FELT * ease, []
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        first = max(start - margin, 0)
        piece = curls_at(keys[first : start + _KEYS_AT_ONCE + margin])
        pieces.append(piece[start - first :][:_KEYS_AT_ONCE])

    chosen = held_still(np.concatenate(pieces), ground.resting[:, keys] > 0, ease)
    curls = np.array([np.interp(real, keys, each) for each in chosen.T])
    finger, frame = np.nonzero(curls)
    at = real[frame], finger
    fingers[at] = hands.curled(finger, fingers[at], curls[finger, frame])
    return fingers.reshape(len(fingers), -1, 3)


def _is_posed(given: Fingers) -> Bool[np.ndarray, "finger"]:
    """Whether the source has each finger's hand. A lone stub of two bones, as CMU's, is none."""
    turns = (np.abs(given).max(0).max(-1) > _ROUNDING_RAD).reshape(2, A_HAND, 3)
    return (turns[..., 2].any(1) | (turns.any(2).sum(1) > 1)).repeat(A_HAND)
