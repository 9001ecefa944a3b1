"""From a motion file to a `Clip`: its body, its up axis, its rest pose and its frame rate."""

import dataclasses
import functools
import logging
import os
from pathlib import Path

import numpy as np

from mpxjax._errors import InputError
from mpxjax.body.anatomy import PELVIS
from mpxjax.body.body import Body
from mpxjax.body.fitting import betas_like
from mpxjax.body.model import BETA_COUNT, BodyModel, RestJoints
from mpxjax.body.sizing import betas_for_pelvis_height, betas_for_size, standing_pelvis_height
from mpxjax.formats import smpl
from mpxjax.formats.cache import cached_body
from mpxjax.formats.files import about
from mpxjax.formats.models import load_any_model, load_model
from mpxjax.motion import gaits, resampling
from mpxjax.motion.clip import Clip, clip_of
from mpxjax.motion.kinematics import Y_UP_TO_Z_UP, Posed, pose_body
from mpxjax.motion.motion import Motion, clean_fps
from mpxjax.motion.rest_pose import SMPL_PELVIS, from_other_rest_pose
from mpxjax.motion.stature import scale_of_performer
from mpxjax.motion.up_axis import is_y_up

UP_AXES = ("y", "z")
DEMO_SIZE = (1.72, 64.0)
"""The demo performer's height in metres and mass in kilograms."""

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read clips. `load_clip` describes each field."""

    model: BodyModel
    source_body: Body | None = None
    source_model: Path | None = None
    source_fps: float | None = None
    up_axis: str | None = None
    fps: float | None = None
    stride: int = 1

    def __post_init__(self) -> None:
        if self.up_axis not in (None, *UP_AXES):
            raise InputError(f"up_axis is {self.up_axis!r}. Give y or z.")
        if self.stride < 1:
            raise InputError(f"stride is {self.stride}. Give 1 or more.")
        if self.fps is not None and self.stride != 1:
            raise InputError("fps and stride both set the frame rate. Give one of them.")
        if self.source_model is not None and not self.source_model.exists():
            raise InputError(f"{self.source_model}: there is no such model. Check the path.")
        for rate in (self.source_fps, self.fps):
            if rate is not None:
                clean_fps(rate)

    def retimed(self, motion: Motion) -> Motion:
        if self.fps is None:
            return resampling.with_stride(motion, self.stride)
        return resampling.with_fps(motion, self.fps)


def load_clip(
    path: str | os.PathLike[str],
    *,
    model: BodyModel | None = None,
    source_body: Body | None = None,
    source_model: str | os.PathLike[str] | None = None,
    source_fps: float | None = None,
    up_axis: str | None = None,
    fps: float | None = None,
    stride: int = 1,
) -> Clip:
    """Reads an SMPL-X, SMPL-H or SMPL `.npz`. What it infers goes to the `mpxjax` logger.

    Args:
        path: the file.
        model: from `load_model`. The default is `source_body`'s, or else `load_model()`.
        source_body: the performer's body, in place of the file's betas.
        source_model: the model file, or folder of them, that the file's betas belong to if they are
            not neutral SMPL-X. Without it, such betas give way to the scaled mean body.
        source_fps: the file's frame rate, in place of what it says.
        up_axis: `y` or `z`, in place of detection.
        fps: resample to this rate.
        stride: keep one frame in so many.

    Raises:
        InputError: with the file, the cause and the remedy, if the file cannot be used.
    """
    reading = Reading(
        model=model or (source_body.model if source_body else load_model()),
        source_body=source_body,
        source_model=None if source_model is None else Path(source_model),
        source_fps=source_fps,
        up_axis=up_axis and up_axis.lower(),
        fps=fps,
        stride=stride,
    )
    with about(path):
        return read_clip(Path(path), Path(path).stem, reading)


def demo_clip(gait: str = "walk", *, model: BodyModel | None = None) -> Clip:
    """A generated `walk` or `run`: 144 frames at 30 Hz, on a body of 1.72 m and 64 kg."""
    return generate_clip(gait, Reading(model or load_model()))


def generate_clip(gait: str, reading: Reading) -> Clip:
    if gait not in gaits.GAITS:
        raise InputError(f"no demo is called {gait!r}. Choose from {', '.join(gaits.GAITS)}.")
    model = reading.model
    body = reading.source_body or cached_body("source", model, betas_for_size(model, *DEMO_SIZE))
    motion = reading.retimed(gaits.generate(gaits.GAITS[gait], body))
    return clip_of(motion, body, f"demo_{gait}", body_origin="given")


def read_clip(path: Path, name: str, reading: Reading) -> Clip:
    file = smpl.read_smpl(path, reading.source_fps)
    performer = _performer(file, reading)
    notes = [smpl.FAMILY_NAMES.get(file.family, "body joints only, taken as SMPL-X")]

    motion = reading.retimed(file.motion).shifted(performer.rest_pelvis)
    if performer.their_joints is not None or _is_older_family(file):
        rest_joints = np.asarray(performer.body.rest_joints)
        motion = from_other_rest_pose(motion, performer.their_joints, rest_joints)
    up_axis = reading.up_axis or ("z" if file.body_model else _up_axis(motion, performer.body))
    if up_axis == "y":
        motion = motion.turned(Y_UP_TO_Z_UP)
    if performer.origin == "mean":
        performer = _scaled_to(motion, performer)

    notes += [f"{len(file.motion.root)} frames at {file.motion.fps:g} Hz", f"{up_axis.upper()}-up"]
    notes += ["leading T-pose"] * motion.t_pose
    level = logging.WARNING if performer.origin.endswith("mean") else logging.INFO
    _log.log(level, "%s: %s; %s.", name, ", ".join(notes), performer.note)
    return clip_of(motion, performer.body, name, performer.origin)


@dataclasses.dataclass(frozen=True)
class _Performer:
    body: Body
    origin: str
    note: str
    rest_pelvis: np.ndarray
    """Of the model that the file was made for: pelvis = trans + rest pelvis."""
    their_joints: RestJoints | None = None
    """That model's rest pose, if it is at hand and is not ours."""


def _performer(file: smpl.SmplFile, reading: Reading) -> _Performer:
    model, betas, gender = reading.model, file.shape.betas, file.shape.gender
    family = file.family or "smplx"
    described = f"{gender} {smpl.FAMILY_NAMES[family]}"

    def on(body: Body, origin: str, note: str) -> _Performer:
        pelvis = SMPL_PELVIS if _is_older_family(file) else np.asarray(body.rest_joints[PELVIS])
        return _Performer(body, origin, note, pelvis)

    if reading.source_body is not None:
        return on(reading.source_body, "given", f"source body {reading.source_body.name}")
    if betas is not None and (family, gender) == ("smplx", "neutral"):
        note = "source body from its betas"
        if np.any(betas[model.beta_count :]):
            note += f" (the first {model.beta_count} of {len(betas)})"
        if file.body_model and not file.body_model.endswith(model.digest):
            note += f", which were made for the model {file.body_model}"
        with about("its betas give no human body, so pass --source_body"):
            return on(cached_body("source", model, betas[: model.beta_count]), "betas", note)
    if betas is not None and reading.source_model is not None:
        other = load_any_model(reading.source_model, family, gender)
        if smpl.FAMILY_OF_JOINT_COUNT.get(len(other.arrays.parents)) != family:
            raise InputError(f"it is {described}, which {other.name} is not. Check --source_model.")
        if not np.isfinite(betas).all():
            raise InputError("its betas are not finite. Pass --source_body.")
        body, joints = _body_like(model, other, tuple(betas[: other.beta_count]))
        note = f"source body fitted to its betas on {other.name}"
        return _Performer(body, "source_model", note, joints[PELVIS], joints)
    why = "it has no betas" if betas is None else f"its {described} betas need --source_model"
    return on(cached_body("source", model, np.zeros(BETA_COUNT)), "mean", why)


def _scaled_to(motion: Motion, mean: _Performer) -> _Performer:
    scale = scale_of_performer(_posed(motion, mean.body), motion.fps)
    if scale is None:
        return dataclasses.replace(mean, note=f"{mean.note}, so the source is the mean body")
    model = mean.body.model
    # Whole centimetres let clips of one performer share a cached body.
    pelvis_m = round(scale * standing_pelvis_height(model, np.zeros(BETA_COUNT)), 2)
    body = cached_body("source", model, betas_for_pelvis_height(model, pelvis_m))
    note = f"{mean.note}, so the source is the mean body scaled to {body.measures.height_m:.2f} m"
    return dataclasses.replace(mean, body=body, origin="scaled_mean", note=note)


@functools.lru_cache(maxsize=16)
def _body_like(
    model: BodyModel, other: BodyModel, betas: tuple[float, ...]
) -> tuple[Body, RestJoints]:
    body = cached_body("source", model, betas_like(model, other, np.array(betas)))
    return body, other.rest_pose(np.array(betas))[1]


def _is_older_family(file: smpl.SmplFile) -> bool:
    return file.family in ("smpl", "smplh")


def _up_axis(motion: Motion, body: Body) -> str:
    return "y" if is_y_up(_posed(motion, body)) else "z"


def _posed(motion: Motion, body: Body) -> Posed:
    moving = motion.without_t_pose()
    return pose_body(body.physique, moving.rotations, moving.root)
