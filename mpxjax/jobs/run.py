"""Carries out a plan in this process, from files to files."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

from mpxjax._errors import InputError, Refusal
from mpxjax._version import METHOD_VERSION
from mpxjax.body.body import Body
from mpxjax.io.reading import Reading
from mpxjax.jobs.method import Method
from mpxjax.jobs.plan import Plan
from mpxjax.jobs.recorder import Recorder
from mpxjax.motion.clip import Clip
from mpxjax.motion.result import Result
from mpxjax.store.manifest import TableRow, result_row

if TYPE_CHECKING:
    from mpxjax.runtime.runner import Runner


@dataclasses.dataclass(frozen=True)
class Job:
    """What every part of a plan is done with."""

    reading: Reading
    method: Method
    recorder: Recorder
    method_version: int = METHOD_VERSION
    """The driver's, which may be later than the folder's."""

    def refuse(self, refusal: Refusal, frames: int = 0) -> "Event":
        self.recorder.add_refusal(refusal)
        return Event(refusal, frames)


@dataclasses.dataclass(frozen=True)
class Event:
    """A finished pair's row or a refusal, which is in the journal already."""

    outcome: TableRow | Refusal
    frames: int
    """How many of the plan's it accounts for."""


def carry_out(plan: Plan, job: Job, runner: "Runner") -> Generator[Event, None, None]:
    """Bad input is recorded and passed over."""
    from mpxjax.jobs.retargeting import retarget_pairs  # Planning needs no solver.

    refusals: list[Event] = []
    versions: dict[str, str] = {}

    def pairs() -> Iterator[tuple[Clip, Body]]:
        for task in plan.tasks:
            try:
                clip, versions[task.entry.name] = job.recorder.add_source(task, job.reading)
            except InputError as error:
                job.recorder.check_folder()  # That fault is not the clip's.
                frames = task.frames * len(task.targets)
                refusals.append(job.refuse(task.entry.refusal(str(error)), frames))
                continue
            for target in task.targets:
                try:
                    yield clip, target.build(job.reading.model)
                except InputError as error:
                    refusals.append(job.refuse(target.refusal(str(error)), task.frames))

    def keep(result: Result) -> None:
        job.recorder.add_result(result, versions[result.clip.name])

    frames = {task.entry.name: task.frames for task in plan.tasks}
    with contextlib.closing(retarget_pairs(pairs(), job.method, runner, keep)) as results:
        for result in results:
            yield from refusals
            refusals.clear()
            yield Event(result_row(result), frames[result.clip.name])
    yield from refusals
