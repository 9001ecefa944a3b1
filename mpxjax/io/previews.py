"""A release's `viewer/`: one small file for a clip on all its bodies."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from jaxtyping import Float

from mpxjax.body.anatomy import CORRECTED_JOINTS
from mpxjax.io.files import whole_file
from mpxjax.io.npz import open_npz
from mpxjax.io.samples import Sample, split_poses
from mpxjax.motion.kinematics import RootPath, Rotations, to_matrices, to_vectors

_RAD_A_STEP = np.pi / np.iinfo(np.int16).max


def write_preview(path: Path, samples: Iterable[tuple[Sample, Float[np.ndarray, "3"]]]) -> None:
    """Each sample comes with its body's rest pelvis, in metres."""
    arrays: dict[str, np.ndarray] = {}
    for sample, rest_pelvis in samples:
        vectors = sample.poses[:, : 3 * CORRECTED_JOINTS].reshape(-1, 3).astype(np.float64)
        # No rotation needs a vector longer than π.
        steps = np.rint(to_vectors(to_matrices(vectors)) / _RAD_A_STEP)
        arrays |= {
            f"{sample.body}/rotations": steps.astype(np.int16).reshape(-1, CORRECTED_JOINTS, 3),
            f"{sample.body}/pelvis": (sample.trans + rest_pelvis).astype(np.float32),
            "pose_hand": split_poses(sample.poses)["pose_hand"][len(sample.poses) // 2],
            "mocap_frame_rate": np.array(sample.fps, np.float32),
        }
    with whole_file(path) as stream:
        np.savez_compressed(stream, allow_pickle=False, **arrays)


def read_preview(path: Path, body: str) -> tuple[Rotations, RootPath]:
    with open_npz(path, "it lacks {}. Pack the release again.") as file:
        return file.numbers(f"{body}/rotations") * _RAD_A_STEP, file.numbers(f"{body}/pelvis")
