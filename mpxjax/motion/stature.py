"""How tall a performer was, when the file's betas cannot say."""

import numpy as np

from mpxjax.body.anatomy import ANKLES, PELVIS
from mpxjax.motion.kinematics import UP, Posed, velocity
from mpxjax.motion.support import find_support

_HUMAN_SCALES = (0.55, 1.2)
_ORDINARY_SCALES = (0.9, 1.1)
_STANDING_FRACTION = 0.7


def scale_of_performer(mean_body: Posed, fps: float) -> float | None:
    """The scale at which the mean body's soles would reach the plane z = 0 when it stands.

    None if the clip cannot say: the performer never stands, or the floor is not at zero. A raised
    or sunken floor shows as an impossible scale, or as one that makes the feet skate.
    """
    support = find_support(mean_body, fps)
    pelvis = mean_body.joints[:, PELVIS]
    over_soles = pelvis[:, UP] - support.floor
    hip_height = float(mean_body.geometry.measures.hip_height_m)
    standing = np.asarray(support.grounded & (over_soles > _STANDING_FRACTION * hip_height))
    if not standing.any():
        return None
    scale = float(np.median(pelvis[standing, UP] / over_soles[standing]))

    def skating(scale: float) -> float:
        ankles = pelvis[:, None] + scale * (mean_body.joints[:, ANKLES] - pelvis[:, None])
        speeds = np.linalg.norm(velocity(ankles, fps), axis=-1).min(1)
        return float(np.median(speeds[standing]))

    if _ORDINARY_SCALES[0] <= scale <= _ORDINARY_SCALES[1]:
        return scale
    plausible = _HUMAN_SCALES[0] <= scale <= _HUMAN_SCALES[1]
    return scale if plausible and skating(scale) <= skating(1.0) + 0.01 else None
