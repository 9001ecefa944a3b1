"""Chooses each finger's curl: the nearest to what is wanted that is clear and keeps its touches.

The solve leaves a flat hand clear, so there is nearly always such a curl. Each is given a cost, and
a frame takes on the worst costs of those about it. The choices are then averaged over no more than
those frames, which makes them smooth and leaves them clear.
"""

import dataclasses
import functools
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from mpxjax.geometry.arrays import ramp
from mpxjax.motion.fingers.balls import A_HAND, CLOSED, FLAT, JOINTS, LIFTED, TRIED, WANTED
from mpxjax.motion.fingers.surroundings import GROUND, Curls, Meetings, Surroundings

EASES_FELT = 8
"""A frame's curls depend on the frames within this many times `ease`."""

_CLEAR_CM = 0.2
"""From the body, whose fields are rigid and rounded. The ground is exact."""
_HELD_CM, _TOUCH_CM, _NO_TOUCH_CM = 1.0, 2.0, 3.0
_OUT_OF_REACH_CM = 4.0
_GIVEN_UP_CM = 2.0
"""A touch that is missed by more pulls no harder."""
_DEPTH_COST, _MISS_COST = 4.0, 0.7
"""For each centimetre."""
_GIVE_CM, _GIVING_SHARE = 0.5, 0.15
"""So little depth in flesh costs this share, which is less than a touch that is lost."""

_BETWEEN = 1 - np.abs(np.arange(len(TRIED))[:, None] - np.arange(5 * len(TRIED) - 4) / 5)
_BETWEEN = _BETWEEN.clip(min=0).astype(np.float32)
"""(tried, curl): there are five curls to choose from for each whose gaps are measured."""
_CURLS = (TRIED @ _BETWEEN).astype(np.float32)
_FREE_COSTS, _BEARING_COSTS = (
    np.interp(_CURLS, (LIFTED, FLAT, WANTED, CLOSED), costs).astype(np.float32)
    for costs in ((1.25, 0.25, 0.0, 0.75), (0.5, 0.0, 1.2, 3.0))
)

# Relaxed fingers open together, as tendons make them, or the hand looks broken.
_ACROSS = np.array([0, 1, 3, 2, 9, 18, 19, 21, 20, 27])
"""Each finger's place across the hands. A thumb is far from all others."""
_LAGS = 0.2 * np.abs(_ACROSS - _ACROSS[:, None]) + np.eye(len(JOINTS))
"""How much more curled a finger may be than another that opens."""
_LAG_COST = 0.5

Costs = Float[np.ndarray, "frame finger curl"]


@dataclasses.dataclass(frozen=True)
class _Touches:
    """For a finger and an obstacle: the ball that touched, how far it may go, and how surely."""

    balls: Int[np.ndarray, "*row"]
    reach_cm: Float[np.ndarray, "*row"]
    weights: Float[np.ndarray, "*row"]

    @classmethod
    def of(
        cls, gaps_cm: Float[np.ndarray, "*row ball"], bearing: Float[np.ndarray, "*row"]
    ) -> Self:
        """A finger that bears weight touches with its tip."""
        least_cm, is_borne = gaps_cm.min(-1), bearing > 0
        return cls(
            np.where(is_borne, -1, gaps_cm.argmin(-1)),
            np.where(is_borne, 0.0, least_cm.clip(min=_HELD_CM)),
            np.where(is_borne, bearing, ramp(least_cm, _NO_TOUCH_CM, _TOUCH_CM)),
        )

    def __getitem__(self, rows: np.ndarray | tuple[np.ndarray, ...]) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def gaps_cm(self, of_balls: Float[np.ndarray, "*row tried ball"]) -> np.ndarray:
        return np.take_along_axis(of_balls, self.balls[..., None, None], -1)[..., 0]

    def costs(self, gaps_cm: Float[np.ndarray, "*row curl"]) -> Float[np.ndarray, "*row curl"]:
        missed_cm = (gaps_cm - self.reach_cm[..., None]).clip(0, _GIVEN_UP_CM)
        return _MISS_COST * self.weights[..., None] * missed_cm


def choose_curls(
    about: Surroundings,
    source: Surroundings | None,
    is_relaxed: Bool[np.ndarray, "finger"],
    bearing: Float[np.ndarray, "side frame"],
    ease: int,
) -> Curls:
    """A finger starts to move `2 * ease` frames before it must have arrived.

    Without a `source`, the touches to keep are those that the solve has given the flat hand.
    """
    rows, borne = about.near(), bearing.T.repeat(A_HAND, axis=1).astype(np.float32)
    wanted_cm, before_cm = _gaps_as_wanted_and_before(about, source, rows)
    on_ground = (rows.obstacles == GROUND) * bearing[rows.sides, rows.frames]
    touches = _Touches.of(before_cm[:, :, 0], on_ground[:, None].astype(np.float32))
    is_wrong = wanted_cm[:, :, 0].min(-1) < _clear_cm(rows)
    is_wrong |= touches.costs(touches.gaps_cm(wanted_cm))[..., 0] > 0
    must_bend, (row, finger) = borne > 0, np.nonzero(is_wrong)
    must_bend[rows.frames[row], rows.fingers[row, finger]] = True
    if not must_bend.any():
        return np.zeros(borne.shape)

    lags = np.where(is_relaxed, _LAGS, 1.0)
    may_bend = _greatest_within(must_bend | must_bend @ (lags < 1), 2 * ease)
    # From here on, a row has one finger.
    is_near = np.minimum(wanted_cm, before_cm).min((2, 3)) < _OUT_OF_REACH_CM
    row, finger = np.nonzero(may_bend[rows.frames[:, None], rows.fingers] & is_near)
    fingers, touches, rows = rows.fingers[row, finger], touches[row, finger], rows[row]
    manner = _FREE_COSTS + borne[..., None] * (_BEARING_COSTS - _FREE_COSTS)

    def costs_of(some: Bool[np.ndarray, "row"], others: Curls | None = None) -> Costs:
        gaps_cm = about.gaps_cm(rows[some], fingers[some, None], np.arange(len(TRIED)), others)
        costs, own = np.zeros_like(manner), _costs(gaps_cm[:, 0], rows[some], touches[some])
        for obstacle in np.unique(rows.obstacles[some]):
            of = rows.obstacles[some] == obstacle
            costs[rows.frames[some][of], fingers[some][of]] += own[of]
        return costs

    def chosen(costs: Costs) -> Curls:
        costs = _greatest_within(costs, ease) + manner
        alone = _CURLS[costs.argmin(-1)] * may_bend
        most = (alone.clip(FLAT, WANTED)[:, None] + lags).min(-1).astype(np.float32)
        costs += _LAG_COST * (_CURLS - most[..., None]).clip(min=0)
        return _mean_within(_CURLS[costs.argmin(-1)] * may_bend, ease)

    of_body, met = costs_of(~rows.is_of_hands), rows.is_of_hands
    if not met.any():
        return chosen(of_body)
    # Both hands give way alike, and then each in turn fits itself to the other.
    curls = chosen(of_body + costs_of(met))
    for side, own in enumerate(np.arange(len(JOINTS)).reshape(2, A_HAND)):
        curls[:, own] = chosen(of_body + costs_of(met & (rows.sides == side), curls))[:, own]
    return curls


def held_still(curls: Curls, rests: Bool[np.ndarray, "side frame"], ease: int) -> Curls:
    """A finger that curls while its hand rests would slide. It keeps the most open of its curls."""
    edges, held = np.diff(rests.astype(int), prepend=0, append=0), curls.copy()
    for (side, start), (_, end) in zip(np.argwhere(edges > 0), np.argwhere(edges < 0), strict=True):
        own, first = slice(side * A_HAND, (side + 1) * A_HAND), max(start - 2 * ease, 0)
        frames = np.arange(first, min(end + 2 * ease, len(curls)))
        shares = _mean_within(((frames >= start - ease) & (frames < end + ease)) * 1.0, ease)
        held[frames, own] += shares[:, None] * (curls[start:end, own].min(0) - held[frames, own])
    return held


def _gaps_as_wanted_and_before(
    about: Surroundings, source: Surroundings | None, rows: Meetings
) -> list[Float[np.ndarray, "row finger 1 ball"]]:
    tried = np.searchsorted(TRIED, [WANTED, FLAT])
    if source is None:
        return np.split(about.gaps_cm(rows, rows.fingers, tried), 2, axis=2)
    same = source.meetings(rows.sides, rows.obstacles, rows.frames)
    return [
        each.gaps_cm(at, rows.fingers, tried[:1]) for each, at in ((about, rows), (source, same))
    ]


def _costs(
    gaps_cm: Float[np.ndarray, "row tried ball"], rows: Meetings, touches: _Touches
) -> Float[np.ndarray, "row curl"]:
    excess_cm = _clear_cm(rows)[..., None] - gaps_cm
    # A knuckle that no curl can free must not excuse its fingertip.
    excess_cm -= excess_cm.min(1, keepdims=True).clip(min=0)
    depths_cm = (np.moveaxis(excess_cm, -1, 0).copy() @ _BETWEEN).max(0).clip(min=0)
    misses, flat = touches.costs(touches.gaps_cm(gaps_cm) @ _BETWEEN), _CURLS.searchsorted(FLAT)

    # What a finger would pass through as it closes counts too, or it would flip from side to side.
    closing = depths_cm[:, flat:]
    depths_cm[:, flat:] = closing.clip(min=np.maximum.accumulate(closing, 1) - closing[:, :1])
    # No finger bends backwards for a touch.
    misses[:, :flat] = misses[:, :flat].clip(min=misses[:, flat, None])
    gives_cm = _GIVE_CM * (rows.obstacles != GROUND)[:, None].astype(np.float32)
    return _DEPTH_COST * np.maximum(depths_cm - gives_cm, _GIVING_SHARE * depths_cm) + misses


def _clear_cm(rows: Meetings) -> Float[np.ndarray, "row 1"]:
    return np.float32(_CLEAR_CM) * (rows.obstacles != GROUND)[:, None]


def _greatest_within(values: np.ndarray, reach: int) -> np.ndarray:
    return functools.reduce(np.maximum, _shifts(values, reach))


def _mean_within(curls: Curls, reach: int) -> Curls:
    window = np.hanning(2 * reach + 3)[1:-1]
    return np.tensordot(window / window.sum(), _shifts(curls, reach), 1)


def _shifts(values: Float[np.ndarray, "frame *shape"], reach: int) -> list[np.ndarray]:
    """The series as it is `reach` frames earlier, and so on to as many later. Its ends hold."""
    padded = values.take(np.arange(-reach, len(values) + reach), axis=0, mode="clip")
    return [padded[start : start + len(values)] for start in range(2 * reach + 1)]
