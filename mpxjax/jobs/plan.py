"""What a shard has to do, and how much room that takes."""

import dataclasses
from collections.abc import Iterator, Sequence

from mpxjax._errors import Refusal
from mpxjax.io.bodies import Target
from mpxjax.io.reading import Reading
from mpxjax.jobs.inputs import Entry
from mpxjax.jobs.shards import Shard
from mpxjax.store.layout import FORMATS
from mpxjax.store.manifest import TableRow

_ROW_BYTES = 450
"""In the journal and the manifest."""
_HALF_BLOCK_BYTES = 2048


@dataclasses.dataclass(frozen=True)
class Task:
    """One clip on some bodies. With none, only the source is stored."""

    entry: Entry
    targets: Sequence[Target]
    frames: int
    """Of each result, going by the source's header."""
    known: TableRow | None = None
    """The journal's row on a source of this name."""


@dataclasses.dataclass(frozen=True)
class Plan:
    tasks: Sequence[Task]
    refusals: Sequence[Refusal] = ()

    @property
    def pairs(self) -> int:
        return sum(len(task.targets) for task in self.tasks)

    @property
    def frames(self) -> int:
        return sum(task.frames * len(task.targets) for task in self.tasks)

    def names(self) -> Iterator[tuple[str, str]]:
        """Each pair's body and clip."""
        return ((target.name, task.entry.name) for task in self.tasks for target in task.targets)

    def disk_bytes(self, formats: Sequence[str]) -> int:
        def files(kind: str, count: int, frames: int) -> int:
            sizes = FORMATS[kind]
            return count * (sizes.bytes_a_file + _HALF_BLOCK_BYTES) + frames * sizes.bytes_a_frame

        sources = files("npz", len(self.tasks), sum(task.frames for task in self.tasks))
        results = sum(files(kind, self.pairs, self.frames) for kind in formats)
        return sources + results + self.pairs * _ROW_BYTES

    def parcels(self, pairs: int) -> Iterator["Plan"]:
        """The same tasks in order, so many pairs at a time."""
        parcel: list[Task] = []
        room = pairs
        for task in self.tasks:
            rest = task.targets
            while True:
                parcel.append(dataclasses.replace(task, targets=rest[:room]))
                rest, room = rest[room:], max(room - len(rest), 0)
                if not room:
                    yield Plan(parcel)
                    parcel, room = [], pairs
                if not rest:
                    break
        if parcel:
            yield Plan(parcel)


def make_plan(
    entries: Sequence[Entry],
    targets: Sequence[Target],
    refusals: Sequence[Refusal],
    reading: Reading,
    shard: Shard,
) -> Plan:
    """It takes no account of finished work, so that shards agree whenever they start."""
    ordered = sorted(targets, key=lambda target: target.name)
    frames = [reading.frames_of(entry.length) for entry in entries]
    chosen = shard.bodies_of_clips(frames, len(ordered))
    tasks = [
        Task(entry, [ordered[index] for index in indices], count)
        for entry, indices, count in zip(entries, chosen, frames, strict=True)
        if indices
    ]
    return Plan(tasks, shard.share(refusals))
