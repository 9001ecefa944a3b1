"""Packing, verifying and reading datasets, ours and the published kind."""

import io
import os
import pickle
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import h5py
import numpy as np
import pytest
import zstandard

import mpxjax
import reference
from helpers import degrees_between, read_csv, write_amass
from jobs import CLIPS, PAIRS
from mpxjax.cli.main import main
from mpxjax.store import workers
from mpxjax.store.reader import Store
from mpxjax.store.verification import verify

BODY, CLIP = "grid_h08_g07", "p02_glad_fw"
NPZ, BVH, H5 = (
    f"smpl_skeleton/{folder}/{BODY}/{CLIP}.{ending}"
    for folder, ending in (("smpl", "npz"), ("bvh", "bvh"), ("h5", "h5"))
)

pytestmark = pytest.mark.usefixtures("no_solve")


@pytest.fixture(scope="module")
def release(one_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    assert main(["pack", str(one_run), f"--to={folder}"]) == 0
    return folder


@pytest.fixture
def published(one_run, tmp_path):
    """As the dataset card describes it: solid archives, and none of our additions."""
    root = tmp_path / "published"
    shutil.copytree(one_run / "smpl_skeleton/shapes", root / "smpl_skeleton/shapes")
    shutil.copy(one_run / "bodies.csv", root)
    lines = (one_run / "manifest.csv").read_text().splitlines()
    (root / "manifest.csv").write_text("".join(",".join(s.split(",")[:19]) + "\n" for s in lines))
    for folder in (path for kind in ("smpl", "bvh") for path in one_run.glob(f"*/{kind}/*")):
        plain = io.BytesIO()
        with tarfile.open(fileobj=plain, mode="w") as archive:
            archive.add(folder, f"./{folder.name}" if "h00" in folder.name else folder.name)
        path = root / folder.relative_to(one_run).with_suffix(".tar.zst")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(zstandard.compress(plain.getvalue()))
    return root


def flip(path, place=0.5):
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 0x10
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_a_release_has_the_specified_layout_and_unpacks_to_the_output(one_run, release):
    bodies = [row["body"] for row in read_csv(one_run / "bodies.csv")]
    places = ("smpl/{}.tar.zst", "bvh/{}.tar.zst", "h5/{}.h5", "shapes/{}.npz")
    assert {path.relative_to(release).as_posix() for path in release.rglob("*.*")} == {
        *("manifest.csv", "bodies.csv", "run.json", "dataset.h5"),
        *(f"smpl_skeleton/{place.format(body)}" for place in places for body in bodies),
        *(f"viewer/{clip}.npz" for clip in CLIPS),
    }
    assert (release / "manifest.csv").read_bytes() == (one_run / "manifest.csv").read_bytes()
    for path in release.rglob("*.tar.zst"):
        folder = one_run / path.parent.relative_to(release)
        with (
            zstandard.open(path) as stream,
            tarfile.open(fileobj=stream, mode="r|") as archive,
        ):
            found = {member.name: archive.extractfile(member).read() for member in archive}
        files = folder.glob(f"{path.name.removesuffix('.tar.zst')}/*")
        assert found == {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_the_viewers_copy_is_int16_and_within_its_tolerance(one_run, release, model):
    preview, exact = np.load(release / f"viewer/{CLIP}.npz"), np.load(one_run / NPZ)
    steps = preview[f"{BODY}/rotations"]
    assert steps.dtype == np.int16 and len(preview.files) == 2 * PAIRS / len(CLIPS) + 2
    angles = degrees_between(steps * np.pi / 32767, exact["poses"].reshape(-1, 55, 3)[:, :23])
    assert 0 < angles.max() < 0.05
    pelvis = reference.npz_joints(one_run / NPZ, model)[:, 0]
    np.testing.assert_allclose(preview[f"{BODY}/pelvis"], pelvis, atol=1e-6)
    assert np.array_equal(preview["pose_hand"], exact["pose_hand"][0])


def test_plain_h5py_slices_by_body_clip_and_frames(one_run, release):
    exact = np.load(one_run / NPZ)
    for path in (one_run / H5, release / "dataset.h5"):
        with h5py.File(path) as file:
            group = file[BODY][CLIP]
            assert np.array_equal(group["poses"][5:21], exact["poses"][5:21])
            assert np.array_equal(group["trans"][-3:], exact["trans"][-3:])
            assert np.array_equal(group.attrs["betas"], exact["betas"])
            assert group.attrs["mocap_frame_rate"] == 30


def assert_reads_as_the_npz(path, one_run, pairs):
    dataset = pickle.loads(pickle.dumps(mpxjax.open_dataset(path)))
    assert len(dataset) == pairs and set(dataset.clips) == set(CLIPS)
    rows = np.random.default_rng(0).permutation(pairs)
    with ThreadPoolExecutor(3) as pool:
        samples = list(pool.map(dataset.__getitem__, rows))
    part = dataset.read(BODY, CLIP, slice(3, -4, 2))
    for sample, frames in [*((each, slice(None)) for each in samples), (part, slice(3, -4, 2))]:
        exact = np.load(one_run / f"smpl_skeleton/smpl/{sample.body}/{sample.clip}.npz")
        assert sample.fps == 30 and sample.poses.dtype == sample.trans.dtype == np.float32
        turns = (poses.reshape(-1, 55, 3) for poses in (sample.poses, exact["poses"][frames]))
        assert degrees_between(*turns).max() < 1e-4
        np.testing.assert_allclose(sample.trans, exact["trans"][frames], atol=1e-6)
        assert np.array_equal(sample.betas, exact["betas"])
    assert dataset.read(BODY, CLIP, slice(99, 120)).poses.shape == (0, 165)


def test_every_layout_reads_alike(one_run, release, published):
    inside = [release / name for name in ("smpl_skeleton/smpl", "smpl_skeleton", "dataset.h5")]
    for path in (one_run, release, published, *inside):
        assert_reads_as_the_npz(path, one_run, PAIRS)
    alone = [
        one_run / f"smpl_skeleton/smpl/{BODY}",
        one_run / f"smpl_skeleton/h5/{BODY}",
        release / f"smpl_skeleton/h5/{BODY}.h5",
        published / f"smpl_skeleton/smpl/{BODY}.tar.zst",
        published / f"smpl_skeleton/bvh/{BODY}.tar.zst",
        one_run / f"smpl_skeleton/bvh/{BODY}",
    ]
    for path in alone:
        assert_reads_as_the_npz(path, one_run, len(CLIPS))
    assert mpxjax.open_dataset(published).manifest["style"][1] == "calm"


def test_a_partial_download_reads_what_it_has(one_run, published):
    shutil.rmtree(published / "smpl_skeleton/smpl")
    assert_reads_as_the_npz(published, one_run, PAIRS)
    for path in published.glob("smpl_skeleton/bvh/*"):
        if BODY not in path.name:
            path.unlink()
    assert_reads_as_the_npz(published, one_run, len(CLIPS))


def test_bvh_of_another_model_is_not_misread(published):
    shutil.rmtree(published / "smpl_skeleton/smpl")
    table = published / "bodies.csv"
    table.write_text(table.read_text().replace(BODY, "x").replace("grid_h09_g00", BODY))
    with pytest.raises(mpxjax.InputError, match="Give the model that made it"):
        mpxjax.open_dataset(published).read(BODY, CLIP)


def test_wrong_requests_name_their_cause(one_run, tmp_path):
    dataset = mpxjax.open_dataset(one_run)
    slices = slice(None, None, -1), slice(None, None, 0), slice(0.0, 30.0), 3
    for arguments in (("../x", CLIP), (BODY, "none"), *((BODY, CLIP, each) for each in slices)):
        with pytest.raises(mpxjax.InputError, match=r"no clip|forward slice"):
            dataset.read(*arguments)
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(mpxjax.InputError, match="Check the path"):
            mpxjax.open_dataset(path)


def test_a_body_that_an_output_has_lost_is_not_passed_over(own_run):
    for folder in own_run.glob(f"smpl_skeleton/*/{BODY}"):
        shutil.rmtree(folder)
    dataset = mpxjax.open_dataset(own_run)
    assert len(dataset) == PAIRS
    with pytest.raises(mpxjax.InputError, match="Run the job again"):
        dataset.read(BODY, CLIP)


def test_nobody_is_told_to_delete_a_source(tmp_path):
    np.savez(tmp_path / "a.npz", poses=np.zeros((2, 165)), trans=np.zeros((2, 3)), betas=[0.0])
    with pytest.raises(mpxjax.InputError, match="Use load_clip"):
        mpxjax.open_dataset(tmp_path)[0]


def test_a_release_may_have_hdf5_that_its_output_lacks(walk, command, tmp_path):
    out, to = tmp_path / "out", tmp_path / "to"
    source = write_amass(tmp_path / "a.npz", walk)
    assert command(f"--motions={source}", "--bodies=1.72m:64kg", f"--out={out}")[0] == 0
    assert command(out, f"--to={to}", "--formats=glb", name="pack")[0] == 2
    assert command(out, f"--to={to}", "--formats=h5", name="pack")[0] == 0
    assert command(to, name="verify")[0] == 0 and not list(to.rglob("*.tar.zst"))
    with h5py.File(to / "dataset.h5") as file:
        exact = np.load(out / "smpl_skeleton/smpl/h172_m064/a.npz")["poses"]
        assert np.array_equal(file["h172_m064/a/poses"], exact)


def test_sound_datasets_verify(one_run, release, published, command):
    for path in (one_run, release, published):
        status, printed, _ = command(path, name="verify")
        assert status == 0 and f"{PAIRS} pairs" in printed and "differ by at most" in printed
    reports = list(verify(Store(release, None), workers=2))
    assert np.isfinite([report.gap_mm for report in reports]).sum() == PAIRS


@pytest.mark.parametrize(("platform", "started"), [("win32", 61), ("linux", 128)])
def test_windows_gets_no_more_workers_than_it_allows(platform, started, monkeypatch):
    pool = mock.MagicMock()
    monkeypatch.setattr(workers, "ProcessPoolExecutor", pool)
    monkeypatch.setattr(workers, "sys", mock.Mock(platform=platform))
    list(workers.in_processes(list, [], 128))
    assert pool.call_args.args[0] == started


def nudge(column, amount):
    def damage(path):
        *lines, last = path.read_text().splitlines()
        values = last.split()
        values[column] = f"{float(values[column]) + amount:.6f}"
        path.write_text("\n".join([*lines, " ".join(values), ""]))

    return damage


def drop_last_line(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def swap(old, new):
    return lambda path: shutil.copy(str(path).replace(old, new), path)


def repeat_last_line(path):
    path.write_text(path.read_text() + path.read_text().splitlines()[-1])


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        *((file, lambda path: path.unlink(), CLIP) for file in (NPZ, BVH, H5)),
        *((file, cut, CLIP) for file in (NPZ, BVH, H5, f"sources/{CLIP}.npz")),
        (NPZ, lambda path: flip(path, 0.2), "damaged"),
        (NPZ, lambda path: flip(path, 0.8), "damaged"),
        (H5, flip, "damaged"),
        (NPZ, swap(BODY, "grid_h00_g00"), "betas"),
        (NPZ, swap(CLIP, "odd"), "23 frames"),
        (BVH, nudge(0, 0.002), "0.02 mm"),
        (BVH, nudge(-1, 0.1), " mm from"),
        (BVH, drop_last_line, "35 rows"),
        (f"smpl_skeleton/shapes/{BODY}.npz", swap(BODY, "grid_h00_g00"), "betas"),
        (f"smpl_skeleton/bvh/{BODY}", shutil.rmtree, "missing"),
        ("manifest.csv", drop_last_line, "behind the journal"),
        ("run.json", cut, "damaged"),
        ("manifest.csv", repeat_last_line, "2 times"),
        ("manifest.csv", lambda path: path.unlink(), "missing"),
    ],
)
def test_a_fault_in_an_output_is_found(file, damage, message, own_run, command):
    damage(own_run / file)
    status, _, errors = command(own_run, name="verify")
    faults = [line for line in errors.splitlines() if line.strip() and "frames/s" not in line]
    assert status == 1 and len(faults) == 1 and message in faults[0]


@pytest.mark.parametrize("damage", [flip, cut, lambda path: path.unlink()])
@pytest.mark.parametrize(
    "file",
    [
        f"smpl_skeleton/smpl/{BODY}.tar.zst",
        f"smpl_skeleton/bvh/{BODY}.tar.zst",
        f"smpl_skeleton/h5/{BODY}.h5",
        f"viewer/{CLIP}.npz",
        "dataset.h5",
    ],
)
def test_a_fault_in_a_release_is_found(file, damage, release, command, tmp_path):
    damage(shutil.copytree(release, tmp_path / "copy") / file)
    status, _, errors = command(tmp_path / "copy", name="verify")
    assert status == 1 and file.partition(".")[0] in errors


def test_a_release_whose_manifest_lost_rows_is_found(published, command):
    for lines in (PAIRS, 1):
        rows = (published / "manifest.csv").read_text().splitlines(keepends=True)
        (published / "manifest.csv").write_text("".join(rows[:lines]))
        status, _, errors = command(published, name="verify")
        assert status == 1 and "manifest.csv lacks" in errors


def test_a_name_that_is_not_utf8_survives_the_whole_way(walk, command, tmp_path):
    write_amass(tmp_path / os.fsdecode(b"in/caf\xe9.npz"), walk)
    flags = f"--motions={tmp_path}/in", "--bodies=1.72m:64kg", "--formats=npz,h5,glb,humanml3d"
    assert command(*flags, f"--out={tmp_path}/out")[0] == 0
    assert command(tmp_path / "out", f"--to={tmp_path}/to", name="pack")[0] == 0
    assert command(tmp_path / "to", name="verify")[0] == 0
    assert mpxjax.open_dataset(tmp_path / "to")[0].clip == "caf_xe9"


def test_a_truncated_download_is_found(published, command):
    cut(published / f"smpl_skeleton/bvh/{BODY}.tar.zst")
    status, _, errors = command(published, name="verify")
    assert status == 1 and "truncated" in errors


def test_packing_loses_nothing(job, own_run, release, command, tmp_path):
    to = shutil.copytree(release, tmp_path / "to")
    (to / "README.md").write_text("card")
    (tmp_path / "mine/viewer").mkdir(parents=True)
    for refused in (to, own_run, tmp_path / "mine"):
        assert command(own_run, f"--to={refused}", name="pack")[0] == 2
    assert command(own_run, f"--to={own_run}", "--overwrite", name="pack")[0] == 2
    assert command(to, f"--to={to}", "--overwrite", name="pack")[0] == 2
    assert command(*job, f"--out={to}", "--overwrite")[0] == 2

    assert command(own_run, f"--to={to}", "--overwrite", name="pack")[0] == 0
    assert (to / "README.md").read_text() == "card"
    for path in release.rglob("*.tar.zst"):
        assert (to / path.relative_to(release)).read_bytes() == path.read_bytes()
    sound = (own_run / H5).read_bytes()
    cut(own_run / H5)
    assert command(own_run, f"--to={to}", "--overwrite", name="pack")[0] == 1
    assert command(to, name="verify")[0] == 0 and not list(to.glob(".*"))
    (own_run / H5).write_bytes(sound)
    drop_last_line(own_run / "manifest.csv")
    assert "behind the journal" in command(own_run, f"--to={tmp_path}/new", name="pack")[2]
    shutil.rmtree(own_run / "journal")
    assert command(own_run, name="verify")[0] == 0
    assert command(own_run, f"--to={own_run}", "--overwrite", name="pack")[0] == 2
    (own_run / BVH).unlink()
    status, _, errors = command(own_run, f"--to={to}", "--overwrite", name="pack")
    assert status == 1 and BVH in errors and command(to, name="verify")[0] == 0
