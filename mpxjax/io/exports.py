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
from mpxjax.geometry.arrays import Values
from mpxjax.io.bodies import Target
from mpxjax.io.bvh_writer import write_bvh
from mpxjax.io.cache import cached_body
from mpxjax.io.features import features_of
from mpxjax.io.files import whole_file
from mpxjax.io.gltf import write_glb
from mpxjax.io.hdf5 import write_hdf5
from mpxjax.io.npz import open_npz, write_npz
from mpxjax.io.samples import Sample, split_poses
from mpxjax.motion.clip import Clip, moving_part
from mpxjax.motion.labels import Labels
from mpxjax.motion.motion import clean_fps
from mpxjax.motion.result import Result
from mpxjax.motion.support import Support

_SUPPORT_KEYS = {
    "floor": "floor_height",
    "grounded": "on_floor",
    "planted": "foot_planted",
    "pinned": "toe_pinned",
}


@dataclasses.dataclass(frozen=True)
class _Stored:
    """A motion rounded to float32. Every format derives from these values, so all agree."""

    clip: Clip
    body: Body
    rotations: Float[np.ndarray, "frame 55 3"]
    trans: Float[np.ndarray, "frame 3"]
    fps: float

    @classmethod
    def of(cls, motion: Result | Clip) -> Self:
        trans = motion.root - motion.body.rest_joints[anatomy.PELVIS]
        clip = motion if isinstance(motion, Clip) else motion.clip
        return cls(clip, motion.body, _float32(motion.rotations), _float32(trans), motion.fps)

    @property
    def pelvis(self) -> Float[np.ndarray, "frame 3"]:
        return self.trans + np.asarray(self.body.rest_joints)[anatomy.PELVIS]

    def arrays(self) -> dict[str, np.ndarray]:
        poses = self.rotations.reshape(len(self.rotations), -1)
        return {
            "poses": poses,
            **split_poses(poses),
            "trans": self.trans,
            "mocap_frame_rate": _float32(self.fps),
            **_shape_arrays(self.body.betas, self.body.model),
        }


def _to_npz(path: Path, stored: _Stored) -> None:
    write_npz(path, stored.arrays())


def _to_bvh(path: Path, stored: _Stored) -> None:
    rest_joints = np.asarray(stored.body.rest_joints)
    write_bvh(path, rest_joints, stored.rotations, stored.pelvis, stored.fps)


def _to_glb(path: Path, stored: _Stored) -> None:
    write_glb(path, stored.clip.name, stored.body, stored.rotations, stored.pelvis, stored.fps)


def _to_h5(path: Path, stored: _Stored) -> None:
    poses, body = stored.rotations.reshape(len(stored.trans), -1), stored.body
    sample = Sample(
        body.name, stored.clip.name, stored.fps, poses, stored.trans, _float32(body.betas)
    )
    write_hdf5(path, [sample], body.model.identity)


def _to_npy(path: Path, stored: _Stored) -> None:
    features = features_of(moving_part(stored.clip, stored.rotations, stored.pelvis), stored.body)
    with whole_file(path) as stream:
        np.save(stream, features, allow_pickle=False)


_WRITERS: dict[str, Callable[[Path, _Stored], None]] = {
    "npz": _to_npz,
    "bvh": _to_bvh,
    "h5": _to_h5,
    "glb": _to_glb,
    "npy": _to_npy,
}


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Writes a result as SMPL-X (`.npz`, `.h5`), `.bvh`, `.glb` or HumanML3D (`.npy`)."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in _WRITERS:
        raise InputError(f"{path}: no format has that ending. Use .{' or .'.join(_WRITERS)}.")
    _WRITERS[ending](Path(path), _Stored.of(result))


def save_source(clip: Clip, path: Path) -> None:
    """The clip as it was understood: a motion file on its own body, with its floor and contacts."""
    support = clip.support.replace(floor=_float32(clip.support.floor))
    understanding = {
        "body_origin": np.array(clip.body_origin),
        "frame_mask": np.asarray(clip.mask),
        **{key: np.asarray(getattr(support, field)) for field, key in _SUPPORT_KEYS.items()},
    }
    write_npz(path, _Stored.of(clip).arrays() | understanding)


def load_source(path: Path, name: str, model: BodyModel) -> Clip:
    """What `save_source` wrote, with the floor and contacts that the solver was given."""
    with open_npz(path) as file:
        try:
            body = cached_body("source", model, file.numbers("betas"))
            return Clip(
                name=name,
                fps=clean_fps(file.numbers("mocap_frame_rate").item()),
                body=body,
                rotations=file.numbers("poses").reshape(-1, anatomy.JOINT_COUNT, 3),
                root=file.numbers("trans") + body.rest_joints[anatomy.PELVIS],
                mask=file["frame_mask"],
                support=Support(**{field: file[key] for field, key in _SUPPORT_KEYS.items()}),
                body_origin=file.text("body_origin"),
                labels=Labels(),
            )
        except KeyError as error:
            raise InputError(f"it lacks {error}. Run the job again.") from None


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
