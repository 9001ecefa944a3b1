"""The passes that follow a descent. Each ends a term's work frame by frame, if it has a weight."""

from collections.abc import Callable, Mapping

from jax.typing import ArrayLike

from mpxjax.energy.posing import corrected
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.tiles import Tiler
from mpxjax.geometry.arrays import Values, namespace
from mpxjax.motion.copy import shifted
from mpxjax.solve import steadying
from mpxjax.solve.settling import settle

_MOST_LIFT_CM, _MORE_SETTLINGS = 0.5, 4


def grounded(problem: Problem, pose: Pose, weights: Mapping[str, ArrayLike], tiler: Tiler) -> Pose:
    """Each step is linear, and moves what the others have put right, so some are taken again."""
    xp = namespace(problem.root_cm)
    strength = {name: xp.asarray(xp.asarray(w) > 0, dtype=float) for name, w in weights.items()}

    def repeated(step: Callable[[Pose], Pose], pose: Pose, times: int, if_so: Values) -> Pose:
        start = pose, times * xp.asarray(if_so, dtype=int)
        return tiler.repeat(lambda at: (step(at[0]), at[1] - 1), start, lambda at: at[1] <= 0)[0]

    def settled(pose: Pose) -> Pose:
        if "footing" not in weights:
            return pose
        turns = settle(problem, pose, strength["footing"], tiler)
        return moved(problem, turns, pose.root_offset_cm, tiler)

    def lifted(pose: Pose) -> Pose:
        offset = pose.root_offset_cm + strength["floor"] * steadying.lift_cm(problem, pose, tiler)
        return settled(moved(problem, pose.corrections_rad, offset, tiler))

    def steadied(pose: Pose, times: int) -> Pose:
        def step(pose: Pose) -> Pose:
            moves = steadying.steadied(problem, pose, strength["footing"], tiler)
            return moved(problem, *moves, tiler)

        if "footing" not in weights:
            return pose
        return repeated(step, pose, times, problem.targets["bearing"].rests.grip.any())

    def with_rise(pose: Pose) -> tuple[Pose, Values]:
        share = strength["floor"] * strength["footing"]
        return pose, share * steadying.last_lift_cm(problem, pose, tiler)

    pose = settled(steadied(pose, 2))
    if "floor" in weights:
        pose = repeated(lifted, pose, 2, steadying.is_near_floor(problem, pose))
    pose = steadied(pose, 1)
    if {"floor", "footing"} <= weights.keys():
        # A body that was pushed down has its feet deeper than one step brings them back from.
        pose, rise_cm, _ = tiler.repeat(
            lambda at: (*with_rise(settled(at[0])), at[2] - 1),
            (*with_rise(pose), xp.asarray(_MORE_SETTLINGS)),
            lambda at: (at[2] <= 0) | ~(at[1].max() > _MOST_LIFT_CM),
        )
        offset_cm = pose.root_offset_cm + rise_cm
        pose = pose.replace(joints=shifted(pose.joints, rise_cm), root_offset_cm=offset_cm)
    return pose


def moved(problem: Problem, turns_rad: Values, offset: Values, tiler: Tiler) -> Pose:
    """A T-pose stays as it is."""
    real = problem.timeline.mask[None]
    moves = turns_rad * real[None], offset * real
    return tiler.map_frames(corrected, problem.geometry, problem.rotations, problem.root_cm, *moves)
