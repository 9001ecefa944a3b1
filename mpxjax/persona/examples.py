"""What the networks see of a clip, and how training draws from the clips."""

import dataclasses
from collections.abc import Sequence
from typing import Self, TypeVar

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, ndimage

from mpxjax._errors import InputError
from mpxjax.body.anatomy import BODY_JOINTS
from mpxjax.body.body import Body
from mpxjax.io.features import features_of
from mpxjax.motion import humanml3d
from mpxjax.motion.kinematics import to_matrices
from mpxjax.motion.motion import Motion

Choice = TypeVar("Choice")
Frames = Float[np.ndarray, "frame feature"]
"""HumanML3D's features, two columns of each joint's local rotation, and how fast those change."""

FEATURES = humanml3d.WIDTH + 2 * 6 * (BODY_JOINTS - 1)
TOKENS = 8
SHORTEST_CROP = 0.7

_STEPS = (300, 8000)
_STEPS_A_CLIP = 1.2
_RATE_UNIT_S = 0.1
"""A rate is the change in this time, which makes it about as large as a difference of pose."""
_RESOLUTION = 0.015
"""In radians or metres. Finer differences tell of a capture's calibration, and not of a manner."""
# Each group of features, the variance that is added before whitening it, and its gain.
_GROUPS = ((slice(humanml3d.WIDTH), 1.0, 0.15), (slice(humanml3d.WIDTH, None), 0.01, 1.0))


@dataclasses.dataclass(frozen=True)
class Example:
    frames: Frames
    persona: str
    content: str


def frames_of(motion: Motion, body: Body) -> Frames:
    """Nothing in them depends on the body's size."""
    motion = motion.with_fps(humanml3d.FPS)
    if len(motion.root) < 2:
        raise InputError("it is too short to show a persona. Give 0.1 s or more.")
    columns = to_matrices(motion.rotations[:, 1:BODY_JOINTS])[..., :2]
    turns = columns.reshape(len(columns), -1)
    # The networks see eight frames of a clip, which would not show its vigour.
    changes = np.abs(np.gradient(turns, axis=0)) * humanml3d.FPS * _RATE_UNIT_S
    rates = ndimage.uniform_filter1d(changes, round(humanml3d.FPS), axis=0)
    return np.hstack([features_of(motion, body), turns[:-1], rates[:-1]], dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Whitening:
    """Scales the features so that what stays the same within a persona stands out.

    It divides by the covariance within personas, which is mostly that of what they are doing.
    """

    mean: Float[np.ndarray, "feature"]
    matrix: Float[np.ndarray, "feature feature"]

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        means, covariances = [], []
        for persona in sorted({example.persona for example in examples}):
            frames = np.concatenate([each.frames for each in examples if each.persona == persona])
            means.append(frames.mean(0, dtype=np.float64))
            covariances.append(np.cov(frames, rowvar=False, bias=True))
        within = np.mean(covariances, axis=0) + _RESOLUTION**2 * np.eye(FEATURES)
        spread = np.sqrt(np.diag(within) + np.var(means, axis=0))
        blocks = []
        for group, shrinkage, gain in _GROUPS:
            variances, axes = np.linalg.eigh((within / np.outer(spread, spread))[group, group])
            blocks.append(gain * (axes / np.sqrt(variances + shrinkage)) @ axes.T)
        matrix = linalg.block_diag(*blocks) / spread[:, None]
        return cls(np.mean(means, axis=0).astype(np.float32), matrix.astype(np.float32))

    def apply(self, frames: Float[np.ndarray, "*shape feature"]) -> np.ndarray:
        return ((frames - self.mean).reshape(-1, FEATURES) @ self.matrix).reshape(frames.shape)


def usual_steps(clips: int) -> int:
    """Each clip is then drawn about 80 times."""
    return int(np.clip(_STEPS_A_CLIP * clips, *_STEPS))


def crops(
    clips: Sequence[Frames], random: np.random.Generator, shortest: float = SHORTEST_CROP
) -> tuple[Float[np.ndarray, "clip token feature"], Float[np.ndarray, "clip token"]]:
    """A random crop of each clip, seen at one frame in each eighth of it; and their times in s."""
    lengths = np.array([len(clip) for clip in clips])[:, None]
    spans = lengths * random.uniform(shortest, 1, lengths.shape)
    offsets = spans * (np.arange(TOKENS) + random.random((len(clips), TOKENS))) / TOKENS
    places = ((lengths - spans) * random.random(lengths.shape) + offsets).astype(int)
    frames = [clip.take(at, axis=0, mode="clip") for clip, at in zip(clips, places, strict=True)]
    return np.stack(frames), (offsets / humanml3d.FPS).astype(np.float32)


class PairSampler:
    """Draws personas evenly, and a persona's contents evenly."""

    def __init__(self, examples: Sequence[Example], personas: Sequence[str]) -> None:
        takes: dict[str, dict[str, list[int]]] = {persona: {} for persona in personas}
        for index, example in enumerate(examples):
            takes[example.persona].setdefault(example.content, []).append(index)
        self._takes = [list(contents.values()) for contents in takes.values()]

    def draw(self, pairs: int, random: np.random.Generator) -> Int[np.ndarray, "2 pair"]:
        """Clips, and for each one its persona doing something else, or else another take."""
        return np.transpose([self._pair(*chances) for chances in random.random((pairs, 5))])

    def _pair(
        self, who: float, what: float, take: float, other_what: float, other_take: float
    ) -> tuple[int, int]:
        contents = _pick(self._takes, who)
        own = _pick(contents, what)
        first = _pick(own, take)
        others = _pick([each for each in contents if each is not own] or [own], other_what)
        return first, _pick([each for each in others if each != first] or [first], other_take)


def _pick(choices: Sequence[Choice], chance: float) -> Choice:
    return choices[int(chance * len(choices))]
