"""What lies near each hand in each frame, and how far the balls of its fingers are from that."""

import dataclasses
import math
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from mpxjax.body.anatomy import SKELETON
from mpxjax.body.geometry import BodyGeometry
from mpxjax.body.model import REST_UP
from mpxjax.geometry import fields, vectors
from mpxjax.motion.fingers.balls import A_HAND, JOINTS, TRIED, WRISTS, Hands
from mpxjax.motion.kinematics import UP

GROUND = len(SKELETON.carriers)
"""The obstacle after the skeleton's solids."""

_HANDS = SKELETON.blocks_named("hand")
_OWN_ARM = np.array([_HANDS, SKELETON.blocks_named("forearm")])
_SIDES = np.arange(2)
_SLACK_CM = 2.0
"""For a finger's thickness, and the error of a rough distance."""

Joints = Float[np.ndarray, "joint 3 4 frame"]
"""Transforms to the world, in centimetres."""
Fingers = Float[np.ndarray, "frame finger joint 3"]
"""Local rotation vectors."""
Curls = Float[np.ndarray, "frame finger"]


@dataclasses.dataclass(frozen=True)
class Meetings:
    """Rows, each of which is a hand and one obstacle in one frame."""

    sides: Int[np.ndarray, "row"]
    obstacles: Int[np.ndarray, "row"]
    frames: Int[np.ndarray, "row"]
    moves: Float[np.ndarray, "row 3 4"]
    """From the wrist's frame to the obstacle's. The ground's is the world's, at its height."""

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    @property
    def fingers(self) -> Int[np.ndarray, "row finger"]:
        return A_HAND * self.sides[:, None] + np.arange(A_HAND)

    @property
    def is_of_hands(self) -> Bool[np.ndarray, "row"]:
        return self.obstacles == _HANDS[1 - self.sides]


@dataclasses.dataclass(frozen=True)
class Surroundings:
    """A posed body, over the ground beneath each hand."""

    geometry: BodyGeometry
    hands: Hands
    joints: Joints
    ground_cm: Float[np.ndarray, "side frame"]
    wanted: Fingers | None
    """The fingers at a curl of zero. None if all are relaxed."""

    def near(self) -> Meetings:
        """All that a finger may reach, by one look-up for each hand and block."""
        centres_cm, radius_cm = self.hands.bounds_cm
        places = vectors.apply(self.joints[WRISTS], centres_cm[..., None])
        blocks = self.joints[SKELETON.block_carriers, None]
        local = vectors.unrotate(blocks, places[None] - vectors.origins(blocks))
        gaps_cm = np.full((GROUND + 1, *self.ground_cm.shape), np.inf)
        gaps_cm[: len(blocks)] = fields.rough_distance(
            self.geometry.fields_cm, np.arange(len(blocks)), local
        )
        gaps_cm[SKELETON.trunk] = gaps_cm[SKELETON.trunk_blocks].min(0)
        gaps_cm[SKELETON.trunk_blocks] = gaps_cm[_OWN_ARM, _SIDES] = np.inf
        gaps_cm[GROUND] = places[:, UP] - self.ground_cm
        # The other hand's field holds its fingers flat, and they may be anywhere within its ball.
        between_cm = vectors.norm(places[0] - places[1]) - radius_cm
        gaps_cm[_HANDS[::-1], _SIDES] = gaps_cm[_HANDS[::-1], _SIDES].min(0).clip(max=between_cm)
        obstacles, sides, frames = np.nonzero(gaps_cm < radius_cm + _SLACK_CM)
        return self.meetings(sides, obstacles, frames)

    def meetings(self, sides: np.ndarray, obstacles: np.ndarray, frames: np.ndarray) -> Meetings:
        wrists = self.joints[WRISTS[sides], :, :, frames]
        carriers = np.pad(SKELETON.carriers, (0, 1))[obstacles]
        moves = _seen_from(self.joints[carriers, :, :, frames], wrists)
        trunk, ground = obstacles == SKELETON.trunk, obstacles == GROUND
        moves[trunk] = self._into_straight_trunk(wrists[trunk], sides[trunk], frames[trunk])
        moves[ground] = wrists[ground]
        moves[ground, UP, 3] -= self.ground_cm[sides[ground], frames[ground]]
        return Meetings(sides, obstacles, frames, moves.astype(np.float32))

    def gaps_cm(
        self,
        rows: Meetings,
        fingers: Int[np.ndarray, "row finger"],
        tried: Int[np.ndarray, "tried"],
        others: Curls | None = None,
    ) -> Float[np.ndarray, "row finger tried ball"]:
        """At some of `TRIED`. The other hand has the curls `others`, or else the same."""
        balls, radii = self._tried_cm(rows.frames, fingers, tried), self.hands.radii_cm
        shape = (*balls.shape[1:3], balls.shape[-1])
        points = np.moveaxis(balls, 3, 1).reshape(len(balls), 3, math.prod(shape))
        places = rows.moves[..., :3] @ points + rows.moves[..., 3:]

        gaps, is_solid = places[:, UP].copy(), rows.obstacles != GROUND
        gaps[is_solid] = fields.distance(
            self.geometry.fields_cm, rows.obstacles[is_solid], places[is_solid, None]
        )[:, 0]
        if (met := rows.is_of_hands).any():
            frames, theirs = rows.frames[met], (rows.fingers[met] + A_HAND) % len(JOINTS)
            if others is None:
                centres = self._tried_cm(frames, theirs, tried)
            else:
                centres = self._balls_cm(frames, theirs, others[frames[:, None], theirs, None])
            to_palm = gaps[met].clip(min=self.hands.past_palm_cm(1 - rows.sides[met], places[met]))
            to_fingers = _to_balls_cm(places[met].reshape(-1, 3, *shape), centres, radii[theirs])
            gaps[met] = np.minimum(to_palm, to_fingers.reshape(to_palm.shape))
        return gaps.reshape(len(gaps), *shape) - radii[fingers][:, :, None]

    def _tried_cm(self, frames: np.ndarray, fingers: np.ndarray, tried: np.ndarray) -> np.ndarray:
        if self.wanted is None:
            return self.hands.tried_relaxed_cm[:, tried][fingers]
        return self._balls_cm(frames, fingers, TRIED[tried])

    def _balls_cm(
        self,
        frames: Int[np.ndarray, "row"],
        fingers: Int[np.ndarray, "row finger"],
        curls: Float[np.ndarray, "*#row_and_finger curl"],
    ) -> Float[np.ndarray, "row finger curl 3 ball"]:
        hands, own = self.hands, fingers[..., None]
        at = frames[:, None, None]
        wanted = hands.relaxed[own] if self.wanted is None else self.wanted[at, own]
        return hands.balls_cm(own, hands.curled(own, wanted, curls))

    def _into_straight_trunk(
        self, wrists: Float[np.ndarray, "row 3 4"], sides: np.ndarray, frames: np.ndarray
    ) -> Float[np.ndarray, "row 3 4"]:
        """The trunk's field has the spine at rest. Its skinning is undone where the fingers are."""
        skin, links = self.geometry.skin, np.array([0, *SKELETON.spine])
        levels = _seen_from(self.joints[links[:, None], :, :, frames], wrists)
        levels[..., 3] += (skin.joints_cm[links] - skin.joints_cm[links[1]])[:, None]
        up = levels[len(levels) // 2, :, REST_UP]
        heights = (up[:, :3] * self.hands.bounds_cm[0][sides]).sum(1) + up[:, 3]
        low, high = skin.spine_ramps_cm.T[..., None]
        shares = ((heights - low) / (high - low)).clip(0, 1)
        return levels[0] + (np.diff(levels, axis=0) * shares[..., None, None]).sum(0)


def _seen_from(observers: np.ndarray, transforms: np.ndarray) -> Float[np.ndarray, "*row 3 4"]:
    """`vectors.seen_from`, with rows first."""
    return observers[..., :3].mT @ (transforms - observers * (np.arange(4) == 3))


def _to_balls_cm(
    places: Float[np.ndarray, "row 3 finger tried ball"],
    centres: Float[np.ndarray, "row other #tried 3 ball"],
    radii: Float[np.ndarray, "row other ball"],
) -> Float[np.ndarray, "row finger tried ball"]:
    """The distance of each place from the nearest ball. Rows go last, as they are many."""
    ours = np.einsum("rafcb->afbcr", places).copy()
    theirs = np.einsum("rocab->obacr", centres).copy()
    nearest, radii = np.full(ours.shape[1:], np.inf, ours.dtype), radii.transpose(1, 2, 0).copy()
    for ball in np.ndindex(theirs.shape[:2]):
        x, y, z = np.square(ours - theirs[ball][:, None, None])
        np.minimum(nearest, np.sqrt(x + y + z) - radii[ball], out=nearest)
    return np.einsum("fbcr->rfcb", nearest)
