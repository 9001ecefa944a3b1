"""Writes motions and shapes as the specification's npz, and chooses a writer by file ending."""

import os
from pathlib import Path

import numpy as np

from mpxjax._errors import InputError
from mpxjax.body import anatomy
from mpxjax.body.model import BodyModel
from mpxjax.geometry.arrays import Values
from mpxjax.io.bodies import Target
from mpxjax.io.bvh_writer import write_bvh
from mpxjax.io.cache import cached_body
from mpxjax.io.files import whole_file
from mpxjax.io.gltf import write_glb
from mpxjax.io.hdf5 import write_hdf5
from mpxjax.io.npz import open_npz, write_npz
from mpxjax.io.samples import Sample, split_poses
from mpxjax.motion.clip import Clip, moving_part
from mpxjax.motion.kinematics import RootPath, Rotations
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


def _sample(motion: Result | Clip) -> Sample:
    """The motion rounded to float32. Every format derives from these values, so all agree."""
    body, name = motion.body, motion.name if isinstance(motion, Clip) else motion.clip.name
    poses = _float32(motion.rotations).reshape(len(motion.root), -1)
    trans = _float32(motion.root - body.rest_joints[anatomy.PELVIS])
    return Sample(body.name, name, motion.fps, poses, trans, _float32(body.betas))


def _rounded(result: Result | Clip) -> tuple[Rotations, RootPath]:
    sample, rest_pelvis = _sample(result), np.asarray(result.body.rest_joints)[anatomy.PELVIS]
    return sample.poses.reshape(-1, anatomy.JOINT_COUNT, 3), sample.trans + rest_pelvis


def _npz_arrays(motion: Result | Clip) -> dict[str, np.ndarray]:
    sample = _sample(motion)
    return {
        "poses": sample.poses,
        **split_poses(sample.poses),
        "trans": sample.trans,
        "mocap_frame_rate": _float32(sample.fps),
        **_shape_arrays(sample.betas, motion.body.model),
    }


def _to_npz(path: Path, result: Result | Clip) -> None:
    write_npz(path, _npz_arrays(result))


def _to_bvh(path: Path, result: Result | Clip) -> None:
    write_bvh(path, np.asarray(result.body.rest_joints), *_rounded(result), result.fps)


def _to_glb(path: Path, result: Result | Clip) -> None:
    write_glb(path, _sample(result).clip, result.body, *_rounded(result), result.fps)


def _to_h5(path: Path, result: Result | Clip) -> None:
    write_hdf5(path, [_sample(result)], result.body.model.identity)


def _to_npy(path: Path, result: Result | Clip) -> None:
    from mpxjax.io.features import features_of  # It loads much of SciPy.

    clip = result if isinstance(result, Clip) else result.clip
    features = features_of(moving_part(clip, *_rounded(result)), result.body)
    with whole_file(path) as stream:
        np.save(stream, features, allow_pickle=False)


_WRITERS = {"npz": _to_npz, "bvh": _to_bvh, "h5": _to_h5, "glb": _to_glb, "npy": _to_npy}


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Writes a result as SMPL-X (`.npz`, `.h5`), `.bvh`, `.glb` or HumanML3D (`.npy`)."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in _WRITERS:
        raise InputError(f"{path}: no format has that ending. Use .{' or .'.join(_WRITERS)}.")
    _WRITERS[ending](Path(path), result)


def save_source(clip: Clip, path: Path) -> None:
    """The clip as it was understood: a motion file on its own body, with its floor and contacts."""
    support = clip.support.replace(floor=_float32(clip.support.floor))
    understanding = {
        "body_origin": np.array(clip.body_origin),
        "frame_mask": np.asarray(clip.mask),
        **{key: np.asarray(getattr(support, field)) for field, key in _SUPPORT_KEYS.items()},
    }
    write_npz(path, _npz_arrays(clip) | understanding)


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
