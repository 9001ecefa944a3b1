"""What is wrong with a motion in each frame, measured as the manifest's figures are."""

import dataclasses
from typing import Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.checking import FIRM_GRIP, measure_frames
from mpxjax.energy.overlap import Probes
from mpxjax.energy.problem import Copy, Pose
from mpxjax.geometry.arrays import relu
from mpxjax.motion.copy import Joints
from mpxjax.motion.verdict import LIMITS

TINT_CM = (LIMITS["skin_depth_cm"] / 2, LIMITS["skin_depth_cm"])
"""The depth at which skin starts to redden, and at which it is fully red."""

Feet = Float[np.ndarray, "foot frame"]


@dataclasses.dataclass(frozen=True)
class Faults:
    skin_depth_cm: Float[np.ndarray, "frame"]
    point_depth_cm: Float[np.ndarray, "frame point"]
    """Of each block's points of skin. None is deeper than its frame's `skin_depth_cm`."""
    floor_depth_cm: Float[np.ndarray, "frame"]
    """Below the floor, or into a support."""
    is_standing: Bool[np.ndarray, "foot frame"]
    """The source's foot grips the floor or a support."""
    levels_cm: Feet
    """The height of that support."""
    slide_cm: Feet
    """In 1/30 s, while it stands."""
    foot_height_cm: Feet
    """Over its support."""

    @classmethod
    def of(cls, copy: Copy, pose: Pose, fingers_bend: bool) -> Self:
        """`copy` has the targets of `CHECKED_TERMS`. A character is scaled to a person's height."""
        problem, real = copy.problem, np.asarray(copy.problem.timeline.mask)
        found = measure_frames(copy, pose, np.arange(len(real)), fingers_bend)
        feet, (slips_cm, holds) = problem.targets["footing"].footwork, found.slips_cm[0]
        is_standing, levels_cm = np.asarray(feet.grip) > FIRM_GRIP, np.asarray(feet.levels_cm)
        points_cm = copy.source.tiler.map_frames(_depths_cm, problem.geometry, pose.joints)
        return cls(
            skin_depth_cm=real * found.depth_cm,
            point_depth_cm=(real * np.minimum(points_cm, found.depth_cm)).T,
            floor_depth_cm=real * found.below_cm,
            is_standing=is_standing,
            levels_cm=levels_cm,
            slide_cm=slips_cm * holds,
            foot_height_cm=_over_support_cm(found.soles_cm, levels_cm, is_standing),
        )

    @property
    def severity(self) -> Float[np.ndarray, "frame"]:
        """The worse of the two depths, as a multiple of its limit."""
        return np.maximum(
            self.skin_depth_cm / LIMITS["skin_depth_cm"],
            self.floor_depth_cm / LIMITS["floor_depth_cm"],
        )

    def is_sunk(self, frame: int) -> bool:
        return bool(self.floor_depth_cm[frame] > LIMITS["floor_depth_cm"])


def _over_support_cm(
    lowest_cm: Feet, levels_cm: Feet, is_standing: Bool[np.ndarray, "foot frame"]
) -> Feet:
    """In the air, over a line from the support that a foot left to the one that it lands on."""
    frames, levels_cm = np.arange(lowest_cm.shape[1]), np.array(levels_cm, float)
    for lowest, levels, is_known in zip(
        lowest_cm, levels_cm, is_standing | (levels_cm > 0), strict=True
    ):
        if is_known.any():
            between = np.interp(frames, frames[is_known], levels[is_known])
            levels[~is_known] = np.minimum(between, lowest.clip(0))[~is_known]
    return lowest_cm - levels_cm


def _depths_cm(geometry: BodyGeometry, joints: Joints) -> Float[Array, "point frame"]:
    """A stage: how deep each point is in any other part, beyond the overlap at rest."""
    probes = Probes.all(geometry, joints, on_skin=True)
    depths = probes.depths_cm() - relu(geometry.skin_overlap_cm)[:, None, None]
    by_block = jax.ops.segment_max(depths, probes.solids[:, 0], len(geometry.skin.points_cm))
    return by_block.clip(min=0.0).reshape(-1, joints.shape[-1])
