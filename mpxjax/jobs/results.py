"""From a pose of a pair's problem to its `Result`."""

import numpy as np
from jaxtyping import Float

from mpxjax.body.anatomy import BODY_JOINTS
from mpxjax.body.bearers import HANDS
from mpxjax.body.body import Body
from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy.checking import CHECKED_TERMS, check
from mpxjax.energy.problem import Copy, Pose
from mpxjax.energy.quality import QUALITY_TERMS, quality
from mpxjax.geometry import rotations, vectors
from mpxjax.geometry.arrays import on_host
from mpxjax.motion.fingers.bending import Ground, bent_fingers
from mpxjax.motion.result import Result

Fingers = Float[np.ndarray, "frame 30 3"]

RESULT_TERMS = (*QUALITY_TERMS, *CHECKED_TERMS)
"""Those whose targets a result's figures need."""


def published_figures(copy: Copy, pose: Pose) -> dict[str, float]:
    figures = quality(copy.problem, pose, copy.source.tiler)
    return {name: float(value) for name, value in figures.items()}


def result_of(copy: Copy, pose: Pose, body: Body, fingers_bend: bool = False) -> Result:
    """With the source's fingers, and whatever its figures."""
    after, before = published_figures(copy, pose), published_figures(copy, copy.pose)
    after |= check(copy, pose, fingers_bend)
    motion = _motion(copy, pose)
    return Result(
        copy.source.clip, body, "optimised", *motion, after, before, unreached=copy.unreached
    )


def copy_as_result(copy: Copy, body: Body) -> Result:
    figures = published_figures(copy, copy.pose) | check(copy, copy.pose)
    return Result(copy.source.clip, body, "copy", *_motion(copy, copy.pose), {}, figures)


def fingers_for(copy: Copy, body: Body, pose: Pose) -> Fingers:
    """Relaxed, and bent clear of what is in their way."""
    clip, before, after = copy.source.clip, copy.source.pose.joints, pose.joints
    levels_cm, rests = copy.placement.levels_cm[HANDS], copy.placement.rests[HANDS]
    ground = Ground(*map(np.asarray, (levels_cm, rests * clip.bearing.presses.T, rests)))
    return bent_fingers(clip, np.asarray(before), on_host(body), np.asarray(after), ground)


def _motion(copy: Copy, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
    """A result's rotations and joints. Corrections apply in float64, and a zero changes no bit."""
    turns = np.asarray(pose.corrections_rad, np.float64)
    local = rotations.log(rotations.multiply(copy.problem.rotations, rotations.exp(turns)))
    rotvecs, changed = np.array(copy.source.clip.rotations), np.expand_dims(turns.any(1).T, -1)
    is_stiff = np.any(copy.problem.geometry.is_stiff)
    np.copyto(rotvecs[:, : len(turns)], local.transpose(2, 0, 1), where=changed | is_stiff)
    joints_cm = vectors.origins(pose.joints).transpose(2, 0, 1).astype(np.float64)
    return rotvecs, joints_cm[:, :BODY_JOINTS] / CM_PER_M + copy.problem.origin_m.value
