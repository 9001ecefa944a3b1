"""Turns CMU's takes into a cast of personas, each of which performs many captioned actions."""

import dataclasses
import functools
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mpxjax import load_clip
from mpxjax.body.body import Body
from mpxjax.generator.corpus import Captioned, mirrored, motion_features
from mpxjax.generator.settings import MINILM
from mpxjax.generator.text import load_text_encoder
from mpxjax.motion.clip import moving_part
from mpxjax.motion.motion import Motion

from . import editing

HELD_OUT = ("08", "16", "39")
ACTIONS = tomllib.loads(Path(__file__).with_name("actions.toml").read_text(encoding="utf-8"))

_FPS, _SHORT_TOKENS = 60, 8
_MANNERS_A_WALKER = 10
_GAIT_S, _CORNER_S, _LONGEST_S = 5.0, 4.4, 7.0
_CHANCE_OF_AN_ACTION, _SHARE_OF_OTHER_ACTIONS = 0.45, 0.3
_SPAN = re.compile(r"(\d+)_(\d+)(?:\.\.(\d+))?(?::([\d.]+)-([\d.]+))?")


@dataclasses.dataclass(frozen=True)
class Take:
    subject: str
    motion: Motion
    body: Body


def read_takes(folder: Path, spans: Sequence[str]) -> Iterator[Take]:
    """The folder holds each as `subject_trial.bvh` at any depth."""
    for span in spans:
        (subject, first, last, start_s, end_s), *_ = _SPAN.findall(span)
        if subject in HELD_OUT:
            raise ValueError(f"subject {subject} is held out")
        for trial in range(int(first), int(last or first) + 1):
            name = f"{subject}_{trial:02d}.bvh"
            clip = load_clip(next(folder.rglob(name), folder / name), fps=_FPS)
            whole = moving_part(clip, clip.rotations, clip.root)
            frames = round(float(start_s or 0) * _FPS), round(float(end_s or 999) * _FPS)
            yield Take(subject, _cut(whole, *frames), clip.body)


def captioned_clips(folder: Path) -> list[Captioned]:
    """A persona has one subject's walk, and one manner that it keeps in others' takes too."""
    cycles = {
        gait: [
            dataclasses.replace(take, motion=editing.cycle_of(take.motion))
            for take in read_takes(folder, spans)
        ]
        for gait, spans in ACTIONS["gaits"].items()
    }
    actions = ACTIONS["actions"]
    takes = {name: list(read_takes(folder, actions[name].get("takes", []))) for name in actions}
    random, clips = np.random.default_rng(0), []
    for walker in sorted({take.subject for take in cycles["walk"]}):
        for number in range(_MANNERS_A_WALKER):
            manner = editing.Manner.draw(random) if number else editing.Manner()
            gaits = {gait: _of_one_subject(each, walker, random) for gait, each in cycles.items()}
            for name, action in actions.items():
                texts = tuple(f"{s} {w}" for s in ACTIONS["subjects"] for w in action["wordings"])
                choices = gaits[action["gait"]] if "gait" in action else takes[name]
                for motion, body in _performances(action, choices, manner, random):
                    features = motion_features(motion, body)
                    clips.append(Captioned(features, f"{walker}/{number}", name, texts))
                    clips.append(mirrored(clips[-1], motion_features(motion.mirrored(), body)))
    return clips


def for_finetuning(clips: Sequence[Captioned]) -> list[Captioned]:
    """Mostly gaits, which alone are a persona's own, and with short texts.

    Fine-tuning runs the text encoder in every step, at the cost of the longest text.
    """
    encoder, random = load_text_encoder(MINILM), np.random.default_rng(0)

    @functools.cache
    def shortest(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(text for text in texts if encoder.most_tokens([text]) <= _SHORT_TOKENS)

    def is_kept(clip: Captioned) -> bool:
        action = ACTIONS["actions"].get(clip.content)  # Only gaits have a mirror's name.
        return not action or "gait" in action or random.random() < _SHARE_OF_OTHER_ACTIONS

    return [dataclasses.replace(c, texts=shortest(c.texts)) for c in clips if is_kept(c)]


def _of_one_subject(takes: list[Take], wanted: str, random: np.random.Generator) -> list[Take]:
    subjects = sorted({take.subject for take in takes})
    subject = wanted if wanted in subjects else random.choice(subjects)
    return [take for take in takes if take.subject == subject]


def _performances(
    action: Mapping[str, Any],
    takes: list[Take],
    manner: editing.Manner,
    random: np.random.Generator,
) -> Iterator[tuple[Motion, Body]]:
    for _ in range(action.get("clips", 1)):
        take = takes[random.integers(len(takes))]
        if "gait" in action:
            yield manner.on(_gait(action, take, manner, random)), take.body
        elif random.random() < _CHANCE_OF_AN_ACTION or "clips" in action:
            frames = round(_LONGEST_S * _FPS)
            start = int(random.integers(max(len(take.motion.root) - frames, 0) + 1))
            # Flight takes as long as gravity says, so these keep nearer to their own pace.
            tempo = manner.tempo**0.5 * random.lognormal(0, 0.03)
            motion = editing.retimed(_cut(take.motion, start, start + frames), tempo)
            yield manner.on(motion), take.body


def _gait(
    action: Mapping[str, Any], take: Take, manner: editing.Manner, random: np.random.Generator
) -> Motion:
    tempo = action.get("tempo", 1) * manner.tempo * random.lognormal(0, 0.03)
    frames = round((_CORNER_S if "turn_deg" in action else _GAIT_S) * _FPS * abs(tempo))
    cycle = manner.on_gait(take.motion, vigour=1.0 if action["gait"] == "walk" else 0.5)
    motion = editing.retimed(editing.repeated(cycle, frames, int(random.integers(1000))), tempo)
    progress = np.linspace(0, 1, frames)
    # No one walks quite straight.
    headings_deg = progress * random.uniform(*action.get("curve_deg", (-8, 8)))
    if "turn_deg" in action:
        middle, length = random.uniform(0.4, 0.6), random.uniform(0.35, 0.7)
        corner = np.sin(np.pi * np.clip((progress - middle) / length, -0.5, 0.5)) / 2 + 0.5
        headings_deg += corner * random.uniform(*action["turn_deg"])
    return editing.steered(motion, take.body, np.radians(headings_deg))


def _cut(motion: Motion, start: int, end: int) -> Motion:
    return Motion(motion.rotations[start:end], motion.root[start:end], motion.fps, 0)
