import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import reference
import refined_reference
from helpers import remake
from mpxjax import energy

pytestmark = pytest.mark.usefixtures("quick_compile")

FRAMES = 40


@pytest.fixture(scope="module")
def clip(walk):
    """The left arm brushes the body, so that there are touches to keep. The spine is bent."""
    rotations = walk.rotations.copy()
    rotations[:, [3, 6, 9]] += [0.08, 0.05, -0.04]
    rotations[:, 16, 2] -= 0.2
    return remake(walk, slice(FRAMES), rotations=rotations)


@pytest.fixture(scope="module")
def problem(clip, heavy):
    return energy.make_problem(clip, heavy)


@pytest.fixture(scope="module")
def motion(clip, heavy):
    rng = np.random.default_rng(0)
    rotations = clip.rotations[:, :23] + 0.1 * rng.normal(size=(FRAMES, 23, 3))
    return rotations, reference.geometric_copy(clip, heavy) + 0.03 * rng.normal(size=(FRAMES, 3))


@pytest.fixture(scope="module")
def exact(problem, motion):
    return jax.tree.map(float, energy.terms(problem, energy.pose(problem, *motion)))


def test_each_term_matches_its_formula(clip, heavy, motion, exact):
    expected = refined_reference.terms(clip, heavy, *motion)
    assert set(expected) == set(energy.REFINED) - {"limits"}
    assert min(expected.values()) > 1e-2
    assert {name: exact[name] for name in expected} == pytest.approx(expected, rel=2e-3)


def test_what_lies_on_the_floor_is_held_there(clip, heavy):
    rotations = clip.rotations.copy()
    rotations[:, 0] = 0
    lying = remake(clip, rotations=rotations, root=np.tile([0, 0, 0.12], (FRAMES, 1)))
    problem = energy.make_problem(lying, heavy)
    raised = rotations[:, :23], reference.geometric_copy(lying, heavy) + np.array([0, 0, 0.05])
    expected = refined_reference.terms(lying, heavy, *raised)["resting"]
    ours = energy.terms(problem, energy.pose(problem, *raised))["resting"]
    assert expected > 10 and ours == pytest.approx(expected, rel=1e-3)


def test_smoothness_and_balance_are_measured_against_the_source(clip):
    own = energy.make_problem(clip, clip.body)
    terms = energy.terms(own, energy.pose(own, own.copy_rotations, own.copy_root))
    assert terms["smooth"] > 1
    for name in ("manner", "steadiness", "posture", "stability", "resting"):
        assert terms[name] == pytest.approx(0, abs=1e-3), name


def test_lean_adapts_only_while_the_trunk_is_upright(clip, heavy):
    rotations = clip.rotations.copy()
    bow = Rotation.from_rotvec(rotations[20:, 0]) * Rotation.from_euler("x", 75, degrees=True)
    rotations[20:, 0] = bow.as_rotvec()
    bowing = energy.make_problem(remake(clip, rotations=rotations), heavy)
    copy = reference.Placed(heavy, rotations, np.asarray(bowing.copy_root))
    more_deg = np.array(bowing.targets["posture"].lean_deg) - refined_reference.leans(copy)
    wider_m = heavy.measures.hip_width_m - clip.body.measures.hip_width_m
    assert np.allclose(more_deg[0, :20], 150 * wider_m, atol=1e-3)
    assert np.allclose(more_deg[:, 20:], 0, atol=1e-3)
