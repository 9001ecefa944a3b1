"""Judges the pairs of an output folder, on several cores when there is enough to do."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mpxjax._errors import InputError
from mpxjax.evaluate import judge
from mpxjax.io.tables import write_table
from mpxjax.motion.copy import copy_root
from mpxjax.motion.result import Result
from mpxjax.store.reader import StoredOutput
from mpxjax.store.workers import in_processes

PREFIXES = {"source": "source_", "copy": "copy_", "result": ""}
COLUMNS = (
    *("body", "clip", "status"),
    *(prefix + measure for prefix in PREFIXES.values() for measure in judge.MEASURES),
)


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
    return in_processes(functools.partial(_judge_clip, stored), bodies_by_clip.items(), workers)


def write_evaluation(path: Path, verdicts: Sequence[Verdict]) -> None:
    """A measure that had nothing to measure is an empty cell."""
    rows = [
        {"body": verdict.body, "clip": verdict.clip, "status": verdict.status}
        | {column: value for column, value in verdict.scores.items() if not math.isnan(value)}
        for verdict in verdicts
    ]
    write_table(path, COLUMNS, rows)


def _judge_clip(stored: StoredOutput, job: tuple[str, Sequence[str]]) -> Iterator[Verdict]:
    (clip, bodies), reference, source = job, None, {}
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
    floor = float(clip.support.floor) if result.status == "source" else 0.0
    return {
        "copy": judge.score(reference, body, np.asarray(clip.rotations), copied, copied),
        "result": judge.score(
            reference, body, result.rotations, result.root - [0, 0, floor], copied
        ),
    }
