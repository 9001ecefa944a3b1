"""Carries out a plan with a process for each CPU core.

A fifth of a pair's time is spent in Python, whose lock would hold threads to a few cores.
"""

import dataclasses
from collections.abc import Generator, Iterator

from mpxjax.jobs.plan import Plan
from mpxjax.jobs.run import Answer, Event, Job, Machine, Worker, relayed
from mpxjax.runtime.devices import Hardware
from mpxjax.store.workers import in_processes

_FRAMES_A_WORKER = 4000
"""Fewer would be done before a process has started."""
_PAIRS_A_PARCEL = 16


@dataclasses.dataclass(frozen=True)
class Cores:
    count: int

    def __str__(self) -> str:
        return f"{self.count} x CPU core"

    def carry_out(self, plan: Plan, job: Job) -> Generator[Event, None, None]:
        workers = min(self.count, plan.pairs, plan.frames // _FRAMES_A_WORKER)
        if workers <= 1:
            yield from Machine(Hardware("cpu", self.count)).carry_out(plan, job)
            return
        said = set[str]()
        for answer in in_processes(_OnCore(job), _parcels(plan, workers), workers):
            yield from relayed(answer, said)


@dataclasses.dataclass
class _OnCore:
    job: Job
    worker: Worker | None = None

    def __call__(self, parcel: Plan) -> Iterator[Answer]:
        if self.worker is None:
            self.worker = Worker()
            self.worker.start(self.job, Hardware("cpu", 1))
        yield self.worker.work(parcel)


def _parcels(plan: Plan, workers: int) -> Iterator[Plan]:
    """They shrink towards the end, so that all workers finish together."""
    left = plan.frames
    for parcel in plan.parcels(_PAIRS_A_PARCEL):
        parts = 1 + 2 * workers * parcel.frames // max(left, 1)
        yield from parcel.parcels(max(1, parcel.pairs // parts))
        left -= parcel.frames
