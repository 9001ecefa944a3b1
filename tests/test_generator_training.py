"""The commands that train, fine-tune and measure a generator."""

import dataclasses
import functools
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import mpxjax
from helpers import read_csv, remake, write_amass
from mpxjax.cli import corpus_flags, flags, generator_finetune
from mpxjax.generator import checkpoint, corpus, matcher
from mpxjax.generator.sampling import sample

TINY = "--width=32", "--blocks=1", "--feed_forward=32", "--window=16", "--batch=16", "--rate=0.01"
CLIPS = "--motions=PerMo", "--descriptions=description"
STOOPS_DEG = {"Proud": -15, "Tired": 25}


@pytest.fixture(scope="module")
def permo(tmp_path_factory):
    """Two styles that walk and run, in PerMo's folders."""
    folder = tmp_path_factory.mktemp("permo")
    (folder / "description/PerMo").mkdir(parents=True)
    for content in "Walk", "Run":
        clip, verb = mpxjax.demo_clip(content.lower()), f"{content.lower()}s"
        lines = f"sks person {verb}.\r\n\r\nsks man {verb} on the left.\r\n"
        (folder / f"description/PerMo/{content}.txt").write_bytes(lines.encode("utf-8-sig"))
        for (style, stoop), take in ((each, n) for each in STOOPS_DEG.items() for n in range(4)):
            rotations = clip.rotations.copy()
            rotations[:, 3, 0] += np.radians(stoop)
            path = folder / f"PerMo/Emotion/{style}/A01/{style}_{content}_A01_00{take}.npz"
            write_amass(path, remake(clip, slice(7 * take, 7 * take + 90), rotations=rotations))
    return folder


@pytest.fixture(autouse=True)
def in_permo(permo, monkeypatch):
    monkeypatch.chdir(permo)


@pytest.fixture
def generator(command):
    return functools.partial(command, name="generator")


def read(*arguments):
    values = flags.registry(generator_finetune.FLAGS)
    flags.parse(values, "test", arguments)
    clips = corpus_flags.CaptionedClips(values, values.persona)
    return clips.captioned(clips.split(must_hold_out=False)[0], values.mirror)


def test_permos_layout_is_read_and_mirrored():
    clips = read(*CLIPS, "--hold_out=run")
    first, image = clips[:2]
    assert len(clips) == 16 and (first.persona, image.persona) == (
        "A01/Proud",
        "A01/Proud/mirrored",
    )
    assert first.texts == ("sks person walks.", "sks man walks on the left.")
    assert image.texts == ("sks person walks.", "sks man walks on the right.")
    assert (first.content, image.content) == ("walk", "walk (mirrored)")
    left_wrist, right_wrist = slice(61, 64), slice(64, 67)
    wanted = first.frames[:, left_wrist] * [-1, 1, 1]
    np.testing.assert_allclose(image.frames[:, right_wrist], wanted, atol=0.04)


def test_a_table_gives_a_clip_several_captions_and_keeps_the_test_split_out(tmp_path, caplog):
    rows = ["file;Caption;split", "Proud_Run_A01_000;he runs;", 'Proud_Run_A01_000;"a\n dash";']
    rows += ["Tired_Run_A01_001;she plods;train", "Tired_Run_A01_002;secret;test"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    clips = read("--motions=PerMo", f"--labels={tmp_path}/t.csv", "--nomirror")
    assert [clip.texts for clip in clips] == [("he runs", "a dash"), ("she plods",)]
    assert "Passed over 13 clips with no caption" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("train", "--motions=PerMo"), "no clip has a caption"),
        (("train", "--motions=PerMo", "--descriptions=PerMo"), "no .txt files"),
        (("train", *CLIPS, "--width=30"), "multiple"),
        (("train", *CLIPS, "--blocks=0"), "1 to 8192"),
        (("train", *CLIPS, "--rate=nan"), "--rate"),
        (("train", *CLIPS, "--out=description/PerMo/Run.txt"), "cannot be --out"),
        (
            ("train", *CLIPS, "--out=PerMo/Emotion/Proud/A01/Proud_Run_A01_000.npz"),
            "cannot be --out",
        ),
        (("finetune", *CLIPS, "--adapt=audio"), "visual, text or both"),
        (("finetune", *CLIPS, "--persona=age"), "performer, style or both"),
        (("measure", *CLIPS, "--hold_out=walk,run"), "every clip is held out"),
    ],
)
def test_a_wrong_call_is_answered(arguments, cause, generator):
    status, _, errors = generator(*arguments)
    assert status == 2 and cause in errors


@pytest.mark.slow
def test_a_killed_training_goes_on_and_then_learns_personas(text_encoder, generator, monkeypatch):
    arguments = "train", *CLIPS, *TINY, "--steps=1500", "--out=base.npz"
    script = """
import functools, sys
from mpxjax.cli import main
from mpxjax.generator import fitting
fitting.Run = functools.partial(fitting.Run, saves_every_s=0)
main.main(sys.argv[1:])
"""
    state = Path("base.training.npz")
    with subprocess.Popen([sys.executable, "-c", script, "generator", *arguments]) as child:
        while not state.exists() and child.poll() is None:
            time.sleep(0.05)
        child.kill()
    assert child.returncode == -signal.SIGKILL
    status, _, errors = generator(*arguments)
    assert status == 0 and "Going on from step" in errors and not state.exists()

    base = checkpoint.load(Path("base.npz"))
    walks, runs = sample(base, ["person walks.", "person runs."], 16, [0, 0])[:, :, 2].mean(1)
    assert runs > 1.5 * walks > 0
    with pytest.raises(mpxjax.InputError, match="Fine-tune it first"):
        mpxjax.generate("a person runs", [mpxjax.demo_clip()], generator="base.npz")

    monkeypatch.setattr(matcher, "STEPS", 20)
    tuning = "finetune", "--generator=base.npz", *CLIPS, "--steps=150", "--batch=8", "--rate=0.01"
    assert generator(*tuning, "--out=tuned.npz")[0] == 0
    tuned = checkpoint.load(Path("tuned.npz"))
    assert jax.tree.all(jax.tree.map(np.array_equal, tuned.denoiser, base.denoiser))
    assert tuned.adapters["gate"] != 0
    examples = [
        corpus.one_way(mpxjax.load_clip(f"PerMo/Emotion/{style}/A01/{style}_Walk_A01_000.npz"))
        for style in STOOPS_DEG
    ]
    head_ahead = 4 + 3 * 14 + 2
    features = sample(tuned, ["person runs."] * 6, 16, range(6), examples * 3)
    proud, tired = features[:, :, head_ahead].mean(1).reshape(3, 2).T
    assert tired.min() - proud.max() > 0.1


@pytest.mark.slow
def test_the_papers_preset_goes_on_from_the_shipped_adapters(text_encoder, generator):
    arguments = "--preset=paper", "--adapt=visual", "--steps=2", "--batch=2", "--out=more.npz"
    assert generator("finetune", *CLIPS, *arguments)[0] == 0
    before, after = checkpoint.chosen(None), checkpoint.load(Path("more.npz"))
    gates = [each.adapters["denoiser"]["adapter_0"]["gate"] for each in (before, after)]
    assert after.guidance == "paper" and 0 < abs(gates[1] - gates[0]) < 3e-4
    assert before.actions.snaps and not after.actions.snaps
    assert after.adapters["gate"] == 0 != before.adapters["gate"]


@pytest.mark.slow
def test_the_measures_tell_a_generator_from_a_broken_one(text_encoder, generator, tmp_path):
    shipped, rows = checkpoint.chosen(None), {}
    deaf = shipped.whitening._replace(matrix=0 * shipped.whitening.matrix)
    broken = dataclasses.replace(shipped, whitening=deaf, matcher=None, adapters=None)
    checkpoint.save(broken, tmp_path / "deaf.npz")
    for name, path in ("good", checkpoint.SHIPPED), ("deaf", tmp_path / "deaf.npz"):
        arguments = f"--generator={path}", "--trials=16", "--steps=40", f"--out={tmp_path}/t.csv"
        assert generator("measure", *CLIPS, *arguments)[0] == 0
        rows["real"], rows[name] = read_csv(tmp_path / "t.csv")
    fid, top, pra = ({k: float(r[c]) for k, r in rows.items()} for c in ("fid", "top_1", "pra"))
    assert (fid["real"], top["real"], pra["real"]) == pytest.approx((0, 1, 1), abs=1e-5)
    assert 0 < fid["good"] < fid["deaf"] and top["good"] > top["deaf"]
