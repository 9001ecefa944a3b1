"""The clips and bodies of the scorecard. Paths are below the folder of sample motions.

Weights were chosen on `tuning`, `second` and `third`. `held out` was scored only after that.
Characters were tuned on `tuning` alone. A take with two conversions is listed once.
"""

import functools
import tarfile
import tempfile
from pathlib import Path

import mpxjax

_CMU = "cmu_performers"

BODIES = (
    *("grid_h00_g00", "grid_h00_g07", "grid_h09_g00", "grid_h09_g07"),
    *("grid_h03_g05", "grid_h06_g02"),
)

CLEAN_CAPTURE = ("bvh/", "performers/", _CMU)
"""These come from capture studios. The SMPL files were estimated from video."""


def _cmu(trials: str) -> tuple[str, ...]:
    return tuple(f"{_CMU}/{trial}.bvh" for trial in trials.split())


TAKES = {
    "tuning": {
        "locomotion": (
            "smpl/video_walk_level1_filter_amass.npz",
            "bvh/lafan1/run.bvh",
            "bvh/bandai_namco/dataset-2_walk_normal_001.bvh",
            "bvh/bandai_namco/dataset-2_run_active_001.bvh",
            "bvh/xia/sexy_01_000.bvh",
            "performers/cmu_02/02_01.bvh",
            "performers/sfu_0005/0005_Jogging001.bvh",
            "performers/sfu_0018/0018_Catwalk001.bvh",
        ),
        "dance and gesture": (
            "smpl/video_APT_level1_amass.npz",
            "bvh/cmu/05_20.bvh",
            "bvh/cmu/42_01.bvh",
            "bvh/cmu/76_05.bvh",
            "bvh/bandai_namco/dataset-1_bow_normal_001.bvh",
            "performers/cmu_131/131_01.bvh",
        ),
        "floor work": (
            "smpl/video_SpiderMan_level2_amass.npz",
            "bvh/cmu/77_17.bvh",
            "performers/sfu_0007/0007_Crawling001.bvh",
        ),
        "on supports": (
            *_cmu("14_21 14_28 14_30 14_33"),
            "performers/sfu_0017/0017_RunningOnBench001.bvh",
        ),
    },
    "second": {
        "locomotion": (
            "smpl/video_walk_level2_filter_amass.npz",
            "bvh/lafan1/walk.bvh",
            "bvh/100style/camdm_example.bvh",
            "bvh/bandai_namco/dataset-2_run_masculine_001.bvh",
            "bvh/xia/strutting_01_000.bvh",
            "performers/cmu_07/07_03.bvh",
            "performers/cmu_16/16_36.bvh",
            "performers/sfu_0008/0008_Skipping001.bvh",
        ),
        "dance and gesture": (
            "smplx/beat2_2_scott_0_1_1.npz",
            "smpl/video_kick_level2_filter_amass.npz",
            "bvh/cmu/20_01.bvh",
            "bvh/cmu_daz/13_14.bvh",
            "bvh/sfu_vicon/0019_BasicBollywoodDance001.bvh",
            "bvh/xia/depressed_18_000.bvh",
        ),
        "floor work": (
            "bvh/lafan1/fall_getup.bvh",
            "bvh/biovision/test_mocapbank.bvh",
            "performers/sfu_0012/0012_JumpAndRoll001.bvh",
        ),
    },
    "third": {
        "locomotion": (
            *_cmu("29_01 49_01 49_04"),
            "smpl/video_walk_level4_filter_amass.npz",
            "bvh/bandai_namco/dataset-2_run_elderly_001.bvh",
            "bvh/bandai_namco/dataset-2_walk_exhausted_001.bvh",
            "performers/sfu_0005/0005_SlowTrot001.bvh",
            "performers/sfu_0008/0008_Walking002.bvh",
        ),
        "dance and gesture": _cmu("05_07 14_24 14_37 29_03 49_12 135_07"),
        "floor work": _cmu("29_17 29_24 49_06"),
        "on supports": _cmu("14_22 14_27 14_29 14_31 14_34"),
    },
    "held out": {
        "locomotion": _cmu("05_01 08_04 09_12 16_17 35_13 39_08 49_05 127_15"),
        "dance and gesture": _cmu("02_08 05_04 14_25 29_08 49_14 135_09"),
        "floor work": _cmu("29_16 49_07 127_24"),
        "on supports": _cmu("14_23 14_32 14_35"),
    },
}


def load_take(motions: Path, take: str) -> mpxjax.Clip:
    folder = Path(_unpacked(motions).name) if take.startswith(_CMU) else motions
    return mpxjax.load_clip(folder / take)


@functools.cache
def _unpacked(motions: Path) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(motions / "sets" / f"{_CMU}.tar.xz") as archive:
        archive.extractall(folder.name, filter="data")
    return folder
