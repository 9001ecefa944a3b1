"""Judges the pairs of an output folder, on several cores when there is enough to do."""

import contextlib
import dataclasses
import math
import multiprocessing
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from mpxjax._errors import InputError
from mpxjax.analysis import judge
from mpxjax.analysis.baseline import copy_root
from mpxjax.body.model import BodyModel
from mpxjax.dataset.stored import StoredOutput
from mpxjax.formats.tables import write_table
from mpxjax.solve.result import Result

PREFIXES = {"source": "source_", "copy": "copy_", "result": ""}
COLUMNS = (
    *("body", "clip", "status"),
    *(prefix + measure for prefix in PREFIXES.values() for measure in judge.MEASURES),
)

# Each worker has a core, and needs neither threads of its own nor an accelerator's memory.
_WORKER_SETTINGS = {
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "JAX_PLATFORMS": "cpu",
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A pair's scores by column, or why it could not be read."""

    clip: str
    body: str
    status: str = ""
    scores: Mapping[str, float] = dataclasses.field(default_factory=dict)
    error: str | None = None


def evaluate(
    stored: StoredOutput, bodies_by_clip: Mapping[str, Sequence[str]], workers: int
) -> Iterator[Verdict]:
    """In the order given. A clip is one worker's job, since its source is studied once."""
    if workers <= 1:
        for clip, bodies in bodies_by_clip.items():
            yield from _judge_clip(stored, clip, bodies)
        return
    # A fork would copy the locks of JAX's threads.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (stored.path, stored.model))
    try:
        with _environment(_WORKER_SETTINGS):
            jobs = pool.map(_work, bodies_by_clip.items())
        for verdicts in jobs:
            yield from verdicts
    finally:
        pool.shutdown(cancel_futures=True)


def write_evaluation(path: Path, verdicts: Sequence[Verdict]) -> None:
    """A measure that had nothing to measure is an empty cell."""
    rows = [
        {"body": verdict.body, "clip": verdict.clip, "status": verdict.status}
        | {column: value for column, value in verdict.scores.items() if not math.isnan(value)}
        for verdict in verdicts
    ]
    write_table(path, COLUMNS, rows)


def _judge_clip(stored: StoredOutput, clip: str, bodies: Sequence[str]) -> Iterator[Verdict]:
    reference, source = None, {}
    for body in bodies:
        try:
            (result,) = stored.results(clip, [body])
            if reference is None:
                reference = judge.study(result.clip)
                source = judge.score_source(reference)
            scores = {"source": source, **_score_pair(reference, result)}
        except InputError as error:
            yield Verdict(clip, body, error=str(error))
            continue
        columns = {
            prefix + measure: value
            for kind, prefix in PREFIXES.items()
            for measure, value in scores[kind].items()
        }
        yield Verdict(clip, body, result.status, columns)


def _score_pair(reference: judge.Reference, result: Result) -> dict[str, dict[str, float]]:
    clip, body = result.clip, result.body
    copied = copy_root(clip, body)
    # On the performer's own body the motion is stored unchanged, over the source's floor.
    floor = float(clip.take.support.floor) if result.status == "source" else 0.0
    return {
        "copy": judge.score(reference, body, np.asarray(clip.rotations), copied, copied),
        "result": judge.score(
            reference, body, result.rotations, result.root - [0, 0, floor], copied
        ),
    }


_stored: StoredOutput
"""A worker's own view of the folder."""


def _start_worker(path: Path, model: BodyModel) -> None:
    global _stored
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback.
    _stored = StoredOutput(path, model)


def _work(job: tuple[str, Sequence[str]]) -> list[Verdict]:
    return list(_judge_clip(_stored, *job))


@contextlib.contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    """NumPy reads these as it loads, so they must be in place when a worker starts."""
    before = {name: os.environ.pop(name) for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
