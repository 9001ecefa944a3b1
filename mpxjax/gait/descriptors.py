"""The 27 gait descriptors of a clip, and nine measures of its body. docs/gait.md defines each."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mpxjax.body import anatomy
from mpxjax.body.anatomy import ANKLES, HIPS, KNEES, NECK, PELVIS, TOES, both
from mpxjax.body.body import Body
from mpxjax.body.model import BETA_COUNT, BodyModel
from mpxjax.gait.strides import Stride, belt_travel, find_strides
from mpxjax.motion.clip import Clip, moving_part
from mpxjax.motion.kinematics import UP, Posed, angle_between, pose_body
from mpxjax.motion.skeletons.axes import degrees_between, unit
from mpxjax.motion.support import find_support

Series = Float[np.ndarray, "frame *side"]

DESCRIPTORS = (
    *("cadence", "stance_fraction", "double_support", "flight_fraction"),
    *("stride_time_cv", "step_asymmetry"),
    *("speed", "step_length", "step_width", "foot_clearance", "bounce", "sway", "toe_out"),
    *("hip_range", "knee_range", "ankle_range", "arm_swing", "elbow_flexion", "hand_distance"),
    *("joint_speed", "jerk"),
    *("lean_forward", "lean_side", "trunk_twist", "pelvic_rotation", "pelvic_obliquity"),
    "head_pitch",
)
MEASURES = (
    *("height_m", "mass_kg", "bmi", "leg_m", "hip_width_m", "hip_height_m"),
    *("shoulder_width_m", "arm_m", "trunk_m"),
)

_FPS = 30.0
"""Derivatives of noisy capture grow with the rate, so all clips are measured at one."""
_SHOULDERS, _ELBOWS, _WRISTS = map(both, ("shoulder", "elbow", "wrist"))
_REST_AHEAD = 2
_FEWEST_STRIDES_FOR_CV = 3


@dataclasses.dataclass(frozen=True)
class Description:
    strides: int
    """They overlap, since every step starts one."""
    descriptors: dict[str, float]
    """Without those that the clip does not show, which is all of them if it has no stride."""
    measures: dict[str, float]
    body_origin: str


def describe(clip: Clip) -> Description:
    motion = moving_part(clip, clip.rotations, clip.root).with_fps(_FPS)
    path = motion.root - belt_travel(motion.posed(clip.body), _FPS)
    posed = pose_body(clip.body.geometry, motion.rotations, path)
    size = measures_of(clip.body)
    strides, found = find_strides(posed.joints, size["leg_m"], _FPS), {}
    if strides:
        gait = _Gait(posed, strides)
        found = _timing(gait) | _space(gait, size) | _limbs(gait, size) | _trunk(gait)
        found |= _vigour(gait, motion.rotations, size) | _lean(gait, clip.body.model)
    descriptors = {name: float(found[name]) for name in DESCRIPTORS if name in found}
    return Description(len(strides), descriptors, size, clip.body_origin)


def measures_of(body: Body) -> dict[str, float]:
    joints, size = np.asarray(body.rest_joints), body.measures

    def length(*chain: int) -> float:
        return float(np.linalg.norm(np.diff(joints[list(chain)], axis=0), axis=1).sum())

    measures = {name: float(value) for name, value in vars(size).items()} | {
        "bmi": float(size.mass_kg / size.height_m**2),
        "shoulder_width_m": length(*_SHOULDERS),
        "arm_m": length(_SHOULDERS[0], _ELBOWS[0], _WRISTS[0]),
        "trunk_m": length(PELVIS, NECK),
    }
    return {name: measures[name] for name in MEASURES}


class _Gait:
    """A posed motion with its strides, and the statistics that are taken over them."""

    def __init__(self, posed: Posed, strides: Sequence[Stride]) -> None:
        self.posed, self.joints, self.strides = posed, posed.joints, strides
        self.planted = np.asarray(find_support(posed, _FPS).planted)
        self.frames = np.unique(np.r_[tuple(stride.frames for stride in strides)])
        self.seconds = np.array([stride.end - stride.start for stride in strides]) / _FPS
        self.left = unit(self.between(*HIPS[::-1]) * [1, 1, 0])
        self.ahead = np.cross(self.left, [0, 0, 1])

    def between(self, start: np.ndarray | int, end: np.ndarray | int) -> Series:
        return self.joints[:, end] - self.joints[:, start]

    def mean(self, values: Series) -> float:
        """Over the frames of the strides, and over both sides."""
        return float(values[self.frames].mean())

    def range(self, values: Series) -> float:
        """In the median stride. Sides are averaged."""
        return float(np.median([np.ptp(values[s.frames], axis=0).mean() for s in self.strides]))

    def swing_deg(self, bones: Float[np.ndarray, "frame side 3"]) -> Series:
        """How far bones that hang down are swung ahead, in the hips' heading."""
        ahead = np.sum(bones * self.ahead[:, None], axis=-1)
        return _unwrapped_deg(ahead, -bones[..., UP])


def _timing(gait: _Gait) -> dict[str, float]:
    steps = np.array([[s.middle - s.start, s.end - s.middle] for s in gait.strides])
    feet = gait.planted.sum(1)
    timing = {
        "cadence": 2 / np.median(gait.seconds),
        "stance_fraction": gait.mean(gait.planted),
        "double_support": gait.mean(feet == 2),
        "flight_fraction": gait.mean(feet == 0),
        "step_asymmetry": np.median(2 * np.ptp(steps, axis=1) / steps.sum(1)),
    }
    if len(steps) >= _FEWEST_STRIDES_FOR_CV:
        timing["stride_time_cv"] = gait.seconds.std(ddof=1) / gait.seconds.mean()
    return timing


def _space(gait: _Gait, size: dict[str, float]) -> dict[str, float]:
    pelvis, apart = gait.joints[:, PELVIS], gait.between(*ANKLES[::-1])
    lengths, sways, widths = [], [], []
    for stride in gait.strides:
        chord = np.diff(stride.ends_of(pelvis * [1, 1, 0]), axis=0)[0]
        across = np.cross([0, 0, 1], unit(chord))
        lengths.append(np.linalg.norm(chord) / size["leg_m"])
        sways.append(np.ptp(pelvis[stride.frames] @ across))
        widths.append(abs(np.mean(apart[stride.frames] @ across)))

    feet, outward = gait.between(ANKLES, TOES), gait.left[:, None] * np.array([[1], [-1]])
    toe_out = np.arctan2(np.sum(feet * outward, -1), np.sum(feet * gait.ahead[:, None], -1))
    standing = gait.planted[gait.frames]
    space = {
        "speed": np.median(lengths / gait.seconds),
        "step_length": np.median(lengths) / 2,
        "step_width": np.median(widths) / size["hip_width_m"],
        "foot_clearance": gait.range(gait.posed.sole_corners[..., UP].min(2)) / size["leg_m"],
        "bounce": gait.range(pelvis[:, UP]) / size["leg_m"],
        "sway": np.median(sways) / size["hip_width_m"],
    }
    if standing.any():
        space["toe_out"] = np.degrees(np.median(toe_out[gait.frames][standing]))
    return space


def _limbs(gait: _Gait, size: dict[str, float]) -> dict[str, float]:
    thighs, shanks = gait.between(HIPS, KNEES), gait.between(KNEES, ANKLES)
    arms, forearms = gait.between(_SHOULDERS, _ELBOWS), gait.between(_ELBOWS, _WRISTS)
    hands_m = np.linalg.norm(gait.between(*_WRISTS), axis=1)
    return {
        "hip_range": gait.range(gait.swing_deg(thighs)),
        "knee_range": gait.range(degrees_between(thighs, shanks)),
        "ankle_range": gait.range(degrees_between(shanks, gait.between(ANKLES, TOES))),
        "arm_swing": gait.range(gait.swing_deg(arms)),
        "elbow_flexion": gait.mean(degrees_between(arms, forearms)),
        "hand_distance": gait.mean(hands_m) / size["shoulder_width_m"],
    }


def _vigour(gait: _Gait, rotations: np.ndarray, size: dict[str, float]) -> dict[str, float]:
    turns = rotations[:, 1 : anatomy.BODY_JOINTS]
    turned_rad = angle_between(turns[:-1], turns[1:])
    jolts_m = np.linalg.norm(np.diff(gait.joints, 3, axis=0), axis=-1)
    return {
        "joint_speed": np.degrees(gait.mean(_centred(turned_rad, len(turns)))) * _FPS,
        "jerk": gait.mean(_centred(jolts_m, len(turns))) * _FPS**3 / size["leg_m"],
    }


def _trunk(gait: _Gait) -> dict[str, float]:
    hips = gait.between(*HIPS[::-1])
    shoulders = gait.between(*_SHOULDERS[::-1])
    twist = _unwrapped_deg(*(np.sum(shoulders * axis, 1) for axis in (gait.ahead, gait.left)))
    gaze = gait.posed.orientations[:, anatomy.joint("head"), :, _REST_AHEAD]

    # A steady turn is no rotation of the pelvis, so each stride's net turn is taken out.
    heading, swivels = _unwrapped_deg(hips[:, 1], hips[:, 0]), []
    for stride in gait.strides:
        frames = np.arange(len(heading))[stride.frames]
        net = np.interp(frames, [stride.start, stride.end], stride.ends_of(heading[:, None])[:, 0])
        swivels.append(np.ptp(heading[frames] - net))
    return {
        "trunk_twist": gait.range(twist),
        "pelvic_rotation": float(np.median(swivels)),
        "pelvic_obliquity": gait.range(np.degrees(np.arcsin(unit(hips)[:, UP]))),
        "head_pitch": gait.mean(-np.degrees(np.arcsin(gaze[:, UP].clip(-1, 1)))),
    }


def _lean(gait: _Gait, model: BodyModel) -> dict[str, float]:
    """Of the mean body's trunk in this pose.

    A body's own is tilted by its shape. The retargeter adds its slopes to a copy that has that tilt
    already, so slopes that included it would count it twice.
    """
    rest, turns = model.rest_joints(np.zeros(BETA_COUNT)), gait.posed.orientations
    spine = [PELVIS, *anatomy.SKELETON.spine, NECK]
    trunk = np.einsum("tjab,jb->ta", turns[:, spine[:-1]], np.diff(rest[spine], axis=0))
    left = unit(turns[:, PELVIS] @ np.subtract(*rest[HIPS]) * [1, 1, 0])
    ahead, aside = np.cross(trunk, left)[:, UP], np.sum(trunk * left, axis=1)
    return {
        "lean_forward": gait.mean(np.degrees(np.arctan2(ahead, trunk[:, UP]))),
        "lean_side": gait.mean(np.degrees(np.arctan2(abs(aside), np.hypot(ahead, trunk[:, UP])))),
    }


def _centred(differences: Series, frames: int) -> Series:
    lost = frames - len(differences)
    return np.pad(differences, ((lost // 2, lost - lost // 2), (0, 0)), mode="edge")


def _unwrapped_deg(sines: Series, cosines: Series) -> Series:
    return np.degrees(np.unwrap(np.arctan2(sines, cosines), axis=0))
