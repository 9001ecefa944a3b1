"""Tells Y-up data from Z-up data, which the AMASS layout prescribes but does not record."""

import enum

import numpy as np

from mpxjax.body.anatomy import NECK, PELVIS
from mpxjax.motion.kinematics import Posed

_Y, _Z = 1, 2
_ON_FLOOR_M = 0.12
_FLAT_SOLES_M = 0.07
_LYING_TRAVEL_M = 0.5


class _Evidence(enum.IntEnum):
    """For an axis being up, from weakest to strongest."""

    NONE = 0
    LIES_ON_FLOOR = 1
    STANDS = 2
    LIES_ON_Z_FLOOR = 3
    """Someone lying with the head towards +Y looks upright in Y. Convention settles it."""
    STANDS_ON_FLOOR = 4


def is_y_up(posed: Posed) -> bool:
    return _evidence(posed, _Y) > _evidence(posed, _Z)


def _evidence(posed: Posed, axis: int) -> _Evidence:
    pelvis = posed.joints[:, PELVIS]
    trunk = posed.joints[:, NECK] - pelvis
    upright = np.mean(trunk[:, axis] / np.linalg.norm(trunk, axis=1)) > 0.5
    travels = np.ptp(np.quantile(pelvis, [0.05, 0.95], axis=0), axis=0).max() > _LYING_TRAVEL_M
    lowest = np.quantile(posed.lowest(axis), [0.1, 0.4])
    on_floor = np.abs(lowest).max() < _ON_FLOOR_M
    tilt = np.ptp(posed.sole_corners()[..., axis], axis=2).min(1)
    on_its_feet = travels or np.quantile(tilt, 0.25) < _FLAT_SOLES_M

    if upright and on_its_feet:
        return _Evidence.STANDS_ON_FLOOR if on_floor else _Evidence.STANDS
    if not on_floor:
        return _Evidence.NONE
    return _Evidence.LIES_ON_Z_FLOOR if axis == _Z and not travels else _Evidence.LIES_ON_FLOOR
