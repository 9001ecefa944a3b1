"""Gait descriptors on generated gaits whose answers are known."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mpxjax
from helpers import SHARED, needs_shared, read_csv, remake, turn_world, with_t_pose, write_amass
from mpxjax.gait.descriptors import DESCRIPTORS, describe
from mpxjax.motion import gaits

WALK = gaits.GAITS["walk"]


def generated(body, gait=WALK, fps=30, **changes):
    motion = gaits.generate(dataclasses.replace(gait, **changes), body, 6 * fps, fps)
    return mpxjax.make_clip(motion.rotations, motion.root, fps, body)


def described(clip):
    return describe(clip).descriptors


@pytest.mark.parametrize("seed", range(6))
def test_the_generators_own_numbers_come_back(seed):
    random = np.random.default_rng(seed)
    body = mpxjax.load_body(["grid_h00_g02", "grid_h08_g07", "grid_h09_g00"][seed % 3])
    base = gaits.GAITS[["walk", "run"][seed % 2]]
    scaled = ("strides_per_s", "stride", "lift", "arm_swing")
    gait = dataclasses.replace(
        base, **{n: getattr(base, n) * random.uniform(0.8, 1.05) for n in scaled}
    )
    found = described(generated(body, gait, fps=[30, 60, 100][seed % 3]))
    legs_a_hip = body.measures.leg_m / body.measures.hip_width_m
    known = {
        "cadence": (2 * gait.strides_per_s, 0.01),
        "speed": (gait.stride * gait.strides_per_s, 0.005),
        "step_length": (gait.stride / 2, 0.01),
        "step_width": (0.17 * legs_a_hip, 0.02),
        "bounce": (2 * abs(gait.bounce), 0.04),
        "sway": (0.03 * legs_a_hip, 0.03),
        "pelvic_rotation": (10, 0.03),
        "trunk_twist": (22, 0.05),
        "arm_swing": (2 * gait.arm_swing, 0.35),
    }
    assert list(found) == list(DESCRIPTORS) and len(DESCRIPTORS) == 27
    for name, (value, tolerance) in known.items():
        assert found[name] == pytest.approx(value, rel=tolerance), name
    assert found["stance_fraction"] == pytest.approx(gait.stance, abs=0.08)
    assert found["double_support"] == pytest.approx(max(2 * gait.stance - 1, 0), abs=0.16)
    assert found["flight_fraction"] == pytest.approx(max(1 - 2 * gait.stance, 0), abs=0.16)
    assert found["stride_time_cv"] < 0.01 and found["step_asymmetry"] < 0.02
    assert found["pelvic_obliquity"] < 0.5


def turned(clip, joints, degrees, axis):
    """Adds a turn, which may vary in time, in each joint's own frame."""
    rotations = clip.rotations.copy()
    turn = Rotation.from_rotvec(np.outer(np.radians(degrees) * np.ones(clip.frames), axis))
    for joint in joints:
        rotations[:, joint] = (Rotation.from_rotvec(rotations[:, joint]) * turn).as_rotvec()
    return remake(clip, rotations=rotations)


def test_planted_changes_are_measured(walk):
    plain, sway = described(walk), np.sin(2 * np.pi * WALK.strides_per_s * np.arange(144) / 30)
    toes_out = turned(turned(walk, [7], 10, [0, 1, 0]), [8], -10, [0, 1, 0])
    cases = {
        "lean_forward": (generated(walk.body, lean=WALK.lean + 7), 7),
        "elbow_flexion": (generated(walk.body, elbow=WALK.elbow + 40), 40),
        "head_pitch": (turned(walk, [15], 12, [1, 0, 0]), 12),
        "toe_out": (toes_out, 10),
        "pelvic_obliquity": (turned(walk, [0], 4 * sway, [0, 0, 1]), 8),
    }
    for name, (clip, change) in cases.items():
        assert described(clip)[name] - plain[name] == pytest.approx(change, rel=0.1), name
    # The model's spine is not quite central, so the two sides are averaged.
    sides = [described(turned(walk, [0], tilt, [0, 0, 1]))["lean_side"] for tilt in (9, -9)]
    assert np.mean(sides) == pytest.approx(9, abs=0.5)
    flat_footed = generated(walk.body, heel_strike=0, toe_off=0, stride=0.9)
    assert described(flat_footed)["foot_clearance"] == pytest.approx(WALK.lift, rel=0.03)


def test_limbs_and_vigour_follow_closed_forms(walk):
    """A body at rest that glides along, with sinusoids in its hips, knees and ankles."""
    times = np.arange(181) / 30
    wave, rotations = np.sin(2 * np.pi * times), np.zeros((181, 22, 3))
    rotations[:, 0, 0] = np.pi / 2
    rotations[:, 1, 0], rotations[:, 2, 0] = 0.4 * wave, -0.4 * wave
    rotations[:, [4, 5], 0] = 0.6 + 0.3 * np.cos(4 * np.pi * times)[:, None]
    rotations[:, [7, 8], 0] = -0.2 * wave[:, None]
    root = np.column_stack([0 * times, -times, 1 + 0 * times])
    found = described(mpxjax.make_clip(rotations, root, 30, walk.body))
    # The bones splay at rest, so the angle between them changes a little less than the hinge.
    for name, radians in {"hip_range": 0.8, "knee_range": 0.6, "ankle_range": 0.4}.items():
        assert found[name] == pytest.approx(np.degrees(radians), rel=0.08), name
    # A sinusoid covers four amplitudes a period.
    assert found["joint_speed"] == pytest.approx(np.degrees(8 * (0.4 + 0.6 + 0.2)) / 21, rel=0.02)
    rest = walk.body.rest_joints
    spans = np.linalg.norm(rest[[20, 16]] - rest[[21, 17]], axis=1)
    assert found["hand_distance"] == pytest.approx(spans[0] / spans[1])

    # A tremor of the whole body so strong that the limbs' own jerk is lost in it.
    root[:, 2] += 0.05 * (-1) ** np.arange(181)
    shaken = described(mpxjax.make_clip(rotations, root, 30, walk.body))
    assert shaken["jerk"] == pytest.approx(8 * 0.05 * 30**3 / walk.body.measures.leg_m, rel=0.01)


def test_a_limp_and_an_uneven_pace_are_measured(walk):
    dense = generated(walk.body, fps=300)
    cycles = np.arange(150) / 30 * WALK.strides_per_s

    def paced(warped):
        return described(
            remake(dense, np.rint(warped / WALK.strides_per_s * 300).astype(int)).replace(fps=30.0)
        )

    events = np.arange(-1, 12) / 2 - 0.02
    limp = paced(np.interp(cycles, events + 0.04 * (-1) ** np.arange(13), events).clip(0))
    assert limp["step_asymmetry"] == pytest.approx(0.32, abs=0.05) and limp["stride_time_cv"] < 0.02
    assert paced(cycles * (0.8 + 0.05 * cycles))["stride_time_cv"] == pytest.approx(0.1, abs=0.03)


def test_heading_place_direction_and_a_t_pose_change_nothing(walk):
    plain = described(walk)
    rotations, root = turn_world(walk.rotations, walk.root, Rotation.from_rotvec([0, 0, 3.1]))
    for clip in (with_t_pose(walk), remake(walk, rotations=rotations, root=root + [40, 9, 0.5])):  # noqa: RUF005
        assert described(clip) == pytest.approx(plain, abs=1e-6)
    backwards = described(remake(walk, slice(None, None, -1)))
    for name in ("cadence", "speed", "step_length", "knee_range", "lean_forward"):
        assert backwards[name] == pytest.approx(plain[name], rel=0.02)


def on_a_treadmill(clip):
    frames = np.arange(clip.frames)
    root = clip.root - np.outer(frames, np.polyfit(frames, clip.root, 1)[0] * [1, 1, 0])
    assert np.ptp(root, axis=0).max() < 0.3
    return remake(clip, root=root)


@pytest.mark.parametrize("name", ["walk", "run"])
def test_a_treadmill_gives_what_the_ground_does(name, walk):
    ground = generated(walk.body, gaits.GAITS[name])
    assert described(on_a_treadmill(ground)) == pytest.approx(described(ground), rel=0.03, abs=0.01)


@needs_shared
@pytest.mark.parametrize("name", ["02_01", "07_03", "16_15", "16_36"])
def test_a_belts_speed_is_found_in_real_captures(name):
    clip = mpxjax.load_clip(SHARED / f"motions/performers/cmu_{name[:2]}/{name}.bvh")
    ground = remake(clip, clip.mask)
    speed = described(on_a_treadmill(ground))["speed"]
    assert speed == pytest.approx(described(ground)["speed"], rel=0.06)


def test_retargeting_keeps_the_gait_and_follows_the_given_slopes(walk, heavy):
    source, wider_m = described(walk), heavy.measures.hip_width_m - walk.body.measures.hip_width_m
    for slope in (0, 300):
        result = mpxjax.retarget(walk, heavy, lean_slopes=(slope, 0))
        found = described(mpxjax.make_clip(result.rotations, result.root, 30, heavy))
        assert found["lean_forward"] - source["lean_forward"] == pytest.approx(
            slope * wider_m, abs=0.5
        )
        for name in ("cadence", "step_length"):
            assert found[name] == pytest.approx(source[name], rel=0.01)
    assert 300 * wider_m > 3


def test_the_command_describes_what_it_can(walk, command, tmp_path):
    write_amass(tmp_path / "in/p02_calm_fw.npz", walk)
    write_amass(tmp_path / "in/=still.npz", remake(walk, np.zeros(50, int)))
    write_amass(tmp_path / "in/one.npz", remake(walk, slice(1)))
    (tmp_path / "in/cut.npz").write_bytes(b"PK")
    flags = "describe", f"--motions={tmp_path}/in", f"--out={tmp_path}/gait.csv"
    for _ in range(2):
        status, printed, errors = command(*flags, name="gait")
        assert status == 1 and "1 of 3 clips" in printed and "cut.npz" in errors
    still, one, moving = read_csv(tmp_path / "gait.csv")
    assert (still["clip"], still["strides"], still["cadence"], one["strides"]) == (
        "'=still",
        "0",
        "",
        "0",
    )
    assert moving["performer"] == "p02" and float(moving["cadence"]) == pytest.approx(1.8, abs=0.01)
    (tmp_path / "gait.csv").write_text("file,performer\n")
    assert "would be overwritten" in command(*flags, name="gait")[2]
    assert "gait attribute" in command(name="gait")[1] and command("walk", name="gait")[0] == 2
