"""Betas that give a body the proportions of one from another model."""

import numpy as np
from scipy import optimize

from mpxjax.body import anatomy
from mpxjax.body.measures import measure
from mpxjax.body.model import BETA_COUNT, Betas, BodyModel, RestJoints
from smplx_jax import PARENTS

_LIMB_ENDS = np.concatenate([anatomy.both(name) for name in ("knee", "ankle", "elbow", "wrist")])
# Each residual is divided by what it may reasonably be off by.
_HEIGHT_M, _MASS_FRACTION, _LIMB_M, _BETA = 0.003, 0.01, 0.01, 2.0


def limb_lengths(joints: RestJoints) -> np.ndarray:
    """Thigh, shank, upper arm and forearm, each as the mean of both sides."""
    bones = joints[_LIMB_ENDS] - joints[np.array(PARENTS)[_LIMB_ENDS]]
    return np.linalg.norm(bones, axis=1).reshape(-1, 2).mean(1)


def betas_like(model: BodyModel, other: BodyModel, other_betas: Betas) -> Betas:
    """Matches height, mass and limb lengths, which mean the same in every model."""
    wanted, limbs = measure(other, other_betas), limb_lengths(other.rest_pose(other_betas)[1])

    def residuals(betas: Betas) -> np.ndarray:
        got = measure(model, betas)
        return np.array(
            [
                (got.height_m - wanted.height_m) / _HEIGHT_M,
                (got.mass_kg / wanted.mass_kg - 1) / _MASS_FRACTION,
                *(limb_lengths(model.rest_pose(betas)[1]) - limbs) / _LIMB_M,
                *betas / _BETA,
            ]
        )

    return optimize.least_squares(residuals, np.zeros(BETA_COUNT), ftol=1e-4).x
