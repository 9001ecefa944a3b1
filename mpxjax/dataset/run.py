"""One shard's work, from files to files."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Protocol

from mpxjax._errors import InputError, Refusal
from mpxjax.body.body import Body
from mpxjax.dataset.folder import OutputFolder
from mpxjax.dataset.inputs import Entry
from mpxjax.dataset.manifest import TableRow
from mpxjax.dataset.shards import Shard
from mpxjax.formats.bodies import Target
from mpxjax.formats.reading import Reading
from mpxjax.motion.clip import Clip
from mpxjax.solve.engine import retarget_pairs
from mpxjax.solve.method import Method
from mpxjax.solve.runner import Runner


class Observer(Protocol):
    """Hears of progress. Frames are counted as in the source files, as the plan counts them."""

    def finished(self, row: TableRow, frames: int) -> None: ...

    def refused(self, refusal: Refusal | None, frames: int) -> None:
        """Frames that will not be done. There is no refusal if it was reported before."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """What one shard has to do."""

    work: Sequence[tuple[Entry, Sequence[Target]]]
    refusals: Sequence[Refusal]

    @property
    def pairs(self) -> int:
        return sum(len(targets) for _, targets in self.work)

    @property
    def frames(self) -> int:
        return sum(entry.frames * len(targets) for entry, targets in self.work)


def make_plan(
    entries: Sequence[Entry], targets: Sequence[Target], refusals: Sequence[Refusal], shard: Shard
) -> Plan:
    ordered = sorted(targets, key=lambda target: target.name)
    chosen = shard.bodies_of_clips([entry.frames for entry in entries], len(ordered))
    work = [
        (entry, [ordered[index] for index in indices])
        for entry, indices in zip(entries, chosen, strict=True)
        if indices
    ]
    return Plan(work, shard.share(refusals))


def carry_out(
    plan: Plan,
    reading: Reading,
    method: Method,
    runner: Runner,
    folder: OutputFolder,
    observer: Observer,
) -> None:
    """Bad input is recorded and passed over. The tables are written however the run ends."""
    reported: set[Refusal] = set()

    def refuse(refusal: Refusal, frames: int) -> None:
        is_new = refusal not in reported
        reported.add(refusal)
        if is_new:
            folder.add_refusal(refusal)
        observer.refused(refusal if is_new else None, frames)

    def pairs() -> Iterator[tuple[Clip, Body]]:
        for entry, targets in plan.work:
            try:
                clip, digest = entry.read(reading)
                folder.add_source(clip, entry.subject, digest, reading.overrides())
            except InputError as error:
                refuse(Refusal(entry.subject, str(error)), entry.frames * len(targets))
                continue
            for target in targets:
                try:
                    yield clip, target.build(reading.model)
                except InputError as error:
                    refuse(Refusal(target.name, str(error)), entry.frames)

    planned_frames = {entry.name: entry.frames for entry, _ in plan.work}
    try:
        for refusal in plan.refusals:
            refuse(refusal, 0)
        for result in retarget_pairs(pairs(), method, runner, keep=folder.write_files):
            observer.finished(folder.add_row(result), planned_frames[result.clip.name])
    finally:
        folder.write_tables()
