"""Splits the clip × body pairs among shards, the same way on every machine."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from mpxjax._errors import InputError


@dataclasses.dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"--shard is {text!r}. Give i/N with i from 0 to N-1, such as 3/16.")
        return cls(int(match[1]), int(match[2]))

    def bodies_of_clips(self, frames: Sequence[int], bodies: int) -> list[list[int]]:
        """For each clip, the bodies that this shard puts it on.

        Pairs are laid end to end, clip by clip, and cut into stretches of equally many frames, so
        a shard reads few clips. With fewer pairs than shards, the first shards take one each.
        """
        lengths = np.repeat(np.asarray(frames, np.int64), bodies)
        if len(lengths) <= self.count:
            owners = np.arange(len(lengths))
        else:
            twice_middles = 2 * np.cumsum(lengths) - lengths
            owners = twice_middles * self.count // (2 * lengths.sum())
        mine = (owners == self.index).reshape(len(frames), bodies)
        return [np.flatnonzero(row).tolist() for row in mine]
