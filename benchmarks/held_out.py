"""The CMU takes that no generator of ours is trained on, and the recipe of those that it is."""

import sys
from collections.abc import Iterable
from pathlib import Path

import mpxjax

sys.path.append(str(Path(__file__).parents[1]))
from bin.cmu_generator import cast as cast
from bin.cmu_generator import editing as editing
from bin.cmu_generator.__main__ import trained as trained

WALKS = {
    "08": (1, 2, 3, 6, 8, 9, 10),
    "16": (15, 16, 21, 22, 31, 32, 47, 58),
    "39": (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 14),
}
"""Each subject's trials that CMU describes as plain walks."""
SUBJECT_16 = {"run": (35, 36, 45, 46, 55, 56), "jump": (1, 2, 3, 4)}


def read_cmu(folder: Path, subject: str, trials: Iterable[int]) -> list[mpxjax.Clip]:
    return [mpxjax.load_clip(next(folder.rglob(f"{subject}_{trial:02d}.bvh"))) for trial in trials]
