"""No command replaces or deletes a file that mpxjax did not write, unless the user names it."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from helpers import OWN, optional, remake, write_amass
from mpxjax.jobs import folder

JOB = "--motions=in", "--bodies=1.72m:64kg", "--out=out"
EVERY_FORMAT = "--formats=npz,bvh,h5,glb,humanml3d"
PLACES = ("smpl/{}.npz", "bvh/{}.bvh", "h5/{}.h5", "glb/{}.glb", "humanml3d/{}.npy")
RESULTS = [f"out/smpl_skeleton/{place.format(f'{OWN}/a')}" for place in PLACES]
INPUTS = ["out/sources/a.npz", f"out/smpl_skeleton/shapes/{OWN}.npz"]
TABLES = ["out/manifest.csv", "out/bodies.csv", "out/refused.csv"]


@pytest.fixture(autouse=True)
def project(walk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_amass(Path("in/a.npz"), remake(walk, slice(12)))


@pytest.fixture
def refuses(command):
    """Checks that a command names the file in one line, and changes nothing."""

    def everything():
        return {
            path: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()  # noqa: PTH115
            for path in Path().rglob("*")
        }

    def check(path, *arguments, name="retarget"):
        before = everything()
        status, _, errors = command(*arguments, name=name)
        assert status == 2 and errors.splitlines()[-1].startswith(f"{path} would be overwritten")
        assert "Move it" in errors.splitlines()[-1] and everything() == before

    return check


def plant(place):
    """A user's file, which is a sound one of its type where that could mislead."""
    (path := Path(place)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        shutil.copy("in/a.npz", path)
    elif path.suffix == ".npy":
        np.save(path, np.zeros((3, 263)))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["mine"] = [1]
    else:
        path.write_text("HIERARCHY\nROOT pelvis\n")
    return path


@pytest.mark.parametrize("is_linked", [False, True])
def test_clips_that_lie_where_the_sources_go(is_linked, refuses):
    Path("out").mkdir()
    if is_linked:
        Path("out/sources").symlink_to("../in")
    else:
        shutil.copytree("in", "out/sources")
    for flags in (), ("--overwrite",), ("--dry_run",):
        refuses("out/sources/a.npz", "--motions=out/sources", *JOB[1:], *flags)


def test_an_older_folder_that_is_moved_into_the_place_of_ours(command, refuses):
    mine, ours = plant("mine/a.bvh").parent, Path(RESULTS[1]).parent
    command(*JOB)
    shutil.rmtree(ours)
    mine.rename(ours)
    refuses(RESULTS[1], *JOB, "--overwrite", "--weights=touch=1")


def test_features_like_ours_under_a_body_that_is_new(command, refuses):
    command(*JOB, EVERY_FORMAT)
    path = plant("out/smpl_skeleton/humanml3d/grid_h08_g07/a.npy")
    np.save(path, np.ones((3, 263), np.float32))
    refuses(path, JOB[0], "--bodies=grid_h08_g07", JOB[2], EVERY_FORMAT)


@pytest.mark.parametrize("place", RESULTS + INPUTS + TABLES)
def test_a_file_or_link_in_the_way_of_a_new_job(place, refuses):
    plant("out/journal/my-log.jsonl")
    path = plant(place)
    refuses(place, *JOB, EVERY_FORMAT)
    path.unlink()
    path.symlink_to("nowhere")
    refuses(place, *JOB, EVERY_FORMAT)


def test_features_are_not_ours_for_their_shape_alone(refuses):
    np.save(plant(RESULTS[-1]), np.zeros((3, 263), np.float32))
    refuses(RESULTS[-1], *JOB, EVERY_FORMAT)


@pytest.mark.parametrize("place", RESULTS + INPUTS + TABLES)
def test_a_file_that_was_put_in_the_place_of_ours(place, command, refuses):
    assert command(*JOB, EVERY_FORMAT)[0] == 0
    os.utime(plant(place), (0, 0))
    refuses(place, *JOB, EVERY_FORMAT, "--overwrite", "--stride=2")
    Path("in/a.npz").rename("in/b.npz")
    shutil.copy("in/b.npz", "in/c.npz")
    Path("t.csv").write_text("body,height,mass\nother,1.72,64\n")
    refuses(place, "--motions=in", "--bodies=t.csv", "--out=out", "--overwrite")


def test_files_beside_ours_outlive_overwriting(command):
    names = "journal/my-log.jsonl", "journal/a-b.ended", "sources/.20240101-x.part", "sources/b.npz"
    paths = [plant(f"out/{name}") for name in names]
    for path in paths:
        os.utime(path, (0, 0))
    assert command(*JOB)[0] == command(*JOB, "--overwrite", "--stride=2")[0] == 0
    assert all(path.exists() for path in paths)


def test_files_whose_run_was_killed_before_their_rows_are_ours(command):
    assert command(*JOB, EVERY_FORMAT)[0] == 0
    for path in Path("out/journal").iterdir():
        path.write_text("")
    assert command(*JOB, EVERY_FORMAT)[0] == command("out", name="verify")[0] == 0


def test_resuming_opens_no_finished_result(command, monkeypatch):
    assert command(*JOB)[0] == 0
    checked = []
    monkeypatch.setattr(folder, "check_ours", lambda path, _: checked.append(str(path)))
    assert command(*JOB)[0] == 0
    assert checked and not set(checked) & set(RESULTS)


def test_pack(command, refuses):
    assert command(*JOB, EVERY_FORMAT)[0] == command("out", "--to=to", name="pack")[0] == 0
    shutil.copytree("to", "sound")
    for place in (
        *(".packing/notes.txt", ".packing", "viewer/index.html", "viewer/a.npz", "dataset.h5"),
        *("smpl_skeleton/shapes/me.npz", "smpl_skeleton/smpl/me.tar.zst", "bodies.csv"),
    ):
        refuses(plant(f"to/{place}"), "out", "--to=to", "--overwrite", name="pack")
        shutil.rmtree("to")
        shutil.copytree("sound", "to")
    refuses(plant("new/.packing/notes.txt"), "out", "--to=new", name="pack")
    shutil.rmtree("to/viewer")
    Path("to/viewer").symlink_to("../sound/viewer")
    refuses("to/viewer", "out", "--to=to", "--overwrite", name="pack")

    # As a pack that was killed leaves it.
    shutil.copytree("sound", "killed/.packing")
    plant(f"killed/.packing/viewer/.{0:08}-{0:032}.part")
    for to in "sound", "killed":
        assert command("out", f"--to={to}", "--overwrite", name="pack")[0] == 0


@pytest.mark.parametrize(
    ("name", "file"), [("evaluate", "evaluation.csv"), ("report", "report.html")]
)
def test_a_default_output_goes_only_if_it_is_ours_or_named(name, file, command, refuses):
    optional("matplotlib")
    shutil.copy("in/a.npz", "in/b.npz")
    assert command(*JOB)[0] == 0
    refuses(plant(f"out/{file}"), "out", name=name)
    assert command("out", f"--out=out/{file}", name=name)[0] == command("out", name=name)[0] == 0


@pytest.mark.parametrize(
    ("name", "action", "place"),
    [
        ("gait", "describe", "gait.csv"),
        ("gait", "attribute", "gait_study/effects.csv"),
        ("gait", "attribute", "gait_study/lean.png"),
        ("persona", "train", "persona.npz"),
    ],
)
def test_the_default_outputs_of_studies(name, action, place, command, refuses):
    path = plant(place)
    status, _, errors = command(action, "--motions=in", name=name)
    assert status == 2 and place in errors
    path.unlink()
    path.symlink_to("nowhere")
    refuses(place, action, "--motions=in", name=name)
