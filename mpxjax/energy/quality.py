"""The manifest's quality figures. They are exact, and `docs/formats.md` defines each."""

import jax.numpy as jnp

from mpxjax.body.anatomy import CORRECTED_JOINTS
from mpxjax.energy import published
from mpxjax.energy.overlap import pair_depths_cm
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.energy.published import Scalar


def quality(problem: Problem, pose: Pose) -> dict[str, Scalar]:
    source, timeline = problem.source, problem.source.timeline
    real = timeline.mask[None]
    depths_cm = pair_depths_cm(problem.geometry, pose.joints, timeline.mask)
    excess_cm = depths_cm - problem.allowance_cm[:, None]
    unbalanced = (published.imbalance_cm(problem, pose) > 0).astype(real.dtype)
    stance = timeline.throughout(source.pinned, order=2)
    jitter = timeline.acceleration(pose.toes_cm).norm()
    turns_deg = jnp.degrees(pose.corrections_rad.norm())
    return {
        "pen_max": jnp.max(real * excess_cm, initial=0.0),
        "effort_ratio": published.effort_ratio(problem, pose),
        "bal_viol": unbalanced.sum() / jnp.maximum(source.planted.max(0).sum(), 1.0),
        "toe_jitter": jnp.sum(stance * jitter) / jnp.maximum(stance.sum(), 1.0),
        "rot_dev_mean": timeline.mean(turns_deg) / CORRECTED_JOINTS,
        "rot_dev_max": jnp.max(real * turns_deg),
        "root_dev": timeline.mean(pose.root_offset_cm.norm()),
        "lean_fwd": published.mean_lean_deg(problem, pose)[0],
        "lean_fwd_tgt": published.lean_targets_deg(problem)[0],
    }
