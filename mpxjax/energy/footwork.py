"""Which point of each sole grips the floor, and the path on which that point would not slip."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mpxjax._pytree import Node
from mpxjax.body.bearers import FEET
from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.extremes import greatest_with_index
from mpxjax.energy.problem import Problem, Source
from mpxjax.energy.skin import skin_points
from mpxjax.energy.tiles import Tiler
from mpxjax.energy.timeline import Timeline
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, namespace, only_if, ramp, relu
from mpxjax.geometry.linear import solve_chain
from mpxjax.motion.copy import Joints

# A foot grips not at all at the first of each pair, and fully at the second. They are for a leg of
# the reference length, and scale with the source's.
_REFERENCE_LEG_M = 0.75
_HEIGHT_CM = (7.0, 3.5)
_SPEED_CM_PER_FRAME = (1.4, 0.6)
_SOLE_CM = 0.6
"""Points this close to a foot's lowest may be the one that grips."""

_FADE_FRAMES = 4.0
"""A foot's shift dies away over about this long once it leaves the floor."""
_GRIP_STIFFNESS, _ANCHOR_STIFFNESS = 3e4, 30.0
_GIVING_FIRMNESS, _GIVE_CM = 0.4, 0.1

Feet = Float[Values, "foot 3 frame"]
Anchors = tuple[Float[Values, "part frame"], Float[Values, "part 2 frame"]]
"""When a part has a place of its own to go to, and how far off that is."""


class Footwork(Node):
    """Read from the source."""

    grip: Float[Values, "foot frame"]
    """From zero in the air to one on the ground."""
    points: Int[Values, "foot frame"]
    """The skin point that grips until the next frame. It travels from heel to toe in a step."""
    levels_cm: Float[Values, "foot frame"]
    """The height of the step that it stands on, or zero."""
    is_unlike: Bool[Values, ""]
    """Whether the source's feet are of another mesh."""


def _foot_points_cm(geometry: BodyGeometry, joints: Joints) -> Float[Values, "foot point 3 frame"]:
    return skin_points(geometry, joints, geometry.skeleton.blocks_named("foot"), slice(None))


def stillest_points(
    geometry: BodyGeometry, joints: Joints, other: Joints, pace: Float[Array, ""]
) -> tuple[Values, Values, Values]:
    """A stage: each foot's height, and the speed and index of its sole's stillest point."""
    scale = _REFERENCE_LEG_M / geometry.measures.leg_m
    heights = scale * _foot_points_cm(geometry, joints)[:, :, 2]
    speeds = scale * pace * vectors.norm(_foot_points_cm(geometry, other - joints))
    above_sole = relu(heights - heights.min(1, keepdims=True) - _SOLE_CM)
    negated, points = greatest_with_index(-speeds - 4 * above_sole, 1)
    return heights.min(1), -negated[:, 0], points[:, 0]


def find_footwork(source: Source) -> Footwork:
    problem, joints = source.problem, source.pose.joints
    xp, timeline = namespace(joints), problem.timeline
    is_raised = source.clip.bearing.rests[:, FEET].T.astype(float) * timeline.mask[None]
    speeds, planted = [], (stands := xp.maximum(problem.planted, is_raised))
    for step in (-timeline.lag, timeline.lag):
        other = timeline.shifted(step)
        both = joints, joints[..., other], timeline.rate / timeline.lag
        lowest, speed, points = source.tiler.map_frames(stillest_points, problem.geometry, *both)
        # At a clip's end there is no frame to compare with on this side.
        speeds.append(xp.where((other != np.arange(timeline.frames))[None], speed, np.inf))
        # The source's own contacts bridge the noise of a poor capture, but their ends are generous.
        planted = planted * stands[:, other]
    speed = xp.nan_to_num(xp.minimum(*speeds), posinf=0.0)
    still = xp.maximum(ramp(lowest, *_HEIGHT_CM), is_raised) * ramp(speed, *_SPEED_CM_PER_FRAME)
    grip = xp.maximum(still, planted) * timeline.mask[None]
    return Footwork(grip, points[:, choosing(timeline)], 0 * grip, is_unlike=xp.asarray(False))


def on_own_soles(problem: Problem, joints: Joints, footwork: Footwork, tiler: Tiler) -> Footwork:
    """A character's shoe is not shaped as a foot is, so another point of it bears the weight."""

    def stillest() -> Values:
        timeline = problem.timeline
        both = joints, joints[..., timeline.shifted(timeline.lag)], timeline.rate / timeline.lag
        return tiler.map_frames(stillest_points, problem.geometry, *both)[2][:, choosing(timeline)]

    return footwork.replace(points=only_if(footwork.is_unlike, stillest, footwork.points))


def choosing(timeline: Timeline) -> Int[Values, "frame"]:
    """The frame in which each one's gripping points are chosen.

    A point holds for 1/30 s. Passed on in every frame of a fast capture, a grip would creep.
    """
    frames = timeline.shifted(0)
    return frames - (frames - timeline.first) % timeline.lag


def read_feet(
    geometry: BodyGeometry, joints: Joints, points: Int[Array, "foot which frame"]
) -> tuple[Float[Values, "foot frame"], Float[Array, "foot which 3 frame"]]:
    """A stage: each foot's height, and where some of its points are."""
    feet = _foot_points_cm(geometry, joints)
    is_chosen = (
        points[:, :, None] == jnp.arange(feet.shape[1], dtype=points.dtype)[None, None, :, None]
    )
    return feet[:, :, 2].min(1), jnp.where(is_chosen[:, :, :, None], feet[:, None], 0.0).sum(2)


def grips_and_shift_cm(
    problem: Problem,
    joints: Joints,
    footwork: Footwork,
    tiler: Tiler,
    anchors: Anchors | None = None,
    gives: bool = False,
) -> tuple[Feet, Feet]:
    """The gripping points, and the least shift that holds them still on the ground."""
    timeline, grip = problem.timeline, footwork.grip
    now_and_before = vectors.stack(footwork.points, footwork.points[:, timeline.shifted(-1)])
    lowest, places = tiler.map_frames(read_feet, problem.geometry, joints, now_and_before)
    slip = places[:, 1, :2][..., timeline.shifted(1)] - places[:, 0, :2]
    heights = lowest - footwork.levels_cm
    return places[:, 0], holding_shift_cm(timeline, grip, slip, grip, heights, anchors, gives)


def holding_shift_cm(
    timeline: Timeline,
    grip: Float[Values, "part frame"],
    slip_cm: Float[Values, "part 2 frame"],
    weighs: Float[Values, "part frame"],
    heights_cm: Float[Values, "part frame"],
    anchors: Anchors | None = None,
    gives: bool = False,
) -> Float[Values, "part 3 frame"]:
    """The least shift that undoes a part's slip where it grips, and its height where it weighs.

    Each axis is a chain of springs along time: stiff ones do that, and soft ones let the shift fade
    in the air. That is one tridiagonal system.

    If it `gives`, a tremor in height of a millimetre or two stays. Taken out frame by frame, it
    would only pass into the knee, several times as large.
    """
    xp, loose = namespace(slip_cm), _links(timeline) + 0 * grip

    # These stiffnesses undo the share `grip` of a slip or a height, and so set in gently.
    def against(stiffness: Values | float, share: Values) -> Values:
        return stiffness * share / (1 - share + _FADE_FRAMES**2 / _GRIP_STIFFNESS)

    hold = against(loose, xp.minimum(grip, grip[:, timeline.shifted(1)]))
    firmness, give_cm = (_GIVING_FIRMNESS, _GIVE_CM) if gives else (1.0, 0.0)
    press, pulls = against(2 * _FADE_FRAMES, firmness * weighs), hold[:, None] * slip_cm
    anchored, moves_cm = anchors or (0 * grip, 0 * slip_cm)
    tether = _ANCHOR_STIFFNESS * anchored
    across = pulls - xp.roll(pulls, 1, axis=-1) + tether[:, None] * moves_cm
    shift = solve_chain(
        1 + vectors.stack(tether, tether, press),
        vectors.stack(loose + hold, loose + hold, loose),
        vectors.stack(*vectors.components(across), press * (give_cm - heights_cm)),
    )
    x, y, rise = vectors.components(shift)
    return vectors.stack(x, y, xp.maximum(rise, -heights_cm - give_cm) * timeline.mask[None])


def eased(timeline: Timeline, flags: Float[Values, "part frame"]) -> Float[Values, "part frame"]:
    """One where a flag is set, and dying away smoothly to each side."""
    tethers = _GRIP_STIFFNESS * flags
    near = solve_chain(1 + tethers, _links(timeline) + 0 * flags, tethers)
    return near**2 * (3 - 2 * near)


def _links(timeline: Timeline) -> Float[Values, "1 frame"]:
    """The soft springs, from each real frame to the next."""
    has_next = (timeline.shifted(1) > np.arange(timeline.frames)).astype(timeline.mask.dtype)
    return (timeline.mask * has_next * (_FADE_FRAMES * timeline.rate) ** 2)[None]
