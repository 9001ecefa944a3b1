"""The persona networks, on generated gaits in which only the manner tells who moves."""

import dataclasses
import itertools
import re
import shutil

import numpy as np
import pytest

import mpxjax
from helpers import read_csv, write_amass
from mpxjax.cli.main import main
from mpxjax.motion import gaits
from mpxjax.motion.labels import Labels
from mpxjax.motion.motion import Motion
from mpxjax.persona import selection
from mpxjax.persona.examples import FEATURES, Example, PairSampler, crops, frames_of

MANNERS = {
    "p01": {"forearm_inward": -25},
    "p02": {"forearm_inward": 5},
    "p03": {"forearm_inward": 35},
}
BODY = "grid_h03_g07"


def test_the_cohesion_loss_is_equation_3():
    from mpxjax.persona.network import cohesion_loss

    rows = np.random.default_rng(0).normal(size=(10, 128)).astype(np.float32)

    def term(i, k):
        return np.exp(rows[i] @ rows[k] / np.linalg.norm(rows[i]) / np.linalg.norm(rows[k]) / 0.5)

    losses = [
        -np.log(term(i, (i + 5) % 10) / sum(term(i, k) for k in range(10) if k != i))
        for i in range(10)
    ]
    assert float(cohesion_loss(rows)) == pytest.approx(np.mean(losses), rel=1e-5)


def test_a_positive_is_the_same_persona_doing_something_else():
    kinds = [("a", "walk"), ("a", "walk"), ("a", "run"), ("b", "walk"), ("b", "walk"), ("c", "sit")]
    sampler = PairSampler([Example(None, *kind) for kind in kinds], "abc")
    pairs = sampler.draw(3000, np.random.default_rng(0)).T.tolist()
    assert set(map(tuple, pairs)) == {(0, 2), (1, 2), (2, 0), (2, 1), (3, 4), (4, 3), (5, 5)}
    assert pairs.count([5, 5]) == pytest.approx(1000, rel=0.1)


def test_crops_cover_seventy_percent_or_more():
    clip = np.arange(1000, dtype=np.float32)[:, None]
    frames, times_s = crops([clip] * 2000, np.random.default_rng(0))
    assert np.abs(np.diff(frames[..., 0]) - 20 * np.diff(times_s)).max() < 1.01
    # Tokens lie anywhere within their eighths of a crop of 85% on average.
    spans = np.ptp(frames[..., 0], axis=1)
    assert spans.min() >= 700 * 6 / 8 and spans.mean() == pytest.approx(850 * 7 / 8, rel=0.01)
    assert frames.min() < 10 and frames.max() > 990
    assert crops([clip[:1]], np.random.default_rng(0))[0].shape == (1, 8, 1)


def test_a_frame_shows_how_fast_each_joint_turns(walk):
    """A knee that turns at 2 rad/s about X, so that its Y column runs round a circle."""
    angles, rotations = 2 * np.arange(80) / 20, np.zeros((80, 55, 3))
    rotations[:, 0, 0], rotations[:, 4, 0] = np.pi / 2, angles
    frames = frames_of(Motion(rotations, np.ones((80, 3)), 20.0, 0), walk.body)
    rates = frames[:, -126:].reshape(79, 21, 3, 2)
    sines = np.abs(np.sin(angles[30:50])).mean()
    assert frames.shape[1] == FEATURES and rates[40, 3, 1, 1] == pytest.approx(
        0.2 * sines, rel=0.01
    )
    assert np.abs(np.delete(rates, 3, axis=1)).max() < 1e-6


def test_what_is_held_out():
    contents = ("walk", "Walk-left", "walker", "run") * 2
    clips = {str(i): Labels(performer="a", content=each) for i, each in enumerate(contents)}
    assert selection.held_out(clips, ["performer"], ["walk"]) == [True, True, False, False] * 2
    assert selection.held_out(clips, ["performer"], []) == [False, False, False, True] * 2
    assert selection.held_out({"a": Labels(split="Test"), "b": Labels()}, [], []) == [True, False]
    on_bodies = {f"{b}__{take}": Labels(carried_by=b) for b in ("p01", "p02") for take in "vwxyz"}
    assert selection.held_out(on_bodies, [], []) == [False, False, False, True, False] * 2
    for wrong, contents in (clips, ["swim"]), ({"a": Labels(split="tset")}, []):
        with pytest.raises(mpxjax.InputError, match=r"swim|tset"):
            selection.held_out(wrong, [], contents)


def test_a_take_is_known_on_any_body_whatever_its_folders():
    source = set(selection.takes_of("day1__Walk", Labels("Ann")))
    for name in "day1__walk", "tall__day1__walk":
        assert source & set(selection.takes_of(name, Labels("ann", carried_by="tall")))
    assert not source & set(selection.takes_of("day2__walk", Labels("ann")))
    assert not source & set(selection.takes_of("day1__walk", Labels("bob", carried_by="tall")))


@pytest.mark.slow
def test_cohesion_draws_a_personas_contents_together():
    from mpxjax.persona.network import Network
    from mpxjax.persona.training import train

    random = np.random.default_rng(0)
    who, what = random.normal(size=(2, 3, FEATURES))
    examples = [
        Example(
            (0.3 * who[p] + what[c] + random.normal(size=(30, FEATURES))).astype("f4"),
            str(p),
            str(c),
        )
        for p, c in itertools.product(range(3), range(3))
    ]

    def separation(cohesion):
        trained = train(examples, 60, cohesion, seed=0)
        views = crops([trained.whitening.apply(each.frames) for each in examples], random)
        rows = np.array(Network(3).apply({"params": trained.weights}, *views)[1])
        assert rows.shape == (9, 128)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        same = np.kron(np.eye(3), np.ones((3, 3))) > 0
        return (rows @ rows.T)[same].mean() - (rows @ rows.T)[~same].mean()

    assert separation(1.0) > max(1.2, separation(0.0) + 0.2)


@pytest.fixture(scope="module")
def trained(walk, tmp_path_factory):
    """All on one body. The fast walks are held out."""
    folder, random = tmp_path_factory.mktemp("persona"), np.random.default_rng(0)
    paces = {"slow": ("walk", 0.7), "run": ("run", 1), "fast": ("walk", 1.2)}
    for (name, manner), (content, (gait, pace)), take in itertools.product(
        MANNERS.items(), paces.items(), "12"
    ):
        base = gaits.GAITS[gait]
        varied = {"strides_per_s": base.strides_per_s * pace, "lean": random.uniform(-3, 9)}
        motion = gaits.generate(dataclasses.replace(base, **manner, **varied), walk.body, 45)
        clip = mpxjax.make_clip(motion.rotations, motion.root, 30, walk.body)
        write_amass(folder / f"in/{name}_{content}{take}.npz", clip)
    rows = [f"{path.stem},{path.stem[:3]},{path.stem[4:-1]}" for path in folder.glob("in/*")]
    (folder / "labels.csv").write_text("\n".join(["file,performer,content", *rows]))
    flags = [f"--motions={folder}/in", f"--labels={folder}/labels.csv"]
    assert (
        main(["persona", "train", *flags, "--hold_out=fast", "--steps=80", f"--out={folder}/p.npz"])
        == 0
    )
    return folder, flags


@pytest.mark.slow
def test_held_out_clips_and_their_retargeted_versions_are_recognised(trained, command, tmp_path):
    folder, flags = trained
    assert command(*flags, f"--bodies={BODY},1.72m:64kg", f"--out={tmp_path}/out")[0] == 0
    more = f"--retargeted={tmp_path}/out", f"--out={tmp_path}/scores.csv"
    status, printed, _ = command("score", folder / "p.npz", *flags, *more, name="persona")
    assert status == 0 and "100.0% of 6 held-out clips" in printed
    assert re.search(rf"{BODY} +6 +100.0% +100.0% +\d+", printed)
    rows = read_csv(tmp_path / "scores.csv")
    assert len(rows) == 18 and all("fast" in row["clip"] for row in rows)

    again = f"--motions={tmp_path}/out/smpl_skeleton/smpl", flags[1]
    assert "of 12 held-out" in command("score", folder / "p.npz", *again, name="persona")[1]

    # The score is of the stored results: put one persona's in the place of another's.
    results = tmp_path / "out/smpl_skeleton/smpl/h172_m064"
    shutil.copy(results / "p01_fast1.npz", results / "p03_fast1.npz")
    printed = command("score", folder / "p.npz", *flags, *more, name="persona")[1]
    assert re.search(r"h172_m064 +6 +100.0% +100.0% +83.3%", printed)


@pytest.mark.slow
def test_the_case_of_a_label_makes_no_other_persona(trained, command, tmp_path):
    folder, (motions, _) = trained
    text, labels = (folder / "labels.csv").read_text(), f"--labels={tmp_path}/t.csv"
    (tmp_path / "t.csv").write_text(text.replace(",p0", ",P0"))
    assert "100.0% of 6" in command("score", folder / "p.npz", motions, labels, name="persona")[1]

    text = re.sub(r",p03,\w+", ",p03,fast", text.replace(",p01,run", ",P01,run"))
    (tmp_path / "t.csv").write_text(text)
    flags = "--steps=1", "--hold_out=fast", f"--out={tmp_path}/p.npz"
    _, printed, errors = command("train", motions, labels, *flags, name="persona")
    assert "2 personas: p01, p02." in printed
    assert "P01 is taken for p01" in errors and "held out: p03." in errors


@pytest.mark.slow
def test_scoring_in_worker_processes_gives_the_same(trained, command, monkeypatch):
    folder, flags = trained
    monkeypatch.setattr("mpxjax.jobs.captures._CLIPS_A_JOB", 1)
    monkeypatch.setattr("mpxjax.jobs.captures._JOBS_A_WORKER", 1)
    assert "100.0% of 6" in command("score", folder / "p.npz", *flags, name="persona")[1]


@pytest.mark.slow
def test_a_checkpoint_holds_plain_arrays_and_a_damaged_one_is_refused(trained, command, tmp_path):
    folder, flags = trained
    arrays = dict(np.load(folder / "p.npz", allow_pickle=False))
    assert arrays["personas"].tolist() == list(MANNERS) and len(arrays["trained_on"]) == 2 * 12
    assert arrays["extractor/projection_head/out/kernel"].shape == (128, 128)
    changes = {
        "newer": {"persona_checkpoint_version": 2},
        "damaged": {"recogniser/out/bias": np.zeros(9)},
        "pickled": {"personas": np.array([{}], object)},
        "Pass that as --model": {"body_model": "other:0"},
    }
    for message, change in changes.items():
        np.savez(tmp_path / "bad.npz", **arrays | change)
        status, _, errors = command("score", tmp_path / "bad.npz", *flags, name="persona")
        assert status == 2 and message in errors


@pytest.mark.slow
def test_wrong_calls_name_their_cause(trained, command, tmp_path):
    folder, (motions, labels) = trained
    clip, out = folder / "in/p01_run1.npz", f"--out={tmp_path}/p.npz"
    renamed = shutil.copy(clip, tmp_path / "p01_calm_fw.npz")
    calls = {
        "no clip has a performer or style": ("train", motions, out, "--hold_out=run"),
        "cannot be --out": ("train", motions, labels, f"--out={clip}"),
        "performer, style or both": ("train", motions, labels, out, "--persona=content"),
        "0 or more": ("train", motions, labels, out, "--cohesion=nan"),
        "no checkpoint": ("score", clip, motions, labels),
        "1 clips were trained on": ("score", folder / "p.npz", f"--motions={renamed}"),
    }
    for message, arguments in calls.items():
        status, _, errors = command(*arguments, name="persona")
        assert status == 2 and message in errors
