"""Streams pairs through the solver: batches of one shape, a retry, and the fall-back."""

import collections
import dataclasses
import operator
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from mpxjax._errors import InputError
from mpxjax.body.body import Body
from mpxjax.energy.objective import PAPER, Weights
from mpxjax.energy.problem import check_same_model
from mpxjax.energy.source import Source
from mpxjax.motion.clip import Clip
from mpxjax.solve import program, result
from mpxjax.solve.adam import Schedule
from mpxjax.solve.padding import Padded, pad
from mpxjax.solve.program import Devices, Outcome
from mpxjax.solve.result import Result

PRESETS: dict[str, Weights] = {"paper": PAPER}
DEFAULT_PRESET = "paper"
SOLVERS = ("adam",)

# A CPU core does best with one pair, which stays in its cache. An accelerator needs many.
_ACCELERATOR_FRAMES = 16_384
_ACCELERATOR_PAIRS = 64


def retarget(clip: Clip, body: Body, *, preset: str = DEFAULT_PRESET) -> Result:
    """Moves a clip onto a body.

    The first call for each padded length and frame rate compiles a program.

    Args:
        clip: the source motion.
        body: the target, of the same model as the clip's body.
        preset: the objective. `paper` is the published one.
    """
    if preset not in PRESETS:
        raise InputError(f"no preset is called {preset!r}. Choose from {', '.join(PRESETS)}.")
    return next(retarget_pairs([(clip, body)], PRESETS[preset], (jax.local_devices()[0],)))


def retarget_pairs(
    pairs: Iterable[tuple[Clip, Body]], weights: Weights, devices: Devices
) -> Iterator[Result]:
    """One result for each pair, in no fixed order. Neighbours with one clip share its analysis."""
    batcher = _Batcher(weights, devices)
    latest: _Job | None = None
    for clip, body in pairs:
        check_same_model(clip, body)
        if result.is_own_body(clip, body):
            yield result.unchanged(clip, body)
            continue
        if latest is None or latest.clip is not clip:
            padded = pad(clip.take)
            source = program.analyse_clip(clip, padded, devices[0].platform)
            latest = _Job(clip, body, padded, jax.device_get(source), Schedule())
        batcher.add(dataclasses.replace(latest, body=body))
        yield from batcher.advance()
    yield from batcher.drain()


@dataclasses.dataclass(frozen=True)
class _Job:
    clip: Clip
    body: Body
    padded: Padded
    source: Source
    schedule: Schedule
    is_retry: bool = False


class _Batcher:
    """Keeps one batch running while the caller handles the results of the one before."""

    def __init__(self, weights: Weights, devices: Devices) -> None:
        self._weights, self._devices = weights, devices
        self._waiting: dict[object, list[_Job]] = collections.defaultdict(list)
        self._running: collections.deque[tuple[list[_Job], Outcome]] = collections.deque()

    def add(self, job: _Job) -> None:
        timeline = job.source.timeline
        shape = (timeline.frames, timeline.knot_frames, job.schedule)
        self._waiting[shape].append(job)
        if len(self._waiting[shape]) == self._capacity(timeline.frames):
            self._launch(self._waiting.pop(shape))

    def advance(self) -> Iterator[Result]:
        while len(self._running) > 1:
            yield from self._collect()

    def drain(self) -> Iterator[Result]:
        while self._waiting or self._running:
            if self._waiting:
                self._launch(self._waiting.pop(next(iter(self._waiting))))
                yield from self.advance()
            else:
                yield from self._collect()

    def _capacity(self, frames: int) -> int:
        if self._devices[0].platform == "cpu":
            return len(self._devices)
        return len(self._devices) * int(
            np.clip(_ACCELERATOR_FRAMES // frames, 1, _ACCELERATOR_PAIRS)
        )

    def _launch(self, jobs: list[_Job]) -> None:
        # Repeats fill a short batch to a power of two for each device, which keeps programs few.
        share = 2 ** (-(-len(jobs) // len(self._devices)) - 1).bit_length()
        size = min(share * len(self._devices), self._capacity(jobs[0].source.timeline.frames))
        inputs = [(job.source, job.body.physique) for job in jobs + jobs[-1:] * (size - len(jobs))]
        sources, physiques = jax.tree.map(lambda *leaves: np.stack(leaves), *inputs)
        solve = program.batch_solver(self._devices)
        self._running.append((jobs, solve(sources, physiques, self._weights, jobs[0].schedule)))

    def _collect(self) -> Iterator[Result]:
        jobs, outcomes = self._running.popleft()
        outcomes = jax.device_get(outcomes)
        for index, job in enumerate(jobs):
            copy, solved = (jax.tree.map(operator.itemgetter((index, i)), outcomes) for i in (0, 1))
            if _is_improvement(solved, copy):
                yield result.from_outcomes(job.clip, job.body, job.padded, copy, solved)
            elif job.is_retry:
                yield result.from_outcomes(job.clip, job.body, job.padded, copy, None)
            else:
                self.add(dataclasses.replace(job, schedule=job.schedule.gentler(), is_retry=True))


def _is_improvement(solved: Outcome, copy: Outcome) -> bool:
    finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(solved))
    return finite and bool(solved.quality["pen_max"] <= copy.quality["pen_max"])
