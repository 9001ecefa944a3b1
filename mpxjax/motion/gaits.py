"""A generated walk and run, for the demo.

The feet follow footprints, rolling from heel to toe, and the legs reach them by inverse kinematics.
It is all worked out in the model's rest frame (+X left, +Y up, +Z ahead), then turned to Z-up.
"""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from mpxjax.body import anatomy
from mpxjax.body.body import Body
from mpxjax.body.geometry import CM_PER_M
from mpxjax.motion.kinematics import Y_UP_TO_Z_UP
from mpxjax.motion.motion import Motion, as_motion
from mpxjax.motion.skeletons.axes import LEFT, hinge_bend, matching

Cycles = Float[np.ndarray, "frame"]
"""Time in strides since a heel strike."""
Path = Float[np.ndarray, "frame 3"]

DEMO_FRAMES = 144

_SIDES = (("left", 1.0), ("right", -1.0))
_STRAIGHTEST_LEG = 0.995


@dataclasses.dataclass(frozen=True)
class Gait:
    """Lengths are in leg lengths and angles in degrees."""

    strides_per_s: float
    stride: float
    stance: float
    """The fraction of a stride that a foot spends on the floor."""
    over_foot: float
    """The moment, in strides after its heel strikes, at which the pelvis passes over a foot."""
    lift: float
    bounce: float
    """How far the pelvis rises over a standing foot. A runner's sinks."""
    heel_strike: float
    toe_off: float
    lean: float
    arm_swing: float
    elbow: float
    forearm_inward: float


GAITS = {
    "walk": Gait(0.9, 1.3, 0.66, 0.27, 0.08, 0.018, 14, 42, 2, 20, 18, 12),
    "run": Gait(1.35, 2.3, 0.36, 0.12, 0.26, -0.03, 6, 46, 8, 32, 92, -6),
}


def generate(gait: Gait, body: Body, frames: int = DEMO_FRAMES, fps: float = 30.0) -> Motion:
    cycles = np.arange(frames) / fps * gait.strides_per_s
    swing = np.cos(2 * np.pi * cycles)  # One when the left foot is ahead.
    turns = {"pelvis": _turn("YX", -5 * swing, gait.lean), **_upper_body(gait, swing)}

    rest, leg_m = np.asarray(body.rest_joints), float(body.measures.leg_m)
    from_left_foot = 2 * np.pi * (cycles - gait.over_foot)
    sway, bounce = 0.015 * np.cos(from_left_foot), gait.bounce * np.cos(2 * from_left_foot)
    root = leg_m * np.column_stack([sway, bounce, gait.stride * cycles])
    feet = [_foot(gait, body, foot, cycles) for foot in range(2)]
    hips = [turns["pelvis"].apply(rest[hip] - rest[anatomy.PELVIS]) for hip in anatomy.HIPS]
    # The pelvis rides as high as it can while both legs still reach their feet.
    reaches = np.concatenate([feet[foot][0] - root - hips[foot] for foot in range(2)])
    drop = np.sqrt((_STRAIGHTEST_LEG * leg_m) ** 2 - reaches[:, 0] ** 2 - reaches[:, 2] ** 2)
    root[:, 1] += np.min(reaches[:, 1] + drop)

    for foot, (side, _) in enumerate(_SIDES):
        ankle, sole = feet[foot]
        joints = rest[[anatomy.HIPS[foot], anatomy.KNEES[foot], anatomy.ANKLES[foot]]]
        thigh, knee = _reach(np.diff(joints, axis=0), ankle - root - hips[foot])
        turns[f"{side}_hip"] = turns["pelvis"].inv() * thigh
        turns[f"{side}_knee"] = knee
        turns[f"{side}_ankle"] = (thigh * knee).inv() * sole

    rotations = np.zeros((frames, anatomy.JOINT_COUNT, 3))
    for name, turn in turns.items():
        rotations[:, anatomy.joint(name)] = turn.as_rotvec()
    return as_motion(rotations, root, fps).turned(Y_UP_TO_Z_UP)


def _upper_body(gait: Gait, swing: Float[np.ndarray, "frame"]) -> dict[str, Rotation]:
    turns = {
        "spine1": _turn("YX", 4 * swing, 3),
        "spine2": _turn("YX", 4 * swing, 2),
        "spine3": _turn("Y", 3 * swing),
        "neck": _turn("YX", -4 * swing, -2),
        "head": _turn("YX", -2 * swing, -gait.lean / 2),
    }
    for side, sign in _SIDES:
        back = sign * swing
        upper_arm, elbow = gait.arm_swing * back + gait.elbow / 8 - 6, gait.elbow - 8 * back
        turns[f"{side}_collar"] = _turn("Z", -sign * 14)
        turns[f"{side}_shoulder"] = _turn("XZ", upper_arm, -sign * 56)
        turns[f"{side}_elbow"] = _turn("YZ", -sign * elbow, -sign * gait.forearm_inward)
        for finger in ("index", "middle", "ring", "pinky"):
            for knuckle in (1, 2, 3):
                turns[f"{side}_{finger}{knuckle}"] = _turn("Z", -sign * (12 + gait.elbow / 3))
    return turns


def _foot(gait: Gait, body: Body, foot: int, cycles: Cycles) -> tuple[Path, Rotation]:
    """The ankle's path and the foot's orientation."""
    leg_m, late = float(body.measures.leg_m), foot / 2
    stride, phase = np.divmod(cycles - late, 1)
    stance, landing = gait.stance, -gait.heel_strike
    pitch = PchipInterpolator(
        [-0.1, 0, 0.2 * stance, 0.55 * stance, stance, stance + 0.07, 0.96, 1, 1.1],
        [0, landing, 0, 0, gait.toe_off, 1.25 * gait.toe_off, landing, landing, 0],
    )(phase)
    sole = _turn("X", pitch)

    airborne = np.clip((phase - stance) / (1 - stance), 0, 1)
    progress = airborne**2 * (3 - 2 * airborne)
    corners = np.asarray(body.geometry.sole_corners_cm[foot], np.float64) / CM_PER_M
    heel, tip = corners[corners[:, 2].argmin()], corners[corners[:, 2].argmax()]
    pivot = heel + ((phase > 0.4 * stance) * (1 - progress))[:, None] * (tip - heel)
    aside = np.full_like(phase, _SIDES[foot][1] * 0.085 * leg_m)
    above = gait.lift * leg_m * np.sin(np.pi * airborne**0.8) ** 2 - heel[1]
    ahead = gait.stride * leg_m * (stride + late + progress + gait.over_foot) - 0.06 * leg_m
    return np.column_stack([aside, above, ahead]) + pivot - sole.apply(pivot), sole


def _reach(bones: Float[np.ndarray, "2 3"], target: Path) -> tuple[Rotation, Rotation]:
    """The thigh's world rotation and the knee's bend that reach `target` from the hip."""
    thigh, shank = bones
    dots = ((target**2).sum(1) - thigh @ thigh - shank @ shank) / 2
    knee = Rotation.from_rotvec(hinge_bend(thigh, shank, LEFT, dots))
    return Rotation.from_matrix(matching((thigh + knee.apply(shank), LEFT), (target, LEFT))), knee


def _turn(axes: str, *degrees: np.ndarray | float) -> Rotation:
    return Rotation.from_euler(axes, np.stack(np.broadcast_arrays(*degrees), -1), degrees=True)
