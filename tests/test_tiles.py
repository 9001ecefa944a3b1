"""Where the tiles' borders fall must not show in a result."""

import numpy as np
import pytest

import mpxjax
from helpers import SHARED, degrees_between, needs_shared, remake
from mpxjax.energy.preparation import study
from mpxjax.motion import gaits
from mpxjax.runtime.devices import shared_runner
from mpxjax.solve.tiling import CONTROLS, SPANS, Tiling

WIDE = ("grid_h01_g06", "grid_h08_g07")


def held(clip, frame, frames=100):
    return remake(clip, np.full(frames, frame))


def furthest_cm(joints, others):
    return 100 * np.linalg.norm(joints - others, axis=-1).max()


@pytest.fixture(scope="module")
def long_walk(walk):
    """A stride repeats every 33⅓ frames, so borders fall on every phase of it."""
    motion = gaits.generate(gaits.GAITS["walk"], walk.body, frames=380, fps=30)
    return mpxjax.make_clip(motion.rotations, motion.root, 30, walk.body)


@pytest.fixture(scope="module")
def real_walk():
    return mpxjax.load_clip(SHARED / "motions/smpl/video_walk_level1_filter_amass.npz")


@pytest.mark.parametrize("seed", range(6))
def test_a_held_pose_stays_held(seed, walk):
    """The arms are pressed in. Every other seed adds a capture's tremor."""
    rng = np.random.default_rng(seed)
    still = held(walk, rng.integers(walk.frames), rng.integers(70, 200))
    rotations = still.rotations + 0.08 * rng.normal(size=(55, 3))
    rotations[:, [16, 17], 2] += -0.2, 0.2
    rotations += seed % 2 * 2e-4 * rng.normal(size=rotations.shape)
    result = mpxjax.retarget(remake(still, rotations=rotations), mpxjax.load_body(WIDE[seed // 3]))
    assert result.quality["rot_dev_max"] > 5
    assert furthest_cm(result.joints, result.joints[:1]) < 0.5


@needs_shared
@pytest.mark.parametrize("preset", ["refined", pytest.param("paper", marks=pytest.mark.slow)])
def test_a_held_real_pose_stays_held(preset, real_walk, heavy):
    result = mpxjax.retarget(held(real_walk, 0), heavy, preset=preset)
    assert result.quality["rot_dev_max"] > 5
    assert furthest_cm(result.joints, result.joints[:1]) < 0.5


@needs_shared
def test_a_buried_arm_leaves_by_one_side_in_a_walk_on_the_spot(real_walk, heavy):
    cycle = np.tile(np.r_[:20, 20:0:-1], 6)
    root = np.tile(real_walk.root[0], (len(cycle), 1))
    clip = mpxjax.make_clip(real_walk.rotations[cycle], root, 30, real_walk.body)
    rotations = mpxjax.retarget(clip, heavy).rotations[:, :23]
    assert degrees_between(rotations[40:], rotations[:-40]).max() < 15


@pytest.mark.parametrize("name", WIDE)
def test_a_repeated_cycle_gives_a_repeated_result(name, long_walk):
    result = mpxjax.retarget(long_walk, mpxjax.load_body(name))
    apart = degrees_between(result.rotations[20:260, :23], result.rotations[120:360, :23])
    assert result.quality["rot_dev_mean"] > 0.8 and apart.mean() < 0.4 and apart.max() < 8
    jerks = np.linalg.norm(np.diff(result.joints, 2, axis=0), axis=-1)
    assert np.abs(jerks[20:260] - jerks[120:360]).max() < 0.004


@pytest.mark.parametrize("shift", np.random.default_rng(0).integers(1, 54, 3))
def test_shifting_the_borders_changes_little(shift, long_walk, heavy):
    clips = remake(long_walk, slice(200)), remake(long_walk, slice(shift, 200))
    whole, later = mpxjax.retarget_all(clips, [heavy])
    ours, theirs = whole.joints[shift + 10 :], later.joints[10:]
    apart = degrees_between(whole.rotations[shift + 10 :, :23], later.rotations[10:, :23])
    assert apart.mean() < whole.quality["rot_dev_mean"] / 4
    assert furthest_cm(ours - ours[:, :1], theirs - theirs[:, :1]) < 2


@pytest.mark.slow
def test_papers_tiles_add_no_jolt_at_their_borders(long_walk, heavy):
    """`smooth` would straighten the motion at each tile's free ends."""
    clips = remake(long_walk, slice(200)), remake(long_walk, slice(27, 200))
    whole, later = mpxjax.retarget_all(clips, [heavy], preset="paper")
    apart_m = whole.joints[47:-20] - later.joints[20:-20]
    assert np.abs(np.diff(apart_m, 2, axis=0)).max() < 0.004


@pytest.mark.parametrize("fps", [10, 20, 24, 30, 50, 60, 120, 240])
def test_tiles_own_each_sample_once_and_join_into_one_spline(fps, walk):
    for frames in (1, 2, 64, 65, *np.random.default_rng(fps).integers(1, 900, 3)):
        frames = np.arange(frames) % walk.frames
        clip = mpxjax.make_clip(walk.rotations[frames], walk.root[frames], fps, walk.body)
        problem = study(clip, [], shared_runner()).problem
        times = np.arange(clip.frames, dtype=float)
        tiling, lag = Tiling(problem.timeline), problem.timeline.lag
        tiles = tiling.tiles(problem.replace(root_cm=np.tile(times, (3, 1))))
        seen = tiles.problem.root_cm[:, 0]
        assert seen[tiles.owned > 0].tolist() == times[::lag].tolist()
        assert (tiles.problem.frame_mask.sum(1) <= SPANS * tiling.spacing + 1).all()
        # A B-spline whose control points hold their own times is the time itself.
        controls = seen[:, :1] + (np.arange(CONTROLS) - 1) * tiling.spacing * lag
        assert np.allclose(tiling.join(controls[..., None])[0], times)
