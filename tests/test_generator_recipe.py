"""The recipe of the shipped weights."""

import re
import sys

import numpy as np
import pytest

from helpers import ROOT
from mpxjax.generator import checkpoint
from mpxjax.motion.clip import moving_part

sys.path.append(str(ROOT))
from bin.cmu_generator import cast, editing, vocabulary


def test_the_shipped_weights_know_the_recipes_actions_and_their_mirror_images():
    actions, wordings = checkpoint.chosen(None).actions, vocabulary.wordings()
    assert sorted(wordings) == actions.names and {"turn left", "turn right"} <= set(wordings)
    assert np.bincount(actions.owners).tolist() == [len(wordings[name]) for name in actions.names]


def test_no_held_out_subject_or_rewording_is_trained_on(tmp_path):
    actions = cast.ACTIONS["actions"].values()
    spans = [*cast.ACTIONS["gaits"].values(), *(each.get("takes", []) for each in actions)]
    subjects = {span.split("_")[0] for each in spans for span in each}
    assert len(subjects) > 15 and subjects.isdisjoint(["08", "8", "16", "39"])
    with pytest.raises(ValueError, match="held out"):
        next(cast.read_takes(tmp_path, ["16_01"]))

    wordings = {wording for each in vocabulary.wordings().values() for wording in each}
    source = (ROOT / "benchmarks/generation.py").read_text(encoding="utf-8")
    found = re.findall(r'"(?:a pedestrian|an athlete|a kid|the guy|my uncle) (.*?)"', source)
    assert len(found) == 12 and wordings.isdisjoint(each.format(side="left") for each in found)


@pytest.fixture(scope="module")
def stroll(walk):
    return moving_part(walk, walk.rotations, walk.root)


def toe_steps_m(motion, body):
    return np.linalg.norm(np.diff(motion.posed(body).joints[:, 10:12], axis=0), axis=-1)


def test_a_repeated_cycle_keeps_the_pace_and_has_no_seam(walk, stroll):
    longer = editing.repeated(editing.cycle_of(stroll), 400, start=11)
    paces = [np.linalg.norm(m.root[-1] - m.root[0]) / (len(m.root) - 1) for m in (longer, stroll)]
    assert paces[0] == pytest.approx(paces[1], rel=0.05)
    assert toe_steps_m(longer, walk.body).max() < 1.1 * toe_steps_m(stroll, walk.body).max()


def test_a_bent_path_turns_left_about_the_standing_foot(walk, stroll):
    bent = editing.steered(stroll, walk.body, np.linspace(0, np.pi / 2, walk.frames))
    before, after = (complex(*(each.root[-1] - each.root[0])[:2]) for each in (stroll, bent))
    assert np.degrees(np.angle(after / before)) == pytest.approx(45, abs=3)
    stands = toe_steps_m(stroll, walk.body) < 1e-3
    assert stands.mean() > 0.2 and np.median(toe_steps_m(bent, walk.body)[stands]) < 1e-3
