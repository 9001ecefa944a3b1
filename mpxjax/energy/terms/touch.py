"""Keeps the source's self-contacts, at the corresponding places on the new skin."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mpxjax._pytree import Node
from mpxjax.body.geometry import QUERY_POINTS, BodyGeometry
from mpxjax.energy.extremes import greatest_with_index, pick
from mpxjax.energy.gaps import GapMeasure, Gaps
from mpxjax.energy.overlap import Probes
from mpxjax.energy.problem import Copy, Pose, Problem, Source
from mpxjax.energy.quantity import Linearised, Quantity
from mpxjax.energy.skin import RELEASE, reach_cm
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.energy.terms.clearance import FLESH_CM
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, materialise, only_if, ramp, relu, rows
from mpxjax.geometry.fields import Distances, Places
from mpxjax.geometry.storing import stored
from mpxjax.motion.copy import Joints

_TOUCHES_A_FRAME, _KEPT_PROBES = 8, 12
_PLACE_RADIUS_CM = 3.0
_NO_TOUCH_CM = 1e4
_MOST_SLIP_CM = 10.0
_MOST_MOVE = 0.6
"""Of the limb's span."""
_STRICTER, _YIELD_CM = 9.0, 1.5


class Touches(Node):
    """Where each pair of solids that can touch is nearest in the source."""

    points: Int[Values, "probe 1 frame"]
    """The mover's nearest skin point."""
    cells: Float[Values, "probe 1 3 frame"]
    """The place that it touches, in cells of the obstacle's field, which scale with the body."""
    reach_cm: Float[Values, "probe 1 frame"]
    """How far apart they may be."""
    radius_cm: Float[Values, "probe 1 frame"]
    """How much further from that place the point may stray."""


def _probes(geometry: BodyGeometry, joints: Joints) -> Probes:
    return Probes(geometry, joints, jnp.asarray(geometry.skeleton.touch_probes), on_skin=True)


def _grids(probes: Probes | Gaps) -> tuple[Places, Places]:
    grids, obstacles = probes.geometry.fields_cm, probes.solids[:, 1]
    return grids.corners[obstacles, None, :, None], grids.spacings[obstacles, None, :, None]


def _onto_skin(probes: Probes, places_cm: Places) -> Places:
    def step(_: Array, places: Places) -> Places:
        distances, normals = probes.distance_and_normal(places)
        return places - normals * (distances / vectors.dot(normals, normals).clip(0.5))[:, :, None]

    return jax.lax.fori_loop(0, 2, step, places_cm)


def find_touches(geometry: BodyGeometry, joints: Joints) -> Touches:
    """A stage: the nearest place of each probe. Only a frame's closest few count as touches."""
    probes = _probes(geometry, joints)
    depths_cm, points = greatest_with_index(probes.depths_cm(), 1)
    least_cm = jax.lax.top_k(depths_cm[:, 0].T, _TOUCHES_A_FRAME)[0][None, None, :, -1]
    touched = _onto_skin(probes, probes.places_cm(pick(probes.points_cm, points)))
    corner, spacing = _grids(probes)
    reach = jnp.where(depths_cm >= least_cm, reach_cm(-depths_cm), _NO_TOUCH_CM)
    return Touches(
        points, (touched - corner) / spacing, reach, jnp.full_like(reach, _PLACE_RADIUS_CM)
    )


def _study(source: Source) -> Touches:
    return source.tiler.map_frames(find_touches, source.problem.geometry, source.pose.joints)


def _linearise(problem: Problem, pose: Pose) -> Linearised:
    """On the touches that are tightest in the source."""
    touches: Touches = problem.targets["touch"]
    _, chosen = jax.lax.top_k((1 / touches.reach_cm**2).sum((1, 2)), _KEPT_PROBES)
    touches = jax.tree.map(lambda leaf: materialise(leaf[chosen]), touches)
    probes = _probes(problem.geometry, pose.joints)[chosen]
    places = materialise(probes.places_cm(pick(probes.points_cm, touches.points)))
    gaps, normals = probes.distance_and_normal(places)
    corner, spacing = _grids(probes)
    astray = materialise(places - corner - touches.cells * spacing)
    distances = vectors.norm(astray)
    values = _beyond_reach_cm(touches, gaps, distances)
    gradients = jnp.concatenate([normals, astray / distances.clip(1e-3)[:, :, None]], 1)
    return probes.linearised(problem, pose, values, places, gradients)


def _of_every_probe(problem: Problem, gaps: Gaps) -> Touches:
    """The touches in the order of `gaps`. A probe that cannot touch is out of reach."""
    is_same = (gaps.solids[:, None] == problem.geometry.skeleton.touch_probes[None]).all(-1)
    touches: Touches = jax.tree.map(lambda leaf: leaf[is_same.argmax(1)], problem.targets["touch"])
    can_touch = is_same.any(1)[:, None, None]
    return touches.replace(reach_cm=jnp.where(can_touch, touches.reach_cm, _NO_TOUCH_CM))


def _touching_cm(problem: Problem, gaps: Gaps) -> Places:
    points_cm = problem.geometry.skin.points_cm[gaps.solids[:, 0], :QUERY_POINTS]
    return pick(points_cm, _of_every_probe(problem, gaps).points)


def _openings_cm(problem: Problem, gaps: Gaps, places: Places, gaps_cm: Distances) -> Array:
    touches, (corner, spacing) = _of_every_probe(problem, gaps), _grids(gaps)
    astray_cm = vectors.norm(stored(places - corner - touches.cells * spacing))
    return _beyond_reach_cm(touches, gaps_cm, astray_cm)


def _beyond_reach_cm(touches: Touches, gaps_cm: Distances, astray_cm: Distances) -> Array:
    return jnp.concatenate([gaps_cm, astray_cm - touches.radius_cm], 1) - touches.reach_cm


def onto_this_skin(geometry: BodyGeometry, joints: Joints, cells: Places) -> Places:
    """A stage: the same cells of another body's fields lie only near its skin."""
    probes = _probes(geometry, joints)
    corner, spacing = _grids(probes)
    return (_onto_skin(probes, corner + cells * spacing) - corner) / spacing


def loosened(geometry: BodyGeometry, joints: Joints, touches: Touches, most_cm: Array) -> Touches:
    """A stage, for unlike bodies: a touch slips along the skin where the limb is too short for it.

    It lets go if that is not enough, if its place is buried in the trunk, or if it is far away.
    """
    probes, skeleton, skin = _probes(geometry, joints), geometry.skeleton, geometry.skin
    corner, spacing = _grids(probes)
    places, movers = corner + touches.cells * spacing, probes.solids[:, 0]
    points = pick(probes.points_cm, touches.points)
    apart = vectors.norm(probes.places_cm(points) - places)
    # Limbs are straight at rest.
    from_roots = skin.joints_cm[skeleton.block_carriers] - skin.joints_cm[skeleton.limb_roots]
    spans = vectors.norm(points + from_roots[movers, None, :, None])

    trunk = joints[skeleton.carriers[skeleton.trunk]][None]
    roots, obstacles = jnp.asarray(skeleton.limb_roots)[movers], probes.carriers[1]
    start = vectors.origins(vectors.seen_from(trunk, rows(joints, roots)))[:, None]
    end = vectors.apply(vectors.seen_from(trunk, rows(joints, obstacles))[:, None], places)
    in_trunk = dataclasses.replace(
        probes, solids=jnp.asarray(probes.solids).at[:, 1].set(skeleton.trunk)
    )
    halfway, buried = (relu(-in_trunk.distance_cm(at)) for at in ((start + end) / 2, end))
    short = relu(jnp.hypot(vectors.norm(end - start), 2 * halfway) - spans)

    slip = jnp.minimum(short, _MOST_SLIP_CM)
    far = relu(apart - jnp.minimum(_MOST_MOVE * spans, most_cm))
    return touches.replace(
        radius_cm=touches.radius_cm * (1 + ramp(apart, 0.0, _MOST_SLIP_CM)) + slip,
        reach_cm=touches.reach_cm + RELEASE * (short - slip + relu(buried - FLESH_CM) + far),
    )


def _prepare(copy: Copy, touches: Touches) -> Touches:
    tiler, on_body = copy.source.tiler, (copy.problem.geometry, copy.pose.joints)
    moved = touches.replace(cells=tiler.map_frames(onto_this_skin, *on_body, touches.cells))
    loosen = functools.partial(tiler.map_frames, loosened, *on_body, moved, copy.most_move_cm)
    return only_if(copy.is_unlike, loosen, moved)


@term(Quantity(GapMeasure(_touching_cm, _openings_cm), _linearise), study=_study, prepare=_prepare)
def touch(problem: Problem, _: Touches, beyond_reach_cm: Values) -> Residuals:
    """Opening of the source's self-contacts, plus 0.1 × their straying over the skin, in cm²."""
    # A strict solve holds a touch more firmly, but its pull stops growing as it opens. Otherwise
    # one that cannot be had would bend the whole body, and drag its limb into the flesh.
    opened = problem.strictness * relu(beyond_reach_cm) / _YIELD_CM
    eased = jax.lax.rsqrt(jnp.sqrt(1 + opened**2))
    weights = problem.if_strict(_STRICTER) * np.array([[1.0], [0.1]])
    yield Residual(beyond_reach_cm * eased, weights, one_sided=True)
