"""What a solve asks of a human body beyond what the terms measure.

A mean of squares forgives a few bad frames, and a viewer does not. A cartoon keeps the terms as
they are, since its flesh often cannot be parted.
"""

import numpy as np
from jaxtyping import Float, Int

from mpxjax.body.bearers import BEARERS, OTHERS
from mpxjax.body.geometry import QUERY_POINTS, BodyGeometry
from mpxjax.body.model import REST_UP
from mpxjax.energy.footwork import eased
from mpxjax.energy.presets import Weights
from mpxjax.energy.problem import Problem, is_cartoon
from mpxjax.energy.straddling import straddle_cm
from mpxjax.energy.terms.clearance import Allowances
from mpxjax.energy.tiles import Constant, Tiler
from mpxjax.geometry.arrays import Values, namespace, ramp, relu

_GIVE_CM, _SOFT_RUNS = 0.1, 3
_CREASE = 0.54
"""Of a thigh's skin, from the knee. Above this it folds into the trunk at the hip."""
_CREASE_SLOPE = 2.0
_ANY_DEPTH_CM, _STEERED_STILLNESS = 50.0, 8.0
_LEAST_REACH_CM, _LATER_RELEASE_CM, _MORE_STRAY_CM = 0.9, 2.0, 2.0
_WRIST_STIFFNESS, _FREE_REACH_CM = 100.0, (12.0, 40.0)
"""Those are the reaches of a hand that is 5 and 12 cm from the body in the source."""


def strict(problem: Problem, weights: Weights, tiler: Tiler, is_steered: bool = False) -> Problem:
    """The problem that a solve descends. `is_steered` says that a user has terms in it."""
    geometry = problem.geometry
    is_lenient = geometry.is_character * is_cartoon(geometry.measures).astype(
        geometry.is_character.dtype
    )
    problem = problem.replace(strictness=1 - is_lenient)
    if "touch" in weights:
        problem = _with_more_touches(problem)
    if {"manner", "touch", "footing"} <= weights.keys() and not is_steered:
        problem = _with_manner_held(problem)
    if "steadiness" in weights and is_steered:  # A still body must be free to do as it is told.
        usual = problem.targets["steadiness"]
        lively = usual.replace(
            stillness=Constant(usual.stillness.value.clip(max=_STEERED_STILLNESS))
        )
        problem = problem.replace(targets=problem.targets | {"steadiness": lively})
    return _with_flesh_parted(problem, weights, tiler) if "clearance" in weights else problem


def eased_in(problem: Problem, runs: Int[Values, ""]) -> dict[str, Float[Values, ""]]:
    """The share of its weight after so many runs, of each term that does not start with all of it.

    At full stiffness from the start, `clearance` would throw a buried limb out on any side.
    """
    doublings = (runs - _SOFT_RUNS).clip(max=0).astype(problem.strictness.dtype)
    return {"clearance": problem.if_strict(2.0**doublings)}


def _with_more_touches(problem: Problem) -> Problem:
    """Sparse points overstate a gap, so what nearly touches is held too. All may stray further."""
    touches = problem.targets["touch"]
    reach_cm = (touches.reach_cm - _LATER_RELEASE_CM).clip(min=_LEAST_REACH_CM)
    touches = touches.replace(
        reach_cm=touches.reach_cm + problem.strictness * (reach_cm - touches.reach_cm),
        radius_cm=touches.radius_cm + problem.strictness * _MORE_STRAY_CM,
    )
    return problem.replace(targets=problem.targets | {"touch": touches})


def _with_manner_held(problem: Problem) -> Problem:
    """A forearm that must touch or clear something would else swing a free hand twice as far."""
    skeleton, targets, xp = problem.geometry.skeleton, problem.targets, namespace(problem.root_cm)
    of_hands = ((skeleton.touch_probes == hand).any(1) for hand in skeleton.blocks_named("hand"))
    reach_cm = xp.stack([targets["touch"].reach_cm[own, 0].min(0) for own in of_hands])
    bears = eased(problem.timeline, targets["bearing"].rests.grip[: len(reach_cm)])
    is_free = problem.strictness * ramp(reach_cm, *_FREE_REACH_CM) * (1 - bears)
    held = {"wrist_stiffness": _WRIST_STIFFNESS * is_free, "is_unsteered": problem.strictness}
    return problem.replace(targets=targets | {"manner": targets["manner"].replace(**held)})


def _with_flesh_parted(problem: Problem, weights: Weights, tiler: Tiler) -> Problem:
    geometry, xp = problem.geometry, namespace(problem.root_cm)
    skeleton, is_strict, targets = geometry.skeleton, problem.strictness > 0, dict(problem.targets)
    usual: Allowances = targets["clearance"]
    movers, obstacles = skeleton.skin_probes.T
    on_trunk = np.isin(obstacles, skeleton.trunk_blocks)
    in_belly = on_trunk & np.isin(movers, skeleton.blocks_named("thigh"))

    depths_cm = relu(geometry.rest_overlap_cm[skeleton.skin_pairs, None]) + _GIVE_CM
    thighs_cm = depths_cm[skeleton.is_between_thighs.argmax(), 0]
    for chosen, depth_cm in (
        (np.isin(movers, skeleton.extremities), usual.depths_cm.value),
        (on_trunk, _ANY_DEPTH_CM),
        (in_belly, _belly_cm(geometry)),
    ):
        depths_cm = xp.where(chosen[:, None], depth_cm, depths_cm)
    depths_cm = xp.maximum(depths_cm, geometry.skin_overlap_cm[:, None])
    # The rigid torso misses the lowest of a belly, which the whole trunk has.
    obstacles = xp.where(in_belly & is_strict, skeleton.trunk, obstacles)
    pressed_cm = usual.pressed_cm
    if {"footing", "touch"} <= weights.keys():
        shift_cm, left_cm = straddle_cm(problem, thighs_cm, tiler)
        pressed_cm = xp.where(skeleton.is_between_thighs[:, None], left_cm[None], 0.0)
        # Legs that dangle from a seat could leave the belly only by sinking into that seat.
        seated = targets["bearing"].rests.weighs[BEARERS[OTHERS].index("seat")]
        dangles = seated * (1 - targets["footing"].footwork.grip.max(0))
        pressed_cm += xp.where(in_belly[:, None], _ANY_DEPTH_CM * dangles[None], 0.0)
        shift_cm = xp.where(is_strict & (xp.asarray(weights["clearance"]) > 0), shift_cm, 0.0)
        footing = targets["footing"]
        targets["footing"] = footing.replace(paths_cm=footing.paths_cm + shift_cm)
    targets["clearance"] = Allowances(
        Constant(xp.stack([movers, obstacles], 1)),
        Constant(xp.where(is_strict, depths_cm, usual.depths_cm.value)),
        problem.strictness * pressed_cm,
    )
    return problem.replace(targets=targets)


def _belly_cm(geometry: BodyGeometry) -> Float[Values, "probe point"]:
    """How deep each of a mover's points may lie in the trunk, if that mover is a thigh."""
    heights = geometry.skin.points_cm[geometry.skeleton.skin_probes[:, 0], :QUERY_POINTS, REST_UP]
    heights = heights - heights.min(1, keepdims=True)
    return _GIVE_CM + _CREASE_SLOPE * relu(heights - _CREASE * heights.max(1, keepdims=True))
