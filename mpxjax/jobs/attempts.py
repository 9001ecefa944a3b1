"""One pair's result: a solve, a gentler one if that fails or buries a limb, and then the copy."""

import functools
import logging
import math

import jax
import numpy as np
from jaxtyping import Float

from mpxjax.body.anatomy import FIRST_FINGER
from mpxjax.body.body import Body
from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy.checking import check
from mpxjax.energy.joints import joint_positions
from mpxjax.energy.preparation import prepare, study
from mpxjax.energy.presets import TERMS, terms_named
from mpxjax.energy.problem import Copy, Pose, Problem, Source
from mpxjax.energy.strictness import strict
from mpxjax.energy.term import ResidualTerm
from mpxjax.energy.tiles import Constant, Tiler
from mpxjax.energy.user_terms import Extras, Term
from mpxjax.geometry import rotations
from mpxjax.geometry.arrays import on_host
from mpxjax.jobs.method import Method
from mpxjax.jobs.results import RESULT_TERMS, copy_as_result, fingers_for, result_of
from mpxjax.jobs.rooms import Obstacles
from mpxjax.motion.clip import Clip
from mpxjax.motion.pins import Pin
from mpxjax.motion.result import Result, is_own_body
from mpxjax.motion.skating import without_skating
from mpxjax.motion.verdict import severities
from mpxjax.solve.extraction import BURIED_CM, extracted
from mpxjax.solve.optimise import SOLVERS, Descent, solve

_RETRY_MARGIN_CM = 0.7
"""A penalty leaves a little of what it pushes against, so a retry aims inside the allowance."""
_PIN_HOLDS_CM, _DEEPER_CM = 1.0, 2.0

_log = logging.getLogger(__name__)


def studied(clip: Clip, method: Method, tiler: Tiler) -> Source:
    clip = without_skating(on_host(clip)) if method.clean else clip
    return study(on_host(clip), _terms(method), tiler)


def retargeted(source: Source, body: Body, method: Method) -> Result:
    copy = _prepared(source, body, method, _terms(method))
    problem, schedule, tiler = copy.problem, SOLVERS[method.solver], source.tiler
    weights, extras = method.weights, Extras.of(method.terms, problem)
    if method.clean and "touch" in weights and is_own_body(source.clip, body):
        # Real touches stay by themselves, and a buried limb would be held where it went in.
        weights = weights | {"touch": 0.0}
    fingers = functools.partial(fingers_for, copy, body)
    room = method.scene and Obstacles.of(method.scene, copy, body, method.scenery, fingers)

    def solved(problem: Problem, extras: Extras) -> Pose:
        pose, start = solve(problem, weights, schedule, tiler, extras).pose, copy.problem.rotations
        if problem.rotations is start:
            return pose
        # The second attempt starts elsewhere, but a result's corrections are to the copy.
        turns_rad = rotations.between(start, pose.rotations) * problem.timeline.mask
        return pose.replace(corrections_rad=turns_rad)

    is_our_own = not (method.terms or copy.is_unlike)
    may_extract = is_our_own and "touch" in weights and weights.get("clearance")
    fingers_bend = method.preset == "refined"
    passed: list[tuple[Result, Pose]] = []
    for is_last in (False, True):
        pose = room.avoided(solved, problem, extras) if room else solved(problem, extras)
        is_finite = np.isfinite(pose.joints).all()
        result = result_of(copy, pose, body, fingers_bend) if is_finite else None
        is_buried = may_extract and result and result.quality["skin_depth_cm"] > BURIED_CM
        if result and _passes(result, copy, method):
            passed.append((result, pose))
        if is_last or (passed and not is_buried):
            break
        if is_buried:
            problem = extracted(problem, copy, pose)
        stricter = Constant(problem.targets["penetration"].value - _RETRY_MARGIN_CM)
        problem = problem.replace(targets={**problem.targets, "penetration": stricter})
        schedule = schedule.gentler()
    if passed:
        result, pose = min(passed, key=lambda each: max(severities(each[0].quality).values()))
        if fingers_bend:
            result.rotations[:, FIRST_FINGER:] = fingers(pose)
        _warn_of_missed_pins(result, np.asarray(joint_positions(problem, pose)), method)
        return room.noted(result, pose) if room else result
    if method.terms:
        _log.warning(
            "%s on %s is the geometric copy, and keeps none of your terms: they gave no finite "
            "result, or put a limb deep into the body.",
            *(source.clip.name, body.name),
        )
    result = copy_as_result(copy, body)
    return room.noted(result, copy.pose) if room else result


def history(
    clip: Clip, body: Body, method: Method, tiler: Tiler
) -> tuple[np.ndarray, dict[str, Float[np.ndarray, "record"]]]:
    """Solves a pair a run at a time. Gives step numbers, and each exact weighted term at them."""
    source, terms = studied(clip, method, tiler), terms_named(method.weights)
    problem = _prepared(source, body, method, terms).problem
    descended = strict(problem, method.weights, tiler)
    descent = Descent(descended, method.weights, SOLVERS[method.solver], tiler)
    states = [descent.start]
    while not descent.has_ended(states[-1]):
        states.append(descent.advance(states[-1], runs=1))
    exact = jax.jit(lambda problem, pose: [term(problem, pose) for term in terms])
    values = np.array([exact(problem, descent.pose(state)) for state in states]).T
    steps = SOLVERS[method.solver].steps_after(np.arange(len(states)))
    weighted = {t.name: method.weights[t.name] * v for t, v in zip(terms, values, strict=True)}
    return np.asarray(steps), weighted


def _prepared(source: Source, body: Body, method: Method, terms: list[ResidualTerm]) -> Copy:
    world = method.scenery, method.scene
    return prepare(source, on_host(body.geometry), terms, method.lean_slopes, *world)


def _terms(method: Method) -> list[ResidualTerm]:
    """Those whose targets are needed. A user's function of the whole clip may call any."""
    may_call_any = any(isinstance(each, Term) and each.reach is None for each in method.terms)
    return [*terms_named(TERMS if may_call_any else method.weights), *RESULT_TERMS]


def _warn_of_missed_pins(
    result: Result, joints_m: Float[np.ndarray, "frame joint 3"], method: Method
) -> None:
    for pin in (each for each in method.terms if isinstance(each, Pin)):
        frames = pin.frames_in(len(joints_m))
        placed = joints_m[frames, result.body.geometry.skeleton.joint(pin.joint)]
        misses_cm = CM_PER_M * np.linalg.norm(placed - pin.position_m, axis=1)
        if (misses_cm := misses_cm * result.clip.mask[frames]).max() > _PIN_HOLDS_CM:
            _log.warning(
                "%s on %s: %s is %.1f cm from its pin in frame %d, which may be out of reach.",
                *(result.clip.name, result.body.name, pin.joint),
                *(misses_cm.max(), frames[misses_cm.argmax()]),
            )


def _passes(result: Result, copy: Copy, method: Method) -> bool:
    """Whether it is no deeper than its copy, by the measure that its objective goes by."""
    after, before = result.quality, result.copy_quality
    if not math.isfinite(sum(after.values())):
        return False
    # A cartoon's rigid blocks meet where no term parts them, such as head and thigh.
    if method.weights.get("penetration", 0.0) > 0 and not copy.is_unlike:
        return after["pen_max"] <= before["pen_max"]
    if not method.weights.get("clearance") or after["skin_depth_cm"] <= _DEEPER_CM:
        return True
    # A body that is lifted out of the floor may well be folded tighter for it.
    before = check(copy, copy.pose)
    return after["skin_depth_cm"] <= before["skin_depth_cm"] + before["floor_depth_cm"] + _DEEPER_CM
