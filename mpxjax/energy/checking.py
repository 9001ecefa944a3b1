"""The figures that tell a bad result from a good one, measured on points of the skin.

They stand in for the mesh judge at a small part of a solve's cost. `docs/quality.md` defines them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mpxjax.body.anatomy import BODY_JOINTS, FIRST_FINGER, PELVIS
from mpxjax.body.geometry import QUERY_POINTS, BodyGeometry
from mpxjax.body.model import REST_UP
from mpxjax.energy.bearing import SAG_CM, read_bearers
from mpxjax.energy.overlap import Probes
from mpxjax.energy.problem import Copy, Pose
from mpxjax.energy.skin import reach_cm, skin_points
from mpxjax.energy.terms.footing import footing
from mpxjax.energy.terms.touch import touch
from mpxjax.geometry import fields, vectors
from mpxjax.geometry.arrays import Values, gathered_rows, materialise, ramp, relu
from mpxjax.motion.copy import Joints
from mpxjax.motion.verdict import severities

CHECKED_TERMS = (footing, touch)
"""Those whose targets the figures need."""

FIRM_GRIP = 0.99

_STRIDE = 2
"""Of the frames at 30 Hz."""
_RANKING_POINTS, _KEPT_PROBES, _KEPT_TOUCHES = 8, 8, 10
_STAYING = 1.5
"""Times the pelvis's skinning weight. It was fitted to the judge."""
_SOLE_CM, _ANY_DEPTH_CM = 1.5, 100.0
_TOUCH_CM, _DOUBT_CM = 2.0, 0.5
"""A gap is known no better, so one so near the limit counts in part."""
_SAME_PLACE_CM, _GAP_FOR_STRAYING = 6.0, 0.15
_FINGERS_LIFT = 0.7
"""How far a point of a finger can rise, for each centimetre from the knuckles."""
_SOLES_SAG_CM = 0.1
_FEWEST_CONTACTS = 15
"""A second's worth of checked frames. A brush or two in passing is not worth a verdict."""
_LEAST_JITTER_CM, _JUDGED_HEIGHT_M = 0.01, 1.75


class Checked(NamedTuple):
    depth_cm: Float[Values, "frame"]
    lowest_cm: Float[Values, "block frame"]
    bent_hands_cm: Float[Values, "hand frame"]
    """How low the hands are once their fingers have bent out of the floor."""
    slips_cm: Float[Values, "foot frame"]
    contacts: Float[Values, "frame"]
    kept: Float[Values, "frame"]


def check_frames(
    geometry: BodyGeometry,
    joints: Joints,
    following: Joints,
    cells: Float[Array, "probe 1 3 frame"],
    is_touching: Float[Array, "probe frame"],
) -> Checked:
    """A stage. `cells` and `is_touching` are the source's self-contacts."""
    feet = geometry.skeleton.blocks_named("foot")
    heights = skin_points(geometry, joints, feet, slice(2, 3))[:, :, 0]
    x, y = jnp.moveaxis(skin_points(geometry, following - joints, feet, slice(2)), 2, 0)
    is_down = heights <= heights.min(1, keepdims=True) + _SOLE_CM
    return Checked(
        _depth_cm(geometry, joints),
        *_lowest_cm(geometry, joints),
        jnp.sqrt(jnp.where(is_down, x**2 + y**2, np.inf).min(1)),
        *_contacts(geometry, joints, cells, is_touching),
    )


def _lowest_cm(
    geometry: BodyGeometry, joints: Joints
) -> tuple[Float[Array, "block frame"], Float[Array, "hand frame"]]:
    hands = geometry.skeleton.blocks_named("hand")
    along = jnp.abs(geometry.skin.points_cm[hands, :, 0])
    lift_cm = _FINGERS_LIFT * relu(along - along.max(1, keepdims=True) / 2)
    heights = materialise(skin_points(geometry, joints, slice(None), slice(2, 3))[:, :, 0])
    return heights.min(1), (heights[hands] + lift_cm[..., None]).min(1)


def _depth_cm(geometry: BodyGeometry, joints: Joints) -> Float[Array, "frame"]:
    """Of the deepest point, beyond what the body overlaps at rest."""
    skeleton = geometry.skeleton
    movers, obstacles = skeleton.skin_probes.T
    on_trunk = np.isin(obstacles, skeleton.trunk_blocks)
    solids = np.stack([movers, np.where(on_trunk, skeleton.trunk, obstacles)], axis=1)
    at_rest = jnp.maximum(geometry.rest_overlap_cm[skeleton.skin_pairs], geometry.skin_overlap_cm)
    is_limb = np.isin(movers, skeleton.extremities)
    allowed = relu(jnp.where(is_limb | on_trunk, geometry.skin_overlap_cm, at_rest))[:, None]
    # Flesh folds at the shoulder and the hip, so only a thigh's lower half counts in the trunk.
    along = geometry.skin.points_cm[movers, :QUERY_POINTS, REST_UP]
    is_upper = along > (along.min(1, keepdims=True) + along.max(1, keepdims=True)) / 2
    is_thigh = np.isin(movers, skeleton.blocks_named("thigh"))
    allowed = jnp.where(on_trunk[:, None] & (is_upper | ~is_thigh[:, None]), _ANY_DEPTH_CM, allowed)

    every = Probes(geometry, joints, jnp.asarray(solids), on_skin=True)
    few = materialise(every.places_cm(every.points_cm[:, :_RANKING_POINTS, :, None]))
    rough = fields.rough_distance(geometry.fields_cm, every.solids[:, 1], few)
    nearest = materialise((rough + allowed[:, :_RANKING_POINTS, None]).min(1)).min(1)
    # So few points miss where the thighs meet.
    _, chosen = jax.lax.top_k(jnp.where(skeleton.is_between_thighs, np.inf, -nearest), _KEPT_PROBES)
    near = every[chosen]
    depths_cm = -near.distance_cm(_places_cm(near, jnp.asarray(skeleton.is_between_thighs)[chosen]))
    return jnp.max(depths_cm - allowed[chosen, :, None], (0, 1), initial=0.0)


def _places_cm(probes: Probes, of_thighs: Bool[Array, "probe"]) -> fields.Places:
    """Near the crotch both thighs follow the pelvis, and so stay as they are at rest."""
    skin, movers, (moving, still) = probes.geometry.skin, probes.solids[:, 0], probes.carriers
    is_pelvis = (skin.movers[movers] == PELVIS) & of_thighs[:, None]
    weights = jnp.where(is_pelvis[:, None], skin.blend[movers, :QUERY_POINTS, :, 3], 0.0).sum(-1)
    rest_cm = probes.points_cm + (skin.joints_cm[moving] - skin.joints_cm[still])[:, None]
    rigid_cm = probes.places_cm(probes.points_cm[..., None])
    stays = (_STAYING * weights).clip(max=1.0)[..., None, None]
    return rigid_cm + stays * (rest_cm[..., None] - rigid_cm)


def _contacts(
    geometry: BodyGeometry, joints: Joints, cells: Array, is_touching: Array
) -> tuple[Float[Array, "frame"], Float[Array, "frame"]]:
    """How many there are, and in how many the limb still touches near the old place."""
    _, chosen = jax.lax.top_k(is_touching.sum(1), _KEPT_TOUCHES)
    solids, grids = jnp.asarray(geometry.skeleton.touch_probes)[chosen], geometry.fields_cm
    probes, obstacles = Probes(geometry, joints, solids, on_skin=True), solids[:, 1]
    corner, spacing = (each[obstacles, None, :, None] for each in (grids.corners, grids.spacings))
    # Knees and elbows do much of the touching, and their skin does not move rigidly.
    world = skin_points(geometry, joints, solids[:, 0], slice(None), QUERY_POINTS, gathered_rows)
    frames = gathered_rows(joints, probes.carriers[1])[:, None]
    places = materialise(vectors.unrotate(frames, world - vectors.origins(frames)))
    astray_cm = relu(vectors.norm(places - corner - cells[chosen] * spacing) - _SAME_PLACE_CM)
    gaps_cm = (probes.distance_cm(places) + _GAP_FOR_STRAYING * astray_cm).min(1)
    kept = ramp(gaps_cm, _TOUCH_CM + _DOUBT_CM, _TOUCH_CM - _DOUBT_CM)
    return is_touching[chosen].sum(0), (kept * is_touching[chosen]).sum(0)


class ByFrame(NamedTuple):
    """A character's depths and slips are scaled to a person's height."""

    depth_cm: Float[np.ndarray, "frame"]
    below_cm: Float[np.ndarray, "frame"]
    """The floor, or a support."""
    soles_cm: Float[np.ndarray, "foot frame"]
    """Their heights over the floor, not scaled."""
    slips_cm: list[tuple[Float[np.ndarray, "part frame"], Bool[np.ndarray, "part frame"]]]
    """In 1/30 s, and when each should hold: of the feet, and then of any other parts that rest."""
    contacts: Float[np.ndarray, "frame"]
    lost: Float[np.ndarray, "frame"]


def measure_frames(
    copy: Copy, pose: Pose, frames: Int[np.ndarray, "frame"], fingers_bend: bool = False
) -> ByFrame:
    """On the host. Fingers are flat unless they are said to bend, or the source's do."""
    problem, tiler = copy.problem, copy.source.tiler
    geometry, timeline, targets = problem.geometry, problem.timeline, problem.targets
    following, touches = timeline.shifted(timeline.lag)[frames], targets["touch"]
    joints = pose.joints[..., frames], pose.joints[..., following]
    is_touching = touches.reach_cm[:, 0, frames] <= reach_cm(np.array(_TOUCH_CM)) + 1e-3
    given = touches.cells[..., frames], is_touching.astype(float)
    found = tiler.map_frames(check_frames, geometry, *joints, *given)

    hands = geometry.skeleton.blocks_named("hand")
    if fingers_bend or np.any(copy.source.clip.rotations[:, FIRST_FINGER:]):
        found.lowest_cm[hands] = found.bent_hands_cm
    feet, soles = targets["footing"].footwork, geometry.skeleton.blocks_named("foot")
    soles_cm = found.lowest_cm[soles]
    found.lowest_cm[soles] += SAG_CM - _SOLES_SAG_CM - feet.levels_cm[:, frames]
    below_cm = (SAG_CM - found.lowest_cm.min(0)).clip(min=0.0)
    slips = [(found.slips_cm, feet.grip)]
    if (rests := targets["bearing"].rests).grip.any():
        heights, _, moves = tiler.map_frames(read_bearers, geometry, *joints, joints[0])
        heights[: len(hands)] = found.lowest_cm[hands]
        below_cm = np.maximum(below_cm, (rests.levels_cm[:, frames] - heights).max(0))
        slips.append((np.hypot(moves[:, 0], moves[:, 1]), rests.grip))
    size, pace = _size(geometry), float(timeline.rate) / timeline.lag
    slips = [
        (size * pace * slip, np.minimum(grip[:, frames], grip[:, following]) > FIRM_GRIP)
        for slip, grip in slips
    ]
    lost = found.contacts - found.kept
    return ByFrame(size * found.depth_cm, size * below_cm, soles_cm, slips, found.contacts, lost)


def _size(geometry: BodyGeometry) -> float:
    return _JUDGED_HEIGHT_M / float(geometry.measures.height_m) if geometry.is_character else 1.0


def check(copy: Copy, pose: Pose, fingers_bend: bool = False) -> dict[str, float]:
    """The figures of `verdict.FIGURES`, and the frame in which the gravest of them peaks."""
    timeline = copy.problem.timeline
    judged = np.flatnonzero(timeline.mask)[:: timeline.lag]
    found = measure_frames(copy, pose, frames := judged[::_STRIDE], fingers_bend)
    figures = {
        "skin_depth_cm": found.depth_cm.max(),
        "floor_depth_cm": found.below_cm.max(),
        "slide_cm": max((slip * on).sum() / max(on.sum(), 1) for slip, on in found.slips_cm),
        "contacts_kept": 1 - found.lost.sum() / max(found.contacts.sum(), _FEWEST_CONTACTS),
    }
    scale = _size(copy.problem.geometry) * float(timeline.rate / timeline.lag) ** 2
    jitter, copys = (_jitter_cm(each, judged, scale) for each in (pose, copy.pose))
    ratios = (jitter.mean(1) + _LEAST_JITTER_CM) / (copys.mean(1) + _LEAST_JITTER_CM)
    figures["jitter_ratio"] = ratios.max()
    by_frame = {
        "skin_depth_cm": found.depth_cm,
        "floor_depth_cm": found.below_cm,
        "slide_cm": np.max([(slips * on).max(0) for slips, on in found.slips_cm], axis=0),
        "contacts_kept": found.lost,
        "jitter_ratio": np.pad((jitter - copys)[ratios.argmax()], (1, 0))[: len(judged) : _STRIDE],
    }
    shares = severities(figures)
    worst = frames[by_frame[max(shares, key=shares.__getitem__)].argmax()]
    return {name: float(value) for name, value in figures.items()} | {"worst_frame": int(worst)}


def _jitter_cm(pose: Pose, frames: Int[np.ndarray, "frame"], scale: float) -> Values:
    """(joint, frame), from the second frame to the last but one. A shorter clip has none."""
    places = pose.places_cm[:BODY_JOINTS, :, frames]
    return scale * vectors.norm(np.diff(places, 2)) if len(frames) > 2 else 0 * places[:, 0, :1]
