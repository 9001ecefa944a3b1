"""How much further apart the feet must stand for the thighs to clear each other.

Planted feet hold the legs in place, so the descent alone would twist the knees instead. Legs that
touch in the source stay together, and their thighs press. On a heavy body that holds only for
a touch that lasts: its knees cannot brush each other in passing.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mpxjax.body.geometry import BodyGeometry
from mpxjax.body.model import REST_UP
from mpxjax.energy.extremes import pick
from mpxjax.energy.footwork import Feet
from mpxjax.energy.overlap import Probes
from mpxjax.energy.problem import Problem
from mpxjax.energy.tiles import Tiler
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, namespace, ramp, relu, rows
from mpxjax.geometry.linear import solve_chain
from mpxjax.motion.copy import place

_NARROWEST_RAD, _WIDEST_RAD = -0.1, 0.3
_SHORTEST_LEVER = 0.3
"""Of a thigh. Skin nearer to the hip follows the pelvis in part."""
_FADE_FRAMES, _GRIP_STIFFNESS = 6.0, 1e7
_SLIGHT_RAD, _TOUCH_STIFFNESS = 0.025, 3000.0
_HEAVY_TO_LIGHT_BMI = (32.0, 25.0)
_MOST_PRESSED_CM = 0.3
"""Or twice that in a touch that lasts. The descent takes out the rest by turning the thighs."""
_APART_TO_TOUCHING_CM = (4.0, 1.0)
"""Of reach."""
_LASTING_FRAMES, _LASTING_SHARE = 10.0, (0.4, 0.5)
"""A touch lasts if it holds for that share of the frames so far to each side."""

Angles = Float[Values, "frame"]


def _thigh_cm(geometry: BodyGeometry) -> Float[Values, ""]:
    return -geometry.bones_cm[geometry.skeleton.joint("left_knee"), REST_UP]


def openings(
    geometry: BodyGeometry,
    rotations: Float[Array, "joint 4 frame"],
    allowed_cm: Float[Array, ""],
    touching: Int[Array, "probe 1 frame"],
    reach_cm: Float[Array, "probe 1 frame"],
) -> tuple[Angles, Angles, Feet]:
    """A stage: the angle by which the legs must open, and by which their touches let them.

    It also gives how far each foot moves along the floor for a radian of it.
    """
    skeleton, thigh_cm = geometry.skeleton, _thigh_cm(geometry)
    joints = place(geometry, rotations, 0 * rotations[0, :3])
    hips, ankles = (vectors.origins(rows(joints, skeleton.both(at))) for at in ("hip", "ankle"))

    both = skeleton.blocks_named("thigh")
    thighs = Probes(geometry, joints, jnp.asarray(np.stack([both, both[::-1]])), on_skin=True)
    levers_cm = jnp.maximum(-thighs.points_cm[..., REST_UP, None], _SHORTEST_LEVER * thigh_cm)
    needed = (relu(thighs.depths_cm() - allowed_cm) / levers_cm).max((0, 1))

    solids = jnp.asarray(skeleton.touch_probes[skeleton.is_between_legs])
    legs = Probes(geometry, joints, solids, on_skin=True)
    points = pick(legs.points_cm, touching)
    from_hips = vectors.apply(rows(joints, legs.carriers[0])[:, None], points) - hips[:1, None]
    spare_cm = reach_cm - legs.distance_cm(legs.places_cm(points))
    room = (spare_cm / jnp.maximum(vectors.norm(from_hips), thigh_cm)).min((0, 1))

    outwards = hips - hips[::-1]
    moves_cm = jnp.maximum(vectors.norm(ankles - hips), thigh_cm) / 2 / vectors.norm(outwards)
    return needed, room, (outwards * moves_cm[:, None]).at[:, 2].set(0.0)


def straddle_cm(
    problem: Problem, allowed_cm: Float[Values, ""], tiler: Tiler
) -> tuple[Feet, Float[Values, "frame"]]:
    """A shift of each foot that changes only in the air, and the overlap that is left."""
    geometry, timeline, touches = problem.geometry, problem.timeline, problem.targets["touch"]
    grip, legs = problem.targets["footing"].footwork.grip, geometry.skeleton.is_between_legs
    given = problem.rotations, allowed_cm, touches.points[legs], touches.reach_cm[legs]
    needed, room, moves_cm = tiler.map_frames(openings, geometry, *given)
    xp, size, following = namespace(grip), geometry.measures, timeline.shifted(1)
    is_light = ramp(xp.asarray(size.mass_kg / size.height_m**2), *_HEAVY_TO_LIGHT_BMI)
    has_next = timeline.mask * (following > np.arange(timeline.frames)).astype(grip.dtype)
    links = has_next * timeline.rate**2
    touching = ramp(touches.reach_cm[legs].min((0, 1)), *_APART_TO_TOUCHING_CM) * timeline.mask
    share = solve_chain(1 + 0 * links, _LASTING_FRAMES**2 * links, touching)
    lasts = ramp(share, *_LASTING_SHARE)
    may_touch = xp.maximum(lasts, is_light)
    room = room.clip(_NARROWEST_RAD * may_touch, _WIDEST_RAD) + (1 - may_touch) * _WIDEST_RAD
    wanted = xp.minimum(needed, room).clip(max=_WIDEST_RAD) * timeline.mask

    # Thighs overlap only while they pass, so those frames decide for the whole step.
    is_held = ramp(needed - room, 0.0, _SLIGHT_RAD) * timeline.mask
    tethers = (1 + (wanted / _SLIGHT_RAD) ** 2 + _TOUCH_STIFFNESS * is_held)[None, None]
    gripping = _GRIP_STIFFNESS * xp.minimum(grip, grip[:, following]) ** 4
    links = (links[None] * (_FADE_FRAMES**2 + gripping))[:, None]
    forces = tethers * wanted[None, None] * moves_cm
    shift_cm = solve_chain(*xp.broadcast_arrays(tethers, links, forces))

    opened = (shift_cm * moves_cm).sum((0, 1)) / (moves_cm**2).sum((0, 1)).clip(min=1.0)
    left_cm = relu(needed - opened) * _SHORTEST_LEVER * _thigh_cm(geometry)
    return shift_cm, may_touch * xp.minimum(left_cm, _MOST_PRESSED_CM * (1 + lasts))
