"""Spreads work over processes, since Python's lock would hold threads to one core."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Job = TypeVar("Job")
Item = TypeVar("Item")

# Each worker has a core, and needs neither threads of its own nor an accelerator's memory.
_WORKER_SETTINGS = {
    **dict.fromkeys(
        ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"), "1"
    ),
    "JAX_PLATFORMS": "cpu",
}
_MOST_ON_WINDOWS = 61
"""A process there can wait for only so many others."""

_work: Callable[[Any], Iterable[Any]]
"""A worker's own copy, which is sent once."""


def in_processes(
    work: Callable[[Job], Iterable[Item]], jobs: Iterable[Job], workers: int
) -> Iterator[Item]:
    """The items of each job in turn. With one worker, it is this process."""
    if workers <= 1:
        for job in jobs:
            yield from work(job)
        return
    if sys.platform == "win32":
        workers = min(workers, _MOST_ON_WINDOWS)
    # A fork would copy the locks of JAX's threads.
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _start, (work, lifeline))
    try:
        with _environment(_WORKER_SETTINGS):
            answers = pool.map(_do, jobs)
        for items in answers:
            yield from items
    finally:
        held.close()
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Iterable[Any]], lifeline: Connection) -> None:
    def end_with_parent() -> None:
        wait([lifeline])
        os._exit(0)

    global _work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback.
    threading.Thread(target=end_with_parent, daemon=True).start()
    _work = work


def _do(job: object) -> list[Any]:
    return list(_work(job))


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
