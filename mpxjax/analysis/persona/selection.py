"""Whose persona a clip shows, and whether it is kept out of training."""

import collections
import re
from collections.abc import Sequence

from mpxjax._errors import InputError
from mpxjax.motion.labels import Labels

PERSONA_LABELS = ("performer", "style")

_TRAIN, _HELD_OUT = ("", "train", "training"), ("test", "testing", "val", "valid", "validation")
_ONE_IN = 4


def persona_of(labels: Labels, persona_labels: Sequence[str]) -> str:
    """Empty if the clip has none of those labels."""
    return "/".join(filter(None, (getattr(labels, name) for name in persona_labels)))


def content_of(labels: Labels) -> str:
    """What the persona is doing."""
    return labels.content or labels.traj


def is_of_content(labels: Labels, content: str) -> bool:
    """`walk` takes in `walk-turn-left`, but not `walker`."""
    return bool(re.match(rf"{re.escape(content)}($|[\W_])", content_of(labels), re.IGNORECASE))


def held_out(
    clips: Sequence[Labels], persona_labels: Sequence[str], contents: Sequence[str]
) -> list[bool]:
    """Those contents; or else what the `split` label says; or else every fourth of each persona."""
    for content in contents:
        if not any(is_of_content(labels, content) for labels in clips):
            known = ", ".join(sorted({content_of(labels) for labels in clips} - {""})) or "none"
            raise InputError(f"no clip has the content {content!r}. The contents are: {known}.")
    if contents:
        return [any(is_of_content(labels, each) for each in contents) for labels in clips]
    splits = [labels.split.casefold() for labels in clips]
    if unknown := set(splits) - {*_TRAIN, *_HELD_OUT}:
        raise InputError(f"--labels has the split {min(unknown)!r}. Write train or test.")
    if any(splits):
        return [split in _HELD_OUT for split in splits]
    counts, chosen = collections.Counter[str](), []
    for labels in clips:
        counts[persona := persona_of(labels, persona_labels)] += 1
        chosen.append(counts[persona] % _ONE_IN == 0)
    return chosen
