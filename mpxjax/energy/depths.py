"""The exact depth of each pair of rigid blocks, with no look-up where they are clearly apart."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.overlap import Probes
from mpxjax.energy.tiles import Constant
from mpxjax.geometry import fields, vectors
from mpxjax.geometry.arrays import Values, materialise, relu
from mpxjax.motion.copy import Joints

_PROBES_AT_ONCE = 4

_Search = tuple[Int[Values, ""], Float[Values, "probe frame"]]


def excess_depths(
    geometry: BodyGeometry, joints: Joints, least_cm: Constant
) -> Float[Values, "pair frame"]:
    """A stage: by how much each pair, in either direction, is deeper than `least_cm`.

    The near probes are sorted to the front, and a loop stops after them. Unlike a `cond` for each,
    that still saves the work under `vmap`.
    """
    probes = Probes.all(geometry, joints, on_skin=False)
    near = _boxes_meet(probes, jnp.tile(least_cm.value, 2)).any(1)
    order = jnp.pad(jnp.argsort(~near), (0, _PROBES_AT_ONCE))

    def look_up(search: _Search) -> _Search:
        first, depths = search
        chosen = jax.lax.dynamic_slice_in_dim(order, first, _PROBES_AT_ONCE)
        found = probes[chosen].depths_cm().max(1)
        return first + _PROBES_AT_ONCE, jax.lax.dynamic_update_slice_in_dim(depths, found, first, 0)

    start: _Search = jnp.zeros((), int), jnp.zeros((len(order), joints.shape[-1]), joints.dtype)
    _, depths = jax.lax.while_loop(lambda search: search[0] < near.sum(), look_up, start)
    unsorted = depths[jnp.argsort(order[:-_PROBES_AT_ONCE])]
    return relu(jnp.maximum(*jnp.split(unsorted, 2)) - least_cm.value[:, None])


def _boxes_meet(probes: Probes, least_cm: Values) -> Bool[Values, "probe frame"]:
    """False where one of six axes parts the box of a mover's points from its obstacle's core."""

    def centre_and_half(low: Values, high: Values) -> tuple[Values, Values]:
        return materialise(((high + low)[..., None] / 2, (high - low)[..., None] / 2))

    points, (movers, obstacles) = probes.geometry.query_points_cm, probes.solids.T
    centre, half = centre_and_half(points.min(1)[movers], points.max(1)[movers])
    core_centre, core_half = centre_and_half(
        *fields.core_boxes(probes.geometry.fields_cm, obstacles, least_cm)
    )
    relative = probes.relative
    gap = materialise(vectors.apply(relative, centre) - core_centre)
    in_obstacle = jnp.abs(gap) <= core_half + vectors.rotate(jnp.abs(relative), half)
    in_mover = jnp.abs(vectors.unrotate(relative, gap)) <= half + vectors.unrotate(
        jnp.abs(relative), core_half
    )
    return functools.reduce(jnp.logical_and, vectors.components(in_obstacle & in_mover))
