"""Logistic regression on one-second statistics of the joints' rotations."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, special

from mpxjax.body.anatomy import BODY_JOINTS
from mpxjax.motion.kinematics import to_matrices
from mpxjax.motion.motion import Motion


def statistics(motion: Motion) -> np.ndarray:
    """The mean and the deviation of each 6D rotation, in windows that overlap by half."""
    turns = to_matrices(motion.rotations[:, 1:BODY_JOINTS])[..., :2].reshape(len(motion.root), -1)
    length = min(round(motion.fps), len(turns))
    windows = np.lib.stride_tricks.sliding_window_view(turns, length, axis=0)[
        :: max(length // 2, 1)
    ]
    return np.hstack([windows.mean(-1), windows.std(-1)])


def fit(clips: Sequence[tuple[np.ndarray, str]]) -> Callable[[np.ndarray], str]:
    """On standardised features, with a ridge of one. A clip's windows vote by probability."""
    rows = np.concatenate([windows for windows, _ in clips])
    names, truths = np.unique(
        [name for windows, name in clips for _ in windows], return_inverse=True
    )
    mean, spread, wanted = rows.mean(0), rows.std(0) + 1e-6, np.eye(len(names))[truths]

    def terms(windows: np.ndarray) -> np.ndarray:
        return np.column_stack([(windows - mean) / spread, np.ones(len(windows))])

    inputs = terms(rows)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, len(names))
        logs = special.log_softmax(inputs @ weights, axis=1)
        penalised = np.vstack([weights[:-1], 0 * weights[-1:]])
        slope = inputs.T @ (np.exp(logs) - wanted) + penalised
        return np.sum(penalised**2) / 2 - np.sum(wanted * logs), slope.ravel()

    start = np.zeros(inputs.shape[1] * len(names))
    weights = optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x.reshape(-1, len(names))
    return lambda windows: names[special.softmax(terms(windows) @ weights, axis=1).mean(0).argmax()]
