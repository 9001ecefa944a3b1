"""Scales the features so that what stays the same within a persona stands out."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import linalg

from mpxjax.motion import humanml3d
from mpxjax.persona.examples import FEATURES, Example

_RESOLUTION = 0.015
"""In radians or metres. Finer differences tell of a capture's calibration, and not of a manner."""
# Each group of features, the variance that is added before whitening it, and its gain.
_GROUPS = ((slice(humanml3d.WIDTH), 1.0, 0.15), (slice(humanml3d.WIDTH, None), 0.01, 1.0))


@dataclasses.dataclass(frozen=True)
class Whitening:
    """By the covariance within personas, which is mostly that of what they are doing."""

    mean: Float[np.ndarray, "feature"]
    matrix: Float[np.ndarray, "feature feature"]

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        means, covariances = [], []
        for persona in sorted({example.persona for example in examples}):
            frames = np.concatenate([each.frames for each in examples if each.persona == persona])
            means.append(frames.mean(0, dtype=np.float64))
            covariances.append(np.cov(frames, rowvar=False, bias=True))
        within = np.mean(covariances, axis=0) + _RESOLUTION**2 * np.eye(FEATURES)
        spread = np.sqrt(np.diag(within) + np.var(means, axis=0))
        blocks = []
        for group, shrinkage, gain in _GROUPS:
            variances, axes = np.linalg.eigh((within / np.outer(spread, spread))[group, group])
            blocks.append(gain * (axes / np.sqrt(variances + shrinkage)) @ axes.T)
        matrix = linalg.block_diag(*blocks) / spread[:, None]
        return cls(np.mean(means, axis=0).astype(np.float32), matrix.astype(np.float32))

    def apply(self, frames: Float[np.ndarray, "*shape feature"]) -> np.ndarray:
        return ((frames - self.mean).reshape(-1, FEATURES) @ self.matrix).reshape(frames.shape)
