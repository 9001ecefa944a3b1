"""Tells Y-up data from Z-up data. Formats have a convention, but do not record the axis."""

import dataclasses
import enum
from typing import Self

import numpy as np
from jaxtyping import Float

from mpxjax.body.anatomy import NECK, PELVIS
from mpxjax.motion.kinematics import Posed
from mpxjax.motion.skeletons.axes import unit

UP_AXES = ("y", "z")

_ON_FLOOR_M, _LYING_ON_FLOOR_M = 0.12, 0.06
_FLAT_SOLES_M = 0.07
_LYING_TRAVEL_M = 0.5
_LEVEL_NOISE_M = 0.05


@dataclasses.dataclass(frozen=True)
class Stance:
    """Evidence along each world axis, in metres."""

    pelvis: Float[np.ndarray, "frame 3"]
    trunk: Float[np.ndarray, "frame 3"]
    lowest: Float[np.ndarray, "frame 3"]
    """The body's least coordinates."""
    sole_tilt: Float[np.ndarray, "frame 3"]
    """The extent of the flatter sole."""

    @classmethod
    def of(cls, posed: Posed) -> Self:
        pelvis = posed.joints[:, PELVIS]
        lowest = np.stack([posed.lowest(axis).min(1) for axis in range(3)], axis=1)
        tilt = np.ptp(posed.sole_corners, axis=2).min(1)
        return cls(pelvis, posed.joints[:, NECK] - pelvis, lowest, tilt)


class _Evidence(enum.IntEnum):
    """For an axis being up, from weakest to strongest."""

    NONE = 0
    LIES_ON_FLOOR = 1
    STANDS = 2
    LIES_ON_USUAL_FLOOR = 3
    """Someone who lies along the other axis looks upright in it. Convention settles it."""
    STANDS_ON_FLOOR = 4


def find_up_axis(stance: Stance, usual: str) -> tuple[str, bool]:
    """The usual axis unless the other has stronger evidence, and whether that is in doubt."""
    (other,) = set(UP_AXES) - {usual}
    spreads = np.ptp(np.quantile(stance.lowest, [0.1, 0.6], axis=0), axis=0)
    extents = np.ptp(np.quantile(stance.pelvis, [0.05, 0.95], axis=0), axis=0)
    travels = extents.max() > _LYING_TRAVEL_M
    trunk = unit(stance.trunk).mean(0)

    def evidence(name: str, rival_name: str) -> _Evidence:
        axis, rival = "xyz".index(name), "xyz".index(rival_name)
        off_floor_m = np.abs(np.quantile(stance.lowest[:, axis], [0.1, 0.4])).max()
        on_floor = off_floor_m < _ON_FLOOR_M
        on_its_feet = travels or np.quantile(stance.sole_tilt[:, axis], 0.25) < _FLAT_SOLES_M
        # A floor holds the body's lowest point at one level.
        keeps_level = spreads[axis] < spreads[rival] + _LEVEL_NOISE_M
        if trunk[axis] > 0.5 and on_its_feet and (on_floor or keeps_level):
            return _Evidence.STANDS_ON_FLOOR if on_floor else _Evidence.STANDS
        if not on_floor:
            return _Evidence.NONE
        # The back of someone who stands at the origin is near zero too, but not this near.
        lies_there = name == usual and not travels and off_floor_m < _LYING_ON_FLOOR_M
        return _Evidence.LIES_ON_USUAL_FLOOR if lies_there else _Evidence.LIES_ON_FLOOR

    for_usual, for_other = evidence(usual, other), evidence(other, usual)
    weaker, stronger = sorted([for_usual, for_other])
    is_doubtful = weaker > _Evidence.NONE and stronger < _Evidence.STANDS_ON_FLOOR
    return (other if for_other > for_usual else usual), is_doubtful
