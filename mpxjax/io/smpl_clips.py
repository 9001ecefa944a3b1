"""Understands an SMPL-family file: its performer, its rest pose and its up axis."""

import dataclasses
import functools

import numpy as np

from mpxjax._errors import InputError
from mpxjax.body.anatomy import PELVIS
from mpxjax.body.body import Body
from mpxjax.body.fitting import betas_like
from mpxjax.body.model import BETA_COUNT, BodyModel, RestJoints
from mpxjax.body.sizing import betas_for_pelvis_height, standing_pelvis_height
from mpxjax.io import smpl
from mpxjax.io.cache import cached_body
from mpxjax.io.files import about
from mpxjax.io.models import gender_in_name, load_any_model
from mpxjax.io.reading import ParsedMotion, Reading, cautions
from mpxjax.motion.kinematics import Y_UP_TO_Z_UP, Posed, pose_body
from mpxjax.motion.motion import Motion
from mpxjax.motion.rest_pose import SMPL_PELVIS, from_other_rest_pose
from mpxjax.motion.stature import scale_of_performer
from mpxjax.motion.up_axis import Stance, find_up_axis


def understand_smpl(file: smpl.SmplFile, reading: Reading) -> ParsedMotion:
    performer = _performer(file, reading)
    motion = file.motion.shifted(performer.rest_pelvis)
    if performer.their_joints is not None or _is_older_family(file):
        rest_joints = np.asarray(performer.body.rest_joints)
        motion = from_other_rest_pose(motion, performer.their_joints, rest_joints)
    up_axis, is_doubtful = reading.up_axis or "z", False
    if not reading.up_axis and not file.body_model:
        up_axis, is_doubtful = find_up_axis(Stance.of(_posed(motion, performer.body)), usual="z")
    if up_axis == "y":
        motion = motion.turned(Y_UP_TO_Z_UP)
    if performer.origin == "mean":
        performer = _scaled_to(motion, performer)
    facts = {
        "format": smpl.FAMILY_NAMES.get(file.family, "body joints only, taken as SMPL-X"),
        "up axis": up_axis.upper(),
        "source body": performer.note,
    }
    return ParsedMotion(
        motion,
        performer.body,
        performer.origin,
        facts,
        cautions(reading, file.stated_fps, is_doubtful),
    )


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
    described = f"{gender} {smpl.FAMILY_NAMES[file.shape.family or family]}"

    def on(body: Body, origin: str, note: str) -> _Performer:
        pelvis = SMPL_PELVIS if _is_older_family(file) else np.asarray(body.rest_joints[PELVIS])
        return _Performer(body, origin, note, pelvis)

    if reading.source_body is not None:
        return on(reading.source_body, "given", reading.source_body.name)
    if betas is not None and (family, file.shape.family or family, gender) == (
        "smplx",
        "smplx",
        "neutral",
    ):
        note = "from its betas"
        if np.any(betas[model.beta_count :]):
            note += f" (the first {model.beta_count} of {len(betas)})"
        if file.body_model and not file.body_model.endswith(model.digest):
            note += f", which were made for the model {file.body_model}"
        with about("its betas give no human body, so pass --source_body"):
            return on(cached_body("source", model, betas[: model.beta_count]), "betas", note)
    if betas is not None and reading.source_model is not None:
        other = load_any_model(reading.source_model, family, gender)
        its_family = smpl.FAMILY_OF_JOINT_COUNT.get(len(other.arrays.parents))
        if its_family != family or gender_in_name(other.name) not in ("", gender):
            raise InputError(f"it is {described}, which {other.name} is not. Check --source_model.")
        if not np.isfinite(betas).all():
            raise InputError("its betas are not finite. Pass --source_body.")
        body, joints = _body_like(model, other, tuple(betas[: other.beta_count]))
        note = f"fitted to its betas on {other.name}"
        return _Performer(body, "source_model", note, joints[PELVIS], joints)
    why = "it has no betas" if betas is None else f"its {described} betas need --source_model"
    return on(cached_body("source", model, np.zeros(BETA_COUNT)), "mean", why)


def _scaled_to(motion: Motion, mean: _Performer) -> _Performer:
    scale = scale_of_performer(_posed(motion, mean.body), motion.fps)
    if scale is None:
        return dataclasses.replace(mean, note=f"the mean body, as {mean.note}")
    model = mean.body.model
    # Whole centimetres let clips of one performer share a cached body.
    pelvis_m = round(scale * standing_pelvis_height(model, np.zeros(BETA_COUNT)), 2)
    body = cached_body("source", model, betas_for_pelvis_height(model, pelvis_m))
    note = f"the mean body scaled to its pelvis height, as {mean.note}"
    return dataclasses.replace(mean, body=body, origin="scaled_mean", note=note)


@functools.lru_cache(maxsize=16)
def _body_like(
    model: BodyModel, other: BodyModel, betas: tuple[float, ...]
) -> tuple[Body, RestJoints]:
    body = cached_body("source", model, betas_like(model, other, np.array(betas)))
    return body, other.rest_joints(np.array(betas))


def _is_older_family(file: smpl.SmplFile) -> bool:
    return file.family in ("smpl", "smplh")


def _posed(motion: Motion, body: Body) -> Posed:
    moving = motion.without_t_pose()
    return pose_body(body.geometry, moving.rotations, moving.root)
