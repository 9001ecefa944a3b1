"""Reads many clips on all cores, and keeps of each only what a study needs."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

from mpxjax._errors import InputError, Refusal
from mpxjax.io.reading import Reading
from mpxjax.jobs.inputs import Entry
from mpxjax.motion.clip import Clip
from mpxjax.motion.labels import Labels
from mpxjax.store.workers import in_processes

Kept = TypeVar("Kept")

_CLIPS_A_JOB = 16
_JOBS_A_WORKER = 4
"""Fewer are done sooner than a worker starts."""


@dataclasses.dataclass(frozen=True)
class Capture(Generic[Kept]):
    name: str
    labels: Labels
    kept: Kept


def read_captures(
    entries: Sequence[Entry], reading: Reading, keep: Callable[[Clip], Kept], cores: int
) -> Iterator[Capture[Kept] | Refusal]:
    """In the order given. `keep` runs in other processes, and may refuse a clip."""
    jobs = [entries[at : at + _CLIPS_A_JOB] for at in range(0, len(entries), _CLIPS_A_JOB)]
    workers = min(cores, len(jobs) // _JOBS_A_WORKER)
    return in_processes(functools.partial(_read, reading, keep), jobs, workers)


def _read(
    reading: Reading, keep: Callable[[Clip], Kept], entries: Sequence[Entry]
) -> Iterator[Capture[Kept] | Refusal]:
    for entry in entries:
        try:
            yield Capture(entry.name, entry.labels, keep(entry.read(reading)))
        except InputError as error:
            yield entry.refusal(str(error))
