"""The manifest's quality figures. They are exact, and `docs/formats.md` defines each."""

import numpy as np

from mpxjax.energy.depths import excess_depths
from mpxjax.energy.landmarks import block_centres, lean_parts, sole_corners, toes
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.terms.balance import imbalance_cm
from mpxjax.energy.terms.effort import effort, mean_effort
from mpxjax.energy.terms.lean import lean, lean_deg
from mpxjax.energy.terms.penetration import penetration
from mpxjax.energy.tiles import Tiler
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values

QUALITY_TERMS = (penetration, effort, lean)
"""Those whose targets the figures need."""


def quality(problem: Problem, pose: Pose, tiler: Tiler) -> dict[str, Values]:
    timeline, targets, real = problem.timeline, problem.targets, problem.timeline.mask[None]
    excess_cm = tiler.map_frames(
        excess_depths, problem.geometry, pose.joints, targets["penetration"]
    )
    centres_cm = block_centres(problem, pose)
    unbalanced = imbalance_cm(problem, centres_cm, sole_corners(problem, pose)) > 0
    stance = timeline.throughout(problem.pinned, order=2)
    jitter = vectors.norm(timeline.difference(toes(problem, pose), 2))
    turns_deg = vectors.norm(pose.corrections_rad) * float(np.degrees(1))
    return {
        "pen_max": (real * excess_cm).max(),
        "effort_ratio": mean_effort(problem, centres_cm) / targets["effort"],
        "bal_viol": unbalanced.sum(dtype=real.dtype) / problem.planted.max(0).sum().clip(min=1.0),
        "toe_jitter": (stance * jitter).sum() / stance.sum().clip(min=1.0),
        "rot_dev_mean": timeline.mean(turns_deg).mean(),
        "rot_dev_max": (real * turns_deg).max(),
        "root_dev": timeline.mean(vectors.norm(pose.root_offset_cm)),
        "lean_fwd": timeline.mean(lean_deg(targets["lean"], lean_parts(problem, pose))[0]),
        "lean_fwd_tgt": targets["lean"].means_deg.value[0, 0],
    }
