"""Holds hands, knees, the seat and the back on what they rest on, and lays a pressing hand flat.

No preset names this term. It joins `footing` in the solve of a clip that has such supports, so
that other clips do not pay for it.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mpxjax._pytree import Node
from mpxjax.body.anatomy import SKELETON
from mpxjax.body.bearers import CARRIERS, HANDS, OTHERS, PALM, patches
from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.extremes import greatest_with_index
from mpxjax.energy.footwork import Anchors, choosing, eased, holding_shift_cm
from mpxjax.energy.landmarks import DEG2_PER_RAD2
from mpxjax.energy.posing import corrected
from mpxjax.energy.problem import Copy, Problem
from mpxjax.energy.quantity import carried
from mpxjax.energy.skin import skin_points
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.energy.tiles import Tiler
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, namespace, only_if, safe_arctan2
from mpxjax.motion.copy import Joints

SAG_CM = 0.3
"""The skin between its points lies this much lower."""
_BLOCKS = SKELETON.blocks_named("pelvis", "torso", "thigh", "shank", "hand")
_FLATNESS = 0.5 * DEG2_PER_RAD2
_FAR_CM, _STRICTER = 900.0, 6.0

Points = Float[Values, "bearer 3 frame"]
Shares = Float[Values, "bearer frame"]


class Rests(Node):
    """Of the bearers other than the feet."""

    grip: Shares
    """One while it must not slide."""
    weighs: Shares
    """One while it must also be at its level. What merely lies on the floor need not."""
    levels_cm: Shares


class Holding(Node):
    rests: Rests
    points_cm: Points
    """The gripping points, in their joints' frames."""
    paths_cm: Points
    """Where those belong in the world."""
    palms: Float[Values, "hand 3 frame"]
    """Where each palm should face."""
    pressing: Float[Values, "hand frame"]
    """One while it presses, fading to each side."""


def read_bearers(
    geometry: BodyGeometry, joints: Joints, following: Joints, chosen_in: Joints
) -> tuple[Float[Array, "bearer frame"], Points, Points]:
    """A stage: each one's height, the point that grips, and its move until the next frame.

    That is the lowest of the bearer's own block in the pose `chosen_in`. A thigh that swings must
    not drag the seat along.
    """
    now, moves = (
        skin_points(geometry, each, _BLOCKS, slice(None)).reshape(-1, 3, joints.shape[-1])
        for each in (joints, following - joints)
    )
    is_own = patches(geometry)[OTHERS][:, _BLOCKS, :, None]
    pelvis_cm = vectors.origins(joints)[0, 2][None]
    then_cm = skin_points(geometry, chosen_in, _BLOCKS, slice(2, 3)).reshape(len(now), -1)
    below, below_then = (
        jnp.where(is_own, (pelvis_cm - z).reshape(1, len(_BLOCKS), -1, z.shape[-1]), -_FAR_CM)
        for z in (now[:, 2], then_cm)
    )
    own_block = _BLOCKS[None] == SKELETON.joint_blocks[CARRIERS[OTHERS], None]
    gripping = jnp.where(own_block[:, :, None, None], below_then, -_FAR_CM)
    _, lowest = greatest_with_index(gripping.reshape(len(below), len(now), -1), 1)
    heights = pelvis_cm - below.max((1, 2))
    return heights, jnp.take_along_axis(now, lowest, 0), jnp.take_along_axis(moves, lowest, 0)


def places_and_shift_cm(
    problem: Problem,
    joints: Joints,
    rests: Rests,
    tiler: Tiler,
    anchors: Anchors | None = None,
    gives: bool = False,
) -> tuple[Points, Points]:
    """The gripping points, and the least shift that holds each bearer still at its level."""
    others = joints[..., problem.timeline.shifted(1)], joints[..., choosing(problem.timeline)]
    lowest, places, moves = tiler.map_frames(read_bearers, problem.geometry, joints, *others)
    heights = lowest - rests.levels_cm - SAG_CM
    given = rests.grip, moves[:, :2], rests.weighs, heights, anchors, gives
    return places, holding_shift_cm(problem.timeline, *given)


def _flattening(palms: vectors.Vectors) -> vectors.Vectors:
    """The least turn that faces them down."""
    x, y, z = vectors.components(palms)
    sine = namespace(palms).hypot(x, y).clip(min=1e-6)
    return vectors.stack(-y, x, 0 * z) * (safe_arctan2(sine, -z) / sine)[:, None]


def _prepare(copy: Copy, _: None) -> Holding:
    problem, placed, tiler = copy.problem, copy.placement, copy.source.tiler
    xp, grip, levels_cm = namespace(placed.rests), placed.rests[OTHERS], placed.levels_cm[OTHERS]
    presses = placed.rests[HANDS] * copy.source.clip.bearing.presses.T.astype(float)
    weighs = xp.maximum(xp.sign(levels_cm), xp.concat([presses, 0 * grip[len(presses) :]]))
    rests, nowhere = Rests(grip, weighs, levels_cm), 0 * copy.pose.places_cm[CARRIERS[OTHERS]]

    def holding() -> Holding:
        pressing, wrists = eased(problem.timeline, presses), copy.pose.joints[CARRIERS[HANDS]]
        palm = xp.asarray(PALM[None, :, None], dtype=wrists.dtype)
        turns = vectors.unrotate(wrists, _flattening(vectors.rotate(wrists, palm)))
        at_wrists = xp.asarray(np.eye(len(problem.rotations))[CARRIERS[HANDS]], dtype=turns.dtype)
        flat = (at_wrists[:, :, None, None] * (pressing[:, None] * turns)[:, None]).sum(0)
        moves = problem.rotations, problem.root_cm, flat, copy.pose.root_offset_cm
        joints = tiler.map_frames(corrected, problem.geometry, *moves).joints
        anchors = placed.anchored[OTHERS], placed.moves_cm[OTHERS]
        places, shift = places_and_shift_cm(problem, joints, rests, tiler, anchors)
        frames = joints[CARRIERS[OTHERS]]
        points = vectors.unrotate(frames, places - vectors.origins(frames))
        palms = vectors.rotate(joints[CARRIERS[HANDS]], palm)
        return Holding(rests, points, places + shift, palms, pressing)

    return only_if(weighs.any(), holding, Holding(rests, nowhere, nowhere, nowhere[:2], presses))


_points = carried(lambda p: (CARRIERS[OTHERS], p.targets["bearing"].points_cm))
_palms = carried(lambda _: (CARRIERS[HANDS], PALM[None, :, None]), are_points=False)


@term(_points, _palms, prepare=_prepare)
def bearing(problem: Problem, targets: Holding, points_cm: Values, palms: Values) -> Residuals:
    """Each weighted part's gripping point off its path in cm², plus 0.5 × a palm's tilt in deg²."""
    firmness = problem.if_strict(_STRICTER) * targets.rests.weighs[:, None]
    yield Residual(points_cm - targets.paths_cm, firmness)
    yield Residual(palms - targets.palms, _FLATNESS * targets.pressing[:, None])
