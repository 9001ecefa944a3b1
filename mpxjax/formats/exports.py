"""Writes motions and shapes as the specification's npz, and chooses a writer by file ending."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Float

from mpxjax._errors import InputError
from mpxjax.body import anatomy
from mpxjax.body.body import Body
from mpxjax.body.model import BodyModel
from mpxjax.formats.bodies import Target
from mpxjax.formats.bvh_writer import write_bvh
from mpxjax.formats.npz import write_npz
from mpxjax.geometry.arrays import Values
from mpxjax.motion.clip import Clip
from mpxjax.solve.result import Result


@dataclasses.dataclass(frozen=True)
class _Stored:
    """A motion rounded to float32. Every format derives from these values, so all agree."""

    body: Body
    rotations: Float[np.ndarray, "frame 55 3"]
    trans: Float[np.ndarray, "frame 3"]
    fps: float

    @classmethod
    def of(cls, motion: Result | Clip) -> Self:
        trans = motion.root - motion.body.rest_joints[anatomy.PELVIS]
        return cls(motion.body, _float32(motion.rotations), _float32(trans), motion.fps)

    def arrays(self) -> dict[str, np.ndarray]:
        poses = self.rotations.reshape(len(self.rotations), -1)
        starts = 3 * np.array([1, anatomy.JAW, anatomy.EYES[0], anatomy.FIRST_FINGER])
        names = ("root_orient", "pose_body", "pose_jaw", "pose_eye", "pose_hand")
        return {
            "poses": poses,
            **dict(zip(names, np.split(poses, starts, axis=1), strict=True)),
            "trans": self.trans,
            "mocap_frame_rate": _float32(self.fps),
            **_shape_arrays(self.body.betas, self.body.model),
        }


def _to_npz(path: Path, stored: _Stored) -> None:
    write_npz(path, stored.arrays())


def _to_bvh(path: Path, stored: _Stored) -> None:
    rest_joints = np.asarray(stored.body.rest_joints)
    pelvis = stored.trans + rest_joints[anatomy.PELVIS]
    write_bvh(path, rest_joints, stored.rotations, pelvis, stored.fps)


_WRITERS: dict[str, Callable[[Path, _Stored], None]] = {"npz": _to_npz, "bvh": _to_bvh}
FORMATS = tuple(_WRITERS)


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Writes a result as SMPL-X parameters (`.npz`) or as a 55-joint `.bvh`."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in _WRITERS:
        raise InputError(f"{path}: no format has that ending. Use .{' or .'.join(FORMATS)}.")
    _WRITERS[ending](Path(path), _Stored.of(result))


def save_source(clip: Clip, path: Path) -> None:
    """The clip as it was understood: a motion file on its own body, with its floor and contacts."""
    support = clip.take.support
    understanding = {
        "body_origin": np.array(clip.body_origin),
        "frame_mask": np.asarray(clip.take.mask),
        "floor_height": _float32(support.floor),
        "foot_planted": np.asarray(support.planted),
        "toe_pinned": np.asarray(support.pinned),
    }
    write_npz(path, _Stored.of(clip).arrays() | understanding)


def save_shape(target: Target, model: BodyModel, path: Path) -> None:
    write_npz(path, _shape_arrays(target.betas, model) | {"kind": np.array(target.kind)})


def _shape_arrays(betas: Values, model: BodyModel) -> dict[str, np.ndarray]:
    return {
        "betas": _float32(betas),
        "gender": np.array("neutral"),
        "surface_model_type": np.array("smplx"),
        "body_model": np.array(model.identity),
    }


def _float32(values: Values | float) -> np.ndarray:
    return np.asarray(values, np.float32)
