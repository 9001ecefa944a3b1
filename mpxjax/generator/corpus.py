"""Captioned clips, and the batches that training draws from them."""

import collections
import dataclasses
import functools
import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mpxjax._errors import InputError
from mpxjax.body.body import Body
from mpxjax.io.features import features_of
from mpxjax.motion import humanml3d
from mpxjax.motion.clip import Clip, moving_part
from mpxjax.motion.humanml3d import Features
from mpxjax.motion.motion import Motion
from mpxjax.persona.examples import Example

SHORTEST_FRAMES = 10
EXAMPLE_FRAMES = 48
"""What the persona extractor and the matcher see of a clip at once."""

_OPPOSITES = {"left": "right", "clockwise": "counterclockwise"}
_OPPOSITES |= {v: k for k, v in _OPPOSITES.items()} | {"anticlockwise": "clockwise"}
_SIDED = re.compile(
    r"(?<![a-z])(left|right|(?:counter[- ]?|anti[- ]?)?clockwise)(?=(?:wards?)?(?![a-z]))", re.I
)
_SHORTENED = 0.15
"""The share of crops that are cut short, so that every length is learnt."""
_AMPLITUDE = 0.3
"""Of normalised features. Frames and joints are so redundant that at 1 the first few noise
levels alone would decide the action, and the text would be learnt from those alone."""
_GROUP_GAINS = (2.0, 2.0, 2.0, 1.0, 0.6, 0.7, 1.0)
"""Of `humanml3d.GROUPS`. The path has few columns, and decoding reads no rotation or velocity."""


@dataclasses.dataclass(frozen=True)
class Captioned(Example):
    """Its frames are HumanML3D's features alone."""

    texts: tuple[str, ...]


def motion_features(motion: Motion, body: Body) -> Features:
    """Without the first row, whose root rotation is set to the identity whatever the motion."""
    features = features_of(motion, body)[1:]
    if len(features) < SHORTEST_FRAMES:
        raise InputError("it is too short to show a manner. Give 0.6 s or more.")
    return features


def one_way(clip: Clip) -> list[Features]:
    return [motion_features(moving_part(clip, clip.rotations, clip.root), clip.body)]


def both_ways(clip: Clip) -> list[Features]:
    """The clip's features, and its mirror image's."""
    motion = moving_part(clip, clip.rotations, clip.root)
    return [motion_features(each, clip.body) for each in (motion, motion.mirrored())]


def mirrored(clip: Captioned, features: Features) -> Captioned:
    """Given the mirrored motion's features. A limp changes sides, so it is another persona."""
    persona = clip.persona and f"{clip.persona}/mirrored"
    texts, content = tuple(map(mirrored_text, clip.texts)), mirrored_text(clip.content)
    # Within one content, left and right would pass for two wordings of one thing.
    is_sided = content == clip.content and texts != clip.texts
    return Captioned(features, persona, content + " (mirrored)" * is_sided, texts)


def mirrored_text(text: str) -> str:
    return _SIDED.sub(lambda word: _OPPOSITES[re.sub("[- ]", "", word[0].lower())], text)


class Normalisation(NamedTuple):
    mean: Float[np.ndarray, "263"]
    std: Float[np.ndarray, "263"]

    def apply(self, features: np.ndarray) -> np.ndarray:
        return (features - np.asarray(self.mean)) / np.asarray(self.std)

    def undo(self, normalised: np.ndarray) -> np.ndarray:
        return normalised * np.asarray(self.std) + np.asarray(self.mean)


class Crops(NamedTuple):
    frames: Float[np.ndarray, "clip frame 263"]
    mask: Bool[np.ndarray, "clip frame"]


class Corpus:
    def __init__(self, clips: Sequence[Captioned]) -> None:
        self.clips = clips
        self.texts = sorted({text for clip in clips for text in clip.texts})
        self.contents = sorted({clip.content for clip in clips})
        rows = {text: row for row, text in enumerate(self.texts)}
        self.text_rows = [np.array([rows[text] for text in clip.texts]) for clip in clips]
        self.content_of = np.searchsorted(self.contents, [clip.content for clip in clips])

    def draw(self, count: int, random: np.random.Generator) -> Int[np.ndarray, "clip"]:
        """A content's chance grows as the root of its duration, so that rare ones are learnt."""
        return random.choice(len(self.clips), count, p=self._chances)

    def draw_texts(self, clips: np.ndarray, random: np.random.Generator) -> Int[np.ndarray, "clip"]:
        """Rows of `texts`."""
        return np.array([random.choice(self.text_rows[clip]) for clip in clips])

    def crops(self, clips: np.ndarray, window: int, random: np.random.Generator) -> Crops:
        frames = np.zeros((len(clips), window, humanml3d.WIDTH), np.float32)
        lengths = np.minimum([len(self.clips[clip].frames) for clip in clips], window)
        shortened = random.integers(lengths // 4 + 1, lengths + 1)
        lengths = np.where(random.random(len(clips)) < _SHORTENED, shortened, lengths)
        for crop, clip, length in zip(frames, clips, lengths, strict=True):
            whole = self.clips[clip].frames
            crop[:length] = whole[random.integers(len(whole) - length + 1) :][:length]
        return Crops(frames, np.arange(window) < lengths[:, None])

    def examples(self, clips: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(clip, EXAMPLE_FRAMES, 263), each from a random place in its clip."""
        return np.stack([example_of(self.clips[clip].frames, random.random()) for clip in clips])

    def normalisation(self) -> Normalisation:
        """As in HumanML3D, each group of columns has one spread, which keeps their geometry."""
        means = np.array([clip.frames.mean(0, dtype=float) for clip in self.clips])
        variances = np.array([clip.frames.var(0, dtype=float) for clip in self.clips])
        mean = self._chances @ means
        std = np.sqrt(self._chances @ (variances + (means - mean) ** 2))
        for group, gain in zip(humanml3d.GROUPS, _GROUP_GAINS, strict=True):
            std[group] = max(std[group].mean(), 1e-3) / (gain * _AMPLITUDE)
        return Normalisation(mean.astype(np.float32), std.astype(np.float32))

    def texts_by_content(self) -> list[Int[np.ndarray, "text"]]:
        """Rows of `texts`, in the order of `contents`."""
        rows = collections.defaultdict[int, set[int]](set)
        for content, own in zip(self.content_of, self.text_rows, strict=True):
            rows[content].update(own)
        return [np.array(sorted(rows[content])) for content in range(len(self.contents))]

    @functools.cached_property
    def digest(self) -> str:
        """Of the labels, the lengths and a coarse mean, which another machine will agree on."""
        digest = hashlib.sha256()
        for clip in self.clips:
            summary = len(clip.frames), round(float(np.abs(clip.frames).mean()), 3)
            digest.update(ascii((clip.persona, clip.content, clip.texts, summary)).encode())
        return digest.hexdigest()

    @functools.cached_property
    def _chances(self) -> Float[np.ndarray, "clip"]:
        lengths = np.array([len(clip.frames) for clip in self.clips])
        weights = lengths / np.sqrt(np.bincount(self.content_of, lengths))[self.content_of]
        return weights / weights.sum()


def example_of(features: Features, place: float) -> Float[np.ndarray, "48 263"]:
    """A crop from the clip's start, at 0, to its end, at 1. A short clip goes back and forth."""
    start = round(place * max(len(features) - EXAMPLE_FRAMES, 0))
    crop = features[start : start + EXAMPLE_FRAMES]
    return np.pad(crop, [(0, EXAMPLE_FRAMES - len(crop)), (0, 0)], mode="reflect")
