"""The clips and bodies of the scorecard. Paths are below the folder of sample motions.

Weights were chosen on the `tuning` half alone. A take with two conversions is listed once.
"""

BODIES = (
    *("grid_h00_g00", "grid_h00_g07", "grid_h09_g00", "grid_h09_g07"),
    *("grid_h03_g05", "grid_h06_g02"),
)

CLEAN_CAPTURE = ("bvh/", "performers/")
"""These come from capture studios. The SMPL files were estimated from video."""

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
    },
    "held out": {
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
}
