import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import reference
import refined_reference
from helpers import remake
from mpxjax import energy
from mpxjax.solve.local import linearise, local_terms

pytestmark = pytest.mark.usefixtures("quick_compile")

FRAMES = 40
SPINE = [3, 6, 9]


@pytest.fixture(scope="module")
def clip(walk):
    """The left arm brushes the body, so that there are touches to keep."""
    rotations = walk.rotations.copy()
    rotations[:, 16, 2] -= 0.2
    return remake(walk, slice(FRAMES), rotations=rotations)


@pytest.fixture(scope="module")
def problem(clip, heavy):
    problem = energy.make_problem(clip, heavy)
    # Nothing but the feet rests on the floor in a walk.
    habits = problem.source.habits
    habits = habits.replace(floor_reach_cm=np.minimum(habits.floor_reach_cm, np.float32(60)))
    return problem.replace(source=problem.source.replace(habits=habits))


@pytest.fixture(scope="module")
def motion(clip, heavy):
    rng = np.random.default_rng(0)
    rotations = clip.rotations[:, :23] + 0.1 * rng.normal(size=(FRAMES, 23, 3))
    rotations[:, SPINE] = 0
    return rotations, reference.geometric_copy(clip, heavy) + 0.03 * rng.normal(size=(FRAMES, 3))


@pytest.fixture(scope="module")
def exact(problem, motion):
    return jax.tree.map(float, energy.terms(problem, energy.pose(problem, *motion)))


def test_each_term_matches_its_formula(problem, clip, heavy, motion, exact):
    expected = refined_reference.terms(problem, clip, heavy, *motion)
    assert set(expected) == set(energy.REFINED) - {"limits"} and min(expected.values()) > 1e-2
    assert {name: exact[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_the_solvers_stand_ins_agree_where_they_were_made(problem, motion, exact):
    @jax.jit
    def near(problem, pose):
        return local_terms(problem, energy.REFINED, linearise(problem, energy.REFINED, pose), pose)

    local = jax.tree.map(float, near(problem, energy.pose(problem, *motion)))
    assert local == pytest.approx({name: exact[name] for name in local}, rel=0.02)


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
    more_deg = np.array(bowing.aims.lean_deg - bowing.copy_lean_deg)
    wider_m = heavy.measures.hip_width_m - clip.body.measures.hip_width_m
    assert np.allclose(more_deg[0, :20], 150 * wider_m, atol=1e-3)
    assert np.allclose(more_deg[:, 20:], 0, atol=1e-3)
