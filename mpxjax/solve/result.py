"""What retargeting one clip onto one body gives."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from mpxjax.body.anatomy import CORRECTED_JOINTS, PELVIS
from mpxjax.body.body import Body
from mpxjax.body.geometry import CM_PER_M
from mpxjax.body.model import BETA_COUNT, SAME_BETAS
from mpxjax.motion.clip import Clip
from mpxjax.motion.kinematics import pose_body
from mpxjax.solve.padding import Padded
from mpxjax.solve.program import Outcome

Status = Literal["source", "optimised", "copy"]


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """A motion on a new body, frame for frame with its source, in a Z-up world."""

    clip: Clip = dataclasses.field(repr=False)
    body: Body = dataclasses.field(repr=False)
    status: Status
    """`optimised`; `copy` if optimisation failed twice; `source` on the performer's own body."""
    rotations: Float[np.ndarray, "frame 55 3"] = dataclasses.field(repr=False)
    """Local rotation vectors."""
    joints: Float[np.ndarray, "frame 22 3"] = dataclasses.field(repr=False)
    """The body's joints, in metres."""
    quality: Mapping[str, float]
    """The manifest's figures. Empty unless the status is `optimised`."""
    copy_quality: Mapping[str, float]
    """The same figures for the geometric copy. Empty if the status is `source`."""

    @property
    def root(self) -> Float[np.ndarray, "frame 3"]:
        """The pelvis, in metres."""
        return self.joints[:, PELVIS]

    @property
    def fps(self) -> float:
        return self.clip.fps


def is_own_body(clip: Clip, body: Body) -> bool:
    gap = np.abs(clip.body.betas[:BETA_COUNT] - body.betas[:BETA_COUNT]).max()
    return bool(gap <= SAME_BETAS) or clip.labels.own_body == body.name


def unchanged(clip: Clip, body: Body) -> Result:
    rotations = np.array(clip.rotations)
    joints = pose_body(body.geometry, rotations, np.asarray(clip.root)).joints
    return Result(clip, body, "source", rotations, joints, {}, {})


def from_outcomes(
    clip: Clip, body: Body, padded: Padded, copy: Outcome, optimised: Outcome | None
) -> Result:
    """The optimised motion if there is one, or else the copy. Corrections apply in float64."""
    outcome = copy if optimised is None else optimised
    corrections = np.asarray(outcome.corrections_rad, np.float64)[padded.places]
    rotations = np.array(clip.rotations)
    corrected, changed = rotations[:, :CORRECTED_JOINTS], corrections.any(-1)
    if changed.any():
        before, change = (Rotation.from_rotvec(part[changed]) for part in (corrected, corrections))
        corrected[changed] = (before * change).as_rotvec()
    return Result(
        clip=clip,
        body=body,
        status="copy" if optimised is None else "optimised",
        rotations=rotations,
        joints=np.asarray(outcome.joints_cm, np.float64)[padded.places] / CM_PER_M
        + padded.origin_m,
        quality={} if optimised is None else _floats(optimised),
        copy_quality=_floats(copy),
    )


def _floats(outcome: Outcome) -> dict[str, float]:
    return {name: float(value) for name, value in outcome.quality.items()}
