import json
import re
import tarfile

import bvhio
import numpy as np
import pytest

import mpxjax
import reference
import rigs
from helpers import SHARED, degrees_between, needs_shared, read_csv, remake, understood, with_t_pose
from mpxjax.io.readers import bvh
from mpxjax.motion.skeletons import axes
from mpxjax.motion.skeletons.measuring import parse_units
from smplx_jax import JOINT_NAMES, PARENTS

LIMB_ENDS = [4, 5, 7, 8, 18, 19, 20, 21]
# Their own feet stand at several angles or heights, which no fixed fit can level.
UNEVEN_CAPTURES = {
    "bvh/cmu/05_20.bvh",
    "bvh/cmu_daz/pirouette.bvh",
    "bvh/cmu_max/scaled_131_01.bvh",
    "performers/cmu_131/131_01.bvh",
}
KINDS = {
    "plain": {},
    "a-pose in inches": {"rest": "a", "metres": 0.0254, "names": "spaces"},
    "arms down, no toes, no names": {"rest": "down", "toes": False, "names": "none", "spine": 2},
    "twist joints, no names": {"twists": True, "names": "none", "metres": 0.001},
    "not body-shaped": {"rest": "along_x", "dummy_root": True, "six_channels": True},
    "z-up, long spine, tail": {
        "rest": "z_up",
        "z_up": True,
        "spine": 24,
        "tail": True,
        "metres": 1,
    },
    "fingers": {"fingers": True, "rest": "a"},
    "fingers, no names": {"fingers": True, "names": "none", "metres": 0.056444},
}


@pytest.fixture(scope="module")
def run():
    return remake(mpxjax.demo_clip("run"), slice(48))


@pytest.fixture
def text(walk, tmp_path):
    rigs.write(tmp_path / "plain.bvh", remake(walk, slice(5)))
    return (tmp_path / "plain.bvh").read_text()


def load_text(text, tmp_path, **options):
    (tmp_path / "a.bvh").write_bytes(text if isinstance(text, bytes) else text.encode())
    return mpxjax.load_clip(tmp_path / "a.bvh", **options)


def posed(clip):
    return reference.forward_kinematics(clip.body.rest_joints, clip.rotations, clip.root)


def bones(joints, ends):
    return joints[:, ends] - joints[:, np.array(PARENTS)[ends]]


def assert_same_as_bvhio(path, frames):
    rig = bvh.read_bvh(path)
    ours = rig.pose(np.array(frames)).positions
    root = bvhio.readAsHierarchy(str(path))
    for place, frame in enumerate(frames):
        root.loadPose(frame)
        theirs = [list(joint.PositionWorld) for joint, _, _ in root.layout()]
        joints = [index for index, node in enumerate(rig.nodes) if not node.is_end]
        assert np.abs(ours[joints, place] - theirs).max() < 1e-4 * np.abs(theirs).max()


@pytest.mark.parametrize("kind", KINDS)
def test_the_parser_agrees_with_bvhio(kind, run, tmp_path):
    rigs.write(tmp_path / "a.bvh", remake(run, slice(4)), **KINDS[kind] | {"names": "none"})
    assert_same_as_bvhio(tmp_path / "a.bvh", [0, 3])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_a_motion_comes_back_from_any_skeleton(kind, seed, walk, run, model, tmp_path):
    source, options = (walk, run)[seed], KINDS[kind]
    labels = rigs.write(tmp_path / "a.bvh", source, seed=seed, **options)
    found = understood(tmp_path / "a.bvh", model)
    assert all(labels[joint] == name for joint, name in found.joint_map.items())
    assert len(found.joint_map) == 19 - 2 * (not options.get("toes", True)) + 30 * options.get(
        "fingers", 0
    )
    assert parse_units(found.facts["units"]) == pytest.approx(options.get("metres", 0.01), rel=1e-4)

    clip = mpxjax.load_clip(tmp_path / "a.bvh")
    assert (clip.frames, clip.fps, clip.body_origin) == (source.frames, 30, "skeleton")
    assert clip.body.measures.leg_m == pytest.approx(float(source.body.measures.leg_m), abs=0.005)
    (world, joints), (true_world, true_joints) = posed(clip), posed(source)
    assert axes.degrees_between(bones(joints, LIMB_ENDS), bones(true_joints, LIMB_ENDS)).max() < 1.5
    assert np.linalg.norm(joints - true_joints, axis=-1)[:, :22].mean() < 0.015
    # Twist shows in no bone's direction, so compare whole orientations too.
    turns = np.degrees(np.arccos(np.clip(((world * true_world).sum((2, 3)) - 1) / 2, -1, 1))).mean(
        0
    )
    assert turns[:22].max() < 20 and turns[[0, 9, 15]].max() < 5
    assert axes.degrees_between(world[:, 7:9, :, 1], true_world[:, 7:9, :, 1]).mean() < 3
    assert abs(clip.support.floor) < 0.015
    if options.get("fingers"):
        knuckles = [joint for joint in range(25, 55) if not JOINT_NAMES[joint].endswith("1")]
        assert axes.degrees_between(bones(joints, knuckles), bones(true_joints, knuckles)).max() < 1


@pytest.mark.parametrize("wider", [0.0, 0.02, -0.02])
def test_limbs_are_as_far_apart_as_those_of_a_wider_rig(wider, walk, tmp_path):
    rigs.write(tmp_path / "a.bvh", walk, wider=wider)
    ours, narrow = (posed(clip)[1] for clip in (mpxjax.load_clip(tmp_path / "a.bvh"), walk))
    leftwards = posed(walk)[0][:, 0, :, 0]
    for left in (4, 18, 20) if wider >= 0 else (18, 20):  # Feet go to the rig's, however narrow.
        apart = [((at[:, left] - at[:, left + 1]) * leftwards).sum(1) for at in (ours, narrow)]
        assert np.subtract(*apart).mean() == pytest.approx(2 * max(wider, 0), abs=0.012)


@needs_shared
@pytest.mark.parametrize("trial", ["14_21", "16_17", "39_08"])
def test_a_hand_joint_that_only_twists_is_not_the_wrist(trial, model, tmp_path):
    with tarfile.open(SHARED / "motions/sets/cmu_performers.tar.xz") as archive:
        archive.extract(f"cmu_performers/{trial}.bvh", tmp_path, filter="data")
    found = understood(tmp_path / f"cmu_performers/{trial}.bvh", model).joint_map
    assert (found["left_wrist"], found["right_wrist"]) == ("LeftFingerBase", "RightFingerBase")


@pytest.mark.parametrize("frames", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", ["plain", "not body-shaped"])
def test_the_shortest_clips_are_understood(frames, kind, run, tmp_path):
    source = remake(run, slice(frames))
    rigs.write(tmp_path / "a.bvh", source, **KINDS[kind])
    ours, true = (
        bones(posed(clip)[1], LIMB_ENDS) for clip in (mpxjax.load_clip(tmp_path / "a.bvh"), source)
    )
    assert axes.degrees_between(ours, true).max() < 3.1


def test_geometry_outweighs_names_that_are_on_the_wrong_side(text, tmp_path):
    swapped = re.sub("Left|Right", lambda side: "Left" if side[0] == "Right" else "Right", text)
    assert np.allclose(load_text(swapped, tmp_path).rotations, load_text(text, tmp_path).rotations)


def test_a_leading_t_pose_is_set_apart(walk, tmp_path):
    rigs.write(tmp_path / "a.bvh", with_t_pose(walk), rest="a")
    rigs.write(tmp_path / "b.bvh", walk, rest="a")
    first, second = (mpxjax.load_clip(tmp_path / name) for name in ("a.bvh", "b.bvh"))
    assert not first.mask[0] and second.mask.all()
    assert degrees_between(first.rotations[1:], second.rotations).max() < 0.5


@pytest.mark.parametrize("name", ["grid_h00_g00", "grid_h08_g07"])
def test_our_own_bvh_comes_back_intact(name, walk, tmp_path):
    body, rng = mpxjax.load_body(name), np.random.default_rng(0)
    rotations = walk.rotations[:8] + 0.2 * rng.normal(size=(8, 55, 3))
    source = mpxjax.make_clip(rotations, walk.root[:8] * body.measures.height_m / 1.72, 29.97, body)
    mpxjax.save(mpxjax.retarget(source, body), tmp_path / "a.bvh")
    clip = mpxjax.load_clip(tmp_path / "a.bvh")
    assert clip.fps == 29.97 and np.abs(clip.root - source.root).max() < 1e-6
    assert degrees_between(clip.rotations, source.rotations).max() < 1e-4
    assert np.abs(clip.body.betas - body.betas).max() < 1e-3


def test_flags_override_what_is_inferred(text, heavy, tmp_path):
    plain = load_text(text, tmp_path)
    assert load_text(text, tmp_path, source_fps=120).fps == 120
    assert load_text(text, tmp_path, source_body=heavy).body is heavy
    assert np.allclose(load_text(text, tmp_path, units=0.009).root, 0.9 * plain.root, atol=0.01)
    assert np.allclose(
        load_text(text, tmp_path, up_axis="z").root[:, 1], plain.root[:, 2], atol=1e-3
    )
    with pytest.raises(mpxjax.InputError, match="check --units"):
        load_text(text, tmp_path, units="inches")


def test_a_skeleton_map_overrides_and_admits_odd_proportions(walk, model, tmp_path, command):
    long_arms = walk.body.rest_joints.copy()
    long_arms[16:22, 0] *= 2
    ape = remake(walk, slice(5)).replace(body=walk.body.replace(rest_joints=long_arms))
    labels = rigs.write(tmp_path / "a.bvh", ape, names="none")
    status, _, errors = command(tmp_path / "a.bvh", name="inspect")
    assert status == 1 and "not a human: its arms are" in errors and "--skeleton_map" in errors

    limbs = {JOINT_NAMES[joint]: labels[JOINT_NAMES[joint]] for joint in (1, 2, 16, 17, *LIMB_ENDS)}
    (tmp_path / "map.json").write_text(json.dumps(limbs | {"head": labels["neck"]}))
    flags = f"--skeleton_map={tmp_path}/map.json", "--source_body=1.72m:64kg"
    status, out, _ = command(tmp_path / "a.bvh", *flags, name="inspect")
    assert status == 0 and re.search(rf"head +{labels['neck']}", out)
    assert all(fact in out for fact in ("5 at 30 Hz", "cm", "up axis", "1.72 m and 64 kg", "floor"))
    for wrong, message in (({"knee": "x"}, "key 'knee'"), ({"left_knee": "x"}, "called x")):
        with pytest.raises(mpxjax.InputError, match=message):
            mpxjax.load_clip(tmp_path / "a.bvh", skeleton_map=wrong)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(".", ","),
        lambda text: text.replace(" ", "\t").replace("\n", " \n\n"),
        lambda text: text.replace("\n{", " {").rstrip(),
        lambda text: text.replace("Frames: 5", "Frames: 4"),
        lambda text: text.replace("Frames: 5", "Frames: 0"),
        lambda text: text.replace("Frames: 5", "Frames:600"),
        lambda text: text.replace("rotation", "Rotation").replace("End Site", "End site"),
        lambda text: re.sub(r"((?:-?\d+\.\d{6} ){9})", "\\1\n", text),
        lambda text: text.replace("Neck", "Nuque é").encode("latin-1"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(change, text, tmp_path):
    clean, changed = load_text(text, tmp_path), load_text(change(text), tmp_path)
    assert np.array_equal(changed.rotations, clean.rotations) and np.array_equal(
        changed.root, clean.root
    )


def nested(depth, opening="JOINT a { OFFSET 0 1 0 CHANNELS 1 Xrotation "):
    motion = "MOTION\nFrames: 1\nFrame Time: 0.1\n0\n"
    return f"HIERARCHY ROOT r {{ OFFSET 0 0 0 {opening * depth}\n{motion}"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "empty"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: text[:900], "before MOTION"),
        (lambda text: text[:-40], "frame 4 has .* values"),
        (lambda text: text.replace("Frames: 5", "Frames: 9")[:-3], "truncated in frame 4 of 9"),
        (lambda text: text[: text.index("Frame Time")] + "Frame Time: 0.03\n", "no frames"),
        (lambda text: re.sub(r"\S+\n$", "nan\n", text), "frame 4 .* not finite"),
        (lambda text: re.sub(r"\S+\n$", "-1.#IND\n", text), "frame 4 holds '-1.#IND'"),
        (lambda text: text.replace("0.0333333", "0"), "--source_fps"),
        (lambda text: text.replace("Xrotation", "Wrotation"), "channel called"),
        (lambda text: text.replace("}\nMOTION", "MOTION"), "incomplete"),
        (lambda text: text.replace("MOTION", "ROOT b { OFFSET 0 0 0 }\nMOTION"), "more than one"),
        (lambda text: text.replace("Frames: 5", "Frames: 999999999999"), "limit of 500,000"),
        (lambda text: text + "0\n" * 1_100_000, "limit of 500,000"),
        (lambda text: nested(5000), "nest over the limit"),
        (lambda text: nested(5000, "JOINT a { OFFSET 0 1 0 } "), "limit of 1024 joints"),
        (lambda text: nested(100_000), "limit of 1 MiB"),
        (lambda text: re.sub("OFFSET .*", "OFFSET 0 0 0", text), "two legs and two arms"),
    ],
)
def test_bad_input_is_explained(change, message, text, tmp_path):
    with pytest.raises(mpxjax.InputError, match=rf"a\.bvh: .*{message}"):
        load_text(change(text), tmp_path)


def test_a_huge_file_is_refused_by_its_size(text, tmp_path):
    with (tmp_path / "plain.bvh").open("ab") as stream:
        stream.truncate(2**30 + 1)
    with pytest.raises(mpxjax.InputError, match="limit of 1 GiB"):
        mpxjax.load_clip(tmp_path / "plain.bvh")


def test_a_damaged_file_is_refused_or_gives_a_finite_motion(text, walk, tmp_path):
    rng, words, refused = np.random.default_rng(0), re.split(r"(\s+)", text), 0
    for _ in range(200):
        damaged, place = words.copy(), 2 * rng.integers(len(words) // 2)
        match rng.integers(3):
            case 0:
                damaged[place] = rng.choice(["", "0", "{", "}", "1e30", "1e8", "JOINT", "\0", "-7"])
            case 1:
                del damaged[place : place + 2 * rng.integers(1, 60)]
            case 2:
                del damaged[place:]
        try:
            clip = load_text("".join(damaged), tmp_path, source_body=walk.body)
        except mpxjax.InputError as error:
            assert "\n" not in str(error)
            refused += 1
        else:
            assert np.isfinite(clip.rotations).all() and np.isfinite(clip.root).all()
    assert refused > 120


def real_rows():
    rows = read_csv(SHARED / "motions/INDEX.csv") if SHARED.is_dir() else []
    return [row for row in rows if row["format"] == "BVH" and not row["file"].startswith("refuse/")]


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("row", real_rows(), ids=lambda row: row["file"])
def test_real_files_keep_their_limbs_and_stand_on_the_floor(row, model):
    path = SHARED / "motions" / row["file"]
    clip, found = mpxjax.load_clip(path), understood(path, model)
    assert (clip.frames, found.facts["up axis"]) == (int(row["frames"]), row["up_axis"])
    assert clip.fps == pytest.approx(float(row["fps"]), rel=1e-4)
    assert found.facts["units"] in row["units"].lower().split()
    if "frame 0 is an added T-pose" in row["quirks"]:
        assert not clip.mask[0]

    rig = bvh.read_bvh(path)
    names = [node.name for node in rig.nodes]
    nodes = [names.index(found.joint_map.get(name, names[0])) for name in JOINT_NAMES]
    assert re.search("(?i)l", names[nodes[4]]) and re.search("R|r[A-Z]|right", names[nodes[5]])
    theirs = rig.pose(slice(None)).positions[nodes].swapaxes(0, 1)
    theirs = theirs @ rigs.TO_Y_UP if row["up_axis"] == "Y" else theirs
    errors = axes.degrees_between(bones(posed(clip)[1], LIMB_ENDS), bones(theirs, LIMB_ENDS))
    assert errors.mean(0).max() < 5

    moving = clip.rotations[clip.mask]
    knees, elbows = np.degrees(moving[:, 4:6, 0]), np.degrees(moving[:, 18:20, 1]) * [-1, 1]
    assert knees.min() > -15 and elbows.min() > -20

    placed, support = reference.Placed(clip.body, clip.rotations, clip.root), clip.support
    assert support.planted.any()
    standing = support.pinned.all(1) & (
        placed.joints[:, 0, 2] > 75 * clip.body.measures.leg_m + 100 * support.floor
    )
    if standing.mean() > 0.1 and "tiptoe" not in row["motion"]:
        tilts = axes.degrees_between(placed.world[standing, 7:9, :, 1], np.array([0, 0, 1]))
        heights = placed.corners[standing, ..., 2].min(2) - 100 * support.floor
        is_level = np.median(tilts.min(1)) < 10 and abs(np.median(heights.min(1))) < 2
        assert is_level == (row["file"] not in UNEVEN_CAPTURES)


@pytest.mark.slow
@needs_shared
def test_one_real_file_of_each_family_is_parsed_as_bvhio_does():
    families = {
        row["file"].split("/")[1]: row
        for row in real_rows()
        if row["file"].startswith("bvh/") and int(row["frames"]) < 1000
    }
    assert len(families) >= 12
    for row in families.values():
        assert_same_as_bvhio(SHARED / "motions" / row["file"], [0, int(row["frames"]) - 1])


@needs_shared
def test_the_released_23_joint_bvh_keeps_its_rotations():
    (path,) = (SHARED / "motions/bvh/motionpersonax").iterdir()
    clip, mirror = mpxjax.load_clip(path), mpxjax.load_body("grid_h03_g00")
    head, rows = path.read_text().split("Frame Time:")
    angles = np.loadtxt(rows.splitlines()[1:])[:, 3:].reshape(4, 23, 3)
    order = [JOINT_NAMES.index(name) for name in re.findall(r"(?:ROOT|JOINT) (\w+)", head)]
    expected = rigs.Rotation.from_euler("XYZ", angles[:, 1:], degrees=True).as_rotvec()
    assert degrees_between(clip.rotations[:, order[1:]], expected).max() < 1e-6
    assert clip.body.measures.mass_kg == pytest.approx(float(mirror.measures.mass_kg), rel=0.05)


@needs_shared
def test_files_that_are_no_human_motion_are_refused_by_name(command, tmp_path):
    paths = sorted((SHARED / "motions/refuse").iterdir())
    status, _, errors = command(f"--motions={SHARED}/motions/refuse", f"--out={tmp_path}")
    assert status == 1 and all(f"Refused {path}: " in errors for path in paths)
    assert len(read_csv(tmp_path / "refused.csv")) == 4 and not read_csv(tmp_path / "manifest.csv")
