"""Streams pairs through the stages of a solve: batches of one shape, a retry, and the fall-back."""

import collections
import dataclasses
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import jax
import numpy as np

from mpxjax.body.body import Body
from mpxjax.energy.frames import knot_frames
from mpxjax.energy.problem import LEAN_SLOPES, check_same_model
from mpxjax.energy.source import Source, analyse
from mpxjax.motion.clip import Clip
from mpxjax.solve import program, result
from mpxjax.solve.descent import Schedule
from mpxjax.solve.method import DEFAULT_PRESET, Method, choose_method
from mpxjax.solve.padding import Padded, pad
from mpxjax.solve.program import Outcome
from mpxjax.solve.result import Result
from mpxjax.solve.runner import Runner, first_device
from mpxjax.solve.windows import Windows, choose_windows

_QUEUED_A_LANE = 4
_UNTIL_DONE = np.iinfo(np.int32).max


def retarget(
    clip: Clip,
    body: Body,
    *,
    preset: str = DEFAULT_PRESET,
    weights: Mapping[str, float] | None = None,
    solver: str | None = None,
    lean_slopes: Sequence[float] = LEAN_SLOPES,
) -> Result:
    """Moves a clip onto a body.

    The first call compiles the solver, and each new padded length or frame rate a smaller part.

    Args:
        clip: the source motion.
        body: the target, of the same model as the clip's body.
        preset: the objective: `refined`, or the published `paper`.
        weights: changes to the preset's weights, by the names of the terms.
        solver: `lbfgs` or `adam`. By default `refined` uses the first and `paper` the second.
        lean_slopes: the degrees of forward and of side lean that a metre of hip width adds.
    """
    method = choose_method(preset, weights, solver, lean_slopes)
    (only,) = retarget_pairs([(clip, body)], method, first_device())
    return only


def retarget_pairs(
    pairs: Iterable[tuple[Clip, Body]],
    method: Method,
    runner: Runner,
    keep: Callable[[Result], None] = lambda result: None,
) -> Generator[Result, None, None]:
    """One result for each pair, in no fixed order. Neighbours with one clip share its analysis.

    Each lane calls `keep` on its own results before they are yielded, so that writing scales too.
    """

    def work(jobs: Sequence[_Job]) -> list[Result]:
        results = _solve(jobs, method, runner)
        for each in results:
            keep(each)
        return results

    pool, queue = ThreadPoolExecutor(runner.lanes), collections.deque[Future[list[Result]]]()
    try:
        # Running ahead queues a clip's analysis while the lanes still have the last clip to solve.
        for batch in _batches(_ahead(_jobs(pairs, method, runner, pool), runner.lanes), runner):
            queue.append(pool.submit(work, batch))
            while queue and (queue[0].done() or len(queue) > _QUEUED_A_LANE * runner.lanes):
                yield from queue.popleft().result()
        while queue:
            yield from queue.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def analyse_clip(clip: Clip, padded: Padded, runner: Runner) -> Source:
    alone = runner.on_first_device()
    inputs = alone.stack([(padded.take, clip.body.geometry, clip.fps)])
    return alone.unstack(alone.run(analyse, inputs, knot_frames=knot_frames(clip.fps)), [0])[0]


def windows_of(clip: Clip, method: Method) -> tuple[Windows, range]:
    """The shape of a clip's windows, and where they start."""
    frames = int(np.count_nonzero(clip.take.mask))
    windows = choose_windows(frames, knot_frames(clip.fps), method.is_local)
    return windows, windows.starts(frames)


@dataclasses.dataclass(frozen=True)
class _Analysed:
    padded: Padded
    source: Future[Source]
    windows: Windows
    starts: range


@dataclasses.dataclass(frozen=True)
class _Job:
    clip: Clip
    body: Body
    analysed: _Analysed | None
    """None on the performer's own body, where there is nothing to solve."""


def _jobs(
    pairs: Iterable[tuple[Clip, Body]], method: Method, runner: Runner, pool: Executor
) -> Iterator[_Job]:
    latest: _Job | None = None
    for clip, body in pairs:
        check_same_model(clip, body)
        if result.is_own_body(clip, body):
            yield _Job(clip, body, None)
            continue
        if latest is None or latest.clip is not clip:
            padded = pad(clip.take)
            source = pool.submit(analyse_clip, clip, padded, runner)
            latest = _Job(clip, body, _Analysed(padded, source, *windows_of(clip, method)))
        yield dataclasses.replace(latest, body=body)


def _ahead(jobs: Iterable[_Job], count: int) -> Iterator[_Job]:
    drawn = collections.deque[_Job]()
    for job in jobs:
        drawn.append(job)
        if len(drawn) > count:
            yield drawn.popleft()
    yield from drawn


def _batches(jobs: Iterable[_Job], runner: Runner) -> Iterator[list[_Job]]:
    waiting: dict[object, list[_Job]] = collections.defaultdict(list)
    for job in jobs:
        if job.analysed is None:
            yield [job]
            continue
        frames = len(job.analysed.padded.take.mask)
        shape = frames, job.analysed.windows, job.analysed.starts
        waiting[shape].append(job)
        if len(waiting[shape]) == runner.capacity(frames):
            yield waiting.pop(shape)
    yield from waiting.values()


def _solve(jobs: Sequence[_Job], method: Method, runner: Runner) -> list[Result]:
    results = [result.unchanged(job.clip, job.body) for job in jobs if job.analysed is None]
    pending = [(job, job.analysed) for job in jobs if job.analysed is not None]
    for schedule, is_last in (method.schedule, False), (method.schedule.gentler(), True):
        if not pending:
            break
        attempted, pending = (
            zip(pending, attempt(pending, method, schedule, runner), strict=True),
            [],
        )
        for (job, analysed), outcomes in attempted:
            copy, solved = (jax.tree.map(operator.itemgetter(i), outcomes) for i in (0, 1))
            improved = _is_improvement(solved, copy, method)
            if improved or is_last:
                kept = solved if improved else None
                results.append(
                    result.from_outcomes(job.clip, job.body, analysed.padded, copy, kept)
                )
            else:
                pending.append((job, analysed))
    return results


def attempt(
    batch: Sequence[tuple[_Job, _Analysed]], method: Method, schedule: Schedule, runner: Runner
) -> list[Outcome]:
    """The host only queues the stages. Nothing comes back from a device until the last has run."""
    seated = runner.seat([job.body.name for job, _ in batch])
    pairs = [(analysed.source.result(), job.body.geometry) for job, analysed in batch]
    sources, geometries = runner.stack([pairs[pair] for pair in seated])
    windows, starts = batch[0][1].windows, batch[0][1].starts
    problems, knots = runner.run(program.prepare, (sources, geometries), method.lean_slopes)
    for start in starts:
        window, state = runner.run(program.cut, (problems,), start, schedule, windows=windows)
        inputs = window, geometries, state
        state = runner.run(program.descend, inputs, method.weights, schedule, _UNTIL_DONE)
        knots = runner.run(program.join, (knots, state.knots), start, windows=windows)
    outcomes = runner.run(program.finish, (problems, geometries, knots), method.settles_feet)
    return runner.unstack(outcomes, map(seated.index, range(len(batch))))


def _is_improvement(solved: Outcome, copy: Outcome, method: Method) -> bool:
    finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(solved))
    most_cm = copy.quality["pen_max"] + method.penetration_slack_cm
    return finite and bool(solved.quality["pen_max"] <= most_cm)
