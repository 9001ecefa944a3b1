import html.parser
import importlib.util
import json
import shutil

import numpy as np
import pytest

import reference
from helpers import (
    MARKUP_CLIP,
    OWN,
    SMALL,
    degrees_between,
    optional,
    read_csv,
    remake,
    write_amass,
)
from mpxjax import energy
from mpxjax.store.reader import StoredOutput
from mpxjax.view import scene, summary


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.rows, self.images, self.in_cell = [], [], False
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.in_cell = tag == "td"
        self.rows += [[]] * (tag == "tr")
        self.images += [dict(attributes)["src"]] if tag == "img" else []

    def handle_data(self, data):
        if self.in_cell and data.strip():
            self.rows[-1].append(data)


def test_pictures_show_what_the_manifest_measured(small_out, model):
    result, own = StoredOutput(small_out, model).results(MARKUP_CLIP, [SMALL, OWN])
    source, copy, solved, _, unchanged = scene.figures([result, own])
    assert copy.penetration_cm.max() == pytest.approx(result.copy_quality["pen_max"], abs=2e-3)
    assert solved.penetration_cm.max() == pytest.approx(result.quality["pen_max"], abs=2e-3)
    assert degrees_between(solved.rotations, copy.rotations)[:, :23].max() == pytest.approx(
        result.quality["rot_dev_max"], abs=1e-3
    )
    for figure in (source, solved, unchanged):
        placed = reference.Placed(figure.body, figure.rotations, figure.root)
        assert np.allclose(figure.sole_corners, placed.corners / 100, atol=1e-5)
        assert np.allclose(figure.imbalance_cm, placed.imbalance(figure.planted), atol=0.01)
        assert abs(np.median(placed.lowest())) < 0.5


def test_the_report_holds_every_section_with_names_as_text(small_out, command, tmp_path):
    optional("matplotlib")
    out = shutil.copytree(small_out, tmp_path / "out")
    assert command(out, name="report")[0] == 0
    page, rows = Page(out / "report.html"), read_csv(out / "manifest.csv")
    assert len(page.images) == 2 and all(
        image.startswith("data:image/svg") for image in page.images
    )
    assert [row[:2] for row in page.rows[1:4]] == [
        ["optimised", "4"],
        ["copy", "0"],
        ["source", "2"],
    ]
    deepest_last = sorted(rows, key=lambda row: float(row["pen_max"] or 0))
    worst = {row["clip"].lstrip("'"): row["body"] for row in deepest_last}
    assert dict(row[:2] for row in page.rows[5:7]) == worst and MARKUP_CLIP in worst
    assert page.rows[5][0] == deepest_last[-1]["clip"].lstrip("'")
    assert page.rows[8][0].endswith("<b>cut.npz") and "truncated" in page.rows[8][1]


@pytest.mark.slow
def test_a_pairs_residuals_run_from_the_copy_to_the_result(walk, model, command, tmp_path):
    optional("matplotlib")
    clip, out = remake(walk, slice(40)), tmp_path / "out"
    flags = f"--motions={write_amass(tmp_path / 'a.npz', clip)}", f"--bodies={SMALL}"
    assert command(*flags, "--preset=paper", f"--out={out}")[0] == 0
    assert command(out, "--clip=a", flags[1], f"--out={tmp_path}/a.html", name="report")[0] == 0
    page = Page(tmp_path / "a.html")
    shown = {
        row[0]: list(map(float, row[1:])) for row in page.rows if row and row[0] in energy.PAPER
    }

    (result,) = StoredOutput(out, model).results("a", [SMALL])
    motions = (
        (clip.rotations, reference.geometric_copy(clip, result.body)),
        (result.rotations, result.root),
    )
    for end, motion in enumerate(motions):
        terms = reference.terms_and_quality(clip, result.body, *motion)[0]
        expected = {name: weight * terms[name] for name, weight in energy.PAPER.items()}
        assert {name: ends[end] for name, ends in shown.items()} == pytest.approx(
            expected, rel=0.05, abs=0.01
        )
    assert len(page.images) == 3


def test_cells_take_medians_and_count_a_fall_back_as_its_copy():
    bodies = {
        "body": np.array(["a", "b", "c"]),
        "height_m": np.array([1.05, 1.08, 1.94]),
        "mass_kg": np.array([15.4, 17, 150]),
    }
    manifest = {
        "body": np.array(["a", "b", "a", "c", "c"]),
        "clip": np.array(["x", "x", "y", "x", "z"]),
        "status": np.array(["optimised", "optimised", "copy", "optimised", "source"]),
        "pen_max": np.array([1, 2, np.nan, 4, np.nan]),
        "copy_pen_max": np.array([5, 5, 9, 5, np.nan]),
    }
    medians = summary.by_size(manifest, bodies, summary.stored_penetration(manifest))
    assert (medians[0, 0], medians[9, 7], np.isfinite(medians).sum()) == (2, 4, 2)
    assert summary.worst_rows(manifest, 5) == [2, 3]


def test_wrong_calls_are_explained(small_out, command, tmp_path, monkeypatch):
    optional("matplotlib")
    run = json.loads((small_out / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(run | {"format_version": 99}))
    for arguments, message in (
        ([], "give one folder"),
        ([tmp_path / "nowhere"], "no run.json"),
        ([tmp_path], "Upgrade mpxjax"),
        ([small_out, "--clip=walk"], "no clip 'walk'"),
        ([small_out, f"--clip={MARKUP_CLIP}"], "for one pair"),
        ([small_out, f"--out={small_out}/manifest.csv"], "ends in .html"),
    ):
        status, _, errors = command(*arguments, name="report")
        assert status == 2 and message in errors
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[view]"' in command(small_out, name="report")[2]
