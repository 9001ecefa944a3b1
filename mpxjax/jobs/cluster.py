"""Carries out a plan on a Ray cluster, with one long-lived worker for each device."""

import collections
import logging
import signal
import sys
import time
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from mpxjax._errors import InputError
from mpxjax.jobs.plan import Plan
from mpxjax.jobs.run import Event, Job, Worker, relayed
from mpxjax.runtime.devices import Hardware

_log = logging.getLogger(__name__)

_DEMANDS: dict[str, dict[str, Any]] = {
    "gpu": {"num_cpus": 0, "num_gpus": 1},
    "tpu": {"num_cpus": 0, "resources": {"TPU": 1}},
    "cpu": {"num_cpus": 1},
}
_MOST_PAIRS_A_PARCEL = {"gpu": 512, "tpu": 512, "cpu": 16}
_PARCELS_A_WORKER = _FEWEST_WANTED = 4
_ATTEMPTS = 3
_POLL_S, _PATIENCE_S = 1.0, 900.0


class Cluster:
    """A connection. Ray is an extra, and takes a second to import, so only this class does."""

    def __init__(self, address: str, wanted: Hardware) -> None:
        """Without a platform, the workers take the cluster's accelerators, or else its cores."""
        if address == "local":  # Ray would start one, with a dashboard and usage statistics.
            raise InputError("--ray joins a running cluster. For this machine, leave --ray out.")
        try:
            import ray
        except ImportError:
            raise InputError('--ray needs Ray. In the clone, run: pip install ".[ray]"') from None
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"no Ray cluster is at {address} ({error}). Check --ray.") from None
        if signal.getsignal(signal.SIGTERM) is not on_sigterm:  # Ray puts in its own.
            signal.signal(signal.SIGTERM, on_sigterm)
        self._ray, self._most_workers = ray, wanted.devices or sys.maxsize
        offered = [name for name in _DEMANDS if ray.cluster_resources().get(name.upper())]
        self.platform = wanted.platform or next(iter(offered), "cpu")
        self._each = Hardware(self.platform, devices=1, batch=wanted.batch)
        if self.platform not in offered:
            _log.warning("The Ray cluster has no %s yet. Waiting for it to grow.", self.platform)

    def __str__(self) -> str:
        return f"{self.workers()} x Ray worker ({self.platform})"

    def close(self) -> None:
        self._ray.shutdown()

    def workers(self) -> int:
        """How many there is room for now. Nodes come and go."""
        devices = self._ray.cluster_resources().get(self.platform.upper(), 0)
        return min(int(devices), self._most_workers)

    def wanted_workers(self) -> int:
        """More than there is room for, since an autoscaler adds nodes only for those that wait."""
        return min(max(2 * self.workers(), _FEWEST_WANTED), self._most_workers)

    def carry_out(self, plan: Plan, job: Job) -> Generator[Event, None, None]:
        """A parcel whose worker dies goes to another."""
        even_share = -(-plan.pairs // (_PARCELS_A_WORKER * self.wanted_workers()))
        parcels = plan.parcels(max(1, min(even_share, _MOST_PAIRS_A_PARCEL[self.platform])))
        pool = _WorkerPool(self._ray, job, self._each, parcels)
        while pool.parcels_left():
            if time.monotonic() - pool.last_busy_s > _PATIENCE_S:
                if not pool.has_worked and not self.workers():
                    raise InputError(f"the Ray cluster has no {self.platform}. Add such a node.")
                raise ConnectionError("no Ray worker has been able to start for 15 minutes")
            pool.hire(min(self.wanted_workers(), pool.parcels_left()))
            yield from pool.step()


class _Parcel(NamedTuple):
    plan: Plan
    attempt: int = 1


class _WorkerPool:
    """The workers of one run, and the parcels that they have yet to finish."""

    def __init__(self, ray: Any, job: Job, hardware: Hardware, parcels: Iterator[Plan]) -> None:
        self._ray, self._job, self._said = ray, job, set[str]()
        self._start_arguments = ray.put(job), hardware
        self._worker_class = ray.remote(**_DEMANDS[hardware.platform or "cpu"])(Worker)
        self._queue = collections.deque(map(_Parcel, parcels))
        self._idle: list[Any] = []
        self._calls: dict[Any, tuple[Any, _Parcel | None]] = {}
        """The worker of each call that is under way, and its parcel if it has one."""
        self._failed_starts = self._most_hired = 0
        self.last_busy_s, self.has_worked = time.monotonic(), False

    def parcels_left(self) -> int:
        return len(self._queue) + sum(parcel is not None for _, parcel in self._calls.values())

    def hire(self, workers: int) -> None:
        self._most_hired = max(self._most_hired, workers)
        for _ in range(workers - len(self._calls) - len(self._idle)):
            worker = self._worker_class.remote()
            self._calls[worker.start.remote(*self._start_arguments)] = worker, None

    def step(self) -> Iterator[Event]:
        """Only a worker that has started gets a parcel, so none waits on a node that is gone."""
        while self._idle and self._queue:
            worker, parcel = self._idle.pop(), self._queue.popleft()
            self._calls[worker.work.remote(parcel.plan)] = worker, parcel
        if any(parcel for _, parcel in self._calls.values()):
            self.last_busy_s, self.has_worked = time.monotonic(), True
        if not self._queue:  # No node should be added for a worker that would have nothing to do.
            for call in [call for call, (_, parcel) in self._calls.items() if not parcel]:
                self._ray.kill(self._calls.pop(call)[0])
        for call in self._ray.wait(list(self._calls), timeout=_POLL_S)[0]:
            yield from self._collect(call, *self._calls.pop(call))

    def _collect(self, call: Any, worker: Any, parcel: _Parcel | None) -> Iterator[Event]:
        try:
            answer = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            # A wrong call meets every worker alike. A disk's fault may pass, but is not the clips'.
            cause = getattr(error, "cause", None)
            is_final = not parcel or parcel.attempt == _ATTEMPTS
            if isinstance(cause, InputError) or (isinstance(cause, OSError) and is_final):
                raise cause from None
            self._ray.kill(worker)
            yield from self._after_death(parcel, str(error).strip().splitlines()[-1])
            return
        self._idle.append(worker)
        self._failed_starts = 0
        yield from relayed(answer, self._said)

    def _after_death(self, parcel: _Parcel | None, cause: str) -> Iterator[Event]:
        _log.warning("A Ray worker died: %s", cause)
        # Idle workers may have shared its node, and must not use up the parcel's attempts.
        for worker in self._idle:
            self._calls[worker.answer.remote()] = worker, None
        self._idle.clear()
        if parcel is None:
            self._failed_starts += 1
            if self._failed_starts >= _ATTEMPTS * self._most_hired:
                raise InputError(
                    f"Ray workers cannot start ({cause}). Install mpxjax on each node."
                )
        elif parcel.attempt < _ATTEMPTS:
            # At the front, or a full disk would end the run only after every parcel had met it.
            self._queue.appendleft(_Parcel(parcel.plan, parcel.attempt + 1))
        else:
            reason = (
                f"{_ATTEMPTS} Ray workers died on it ({cause}). "
                "Check their memory and logs, and run the job again."
            )
            for task in parcel.plan.tasks:
                yield self._job.refuse(task.entry.refusal(reason), task.all_frames)
