"""The engine that scores on a pool of actors."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import ray

from streamfuse.batch.chunk import Work
from streamfuse.errors import SettingsError
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.deadline import read_deadline
from streamfuse.runtime.engine import Ticket
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.score import Scored
from streamfuse_ray.actors import ScoringActor, WorkerConfig
from streamfuse_ray.cluster import connected, local_cpus
from streamfuse_ray.pool import Handle, Job, Pool, Ref
from streamfuse_ray.serialization import pack_code, pack_work, unpack_scored

MAX_WORKERS = 1024

log = logging.getLogger("streamfuse.ray")


class RayEngine:
    """Without `workers`, it takes every free CPU."""

    def __init__(self, registry: Registry, workers: int | None, address: str | None) -> None:
        check_workers(workers)
        self._deadline = read_deadline()
        self._config = WorkerConfig.of(registry)
        self._packed: tuple[Plan, bytes] | None = None
        self._suspects: set[str] = set()  # the probes of the last batch that was given up
        with ExitStack() as stack:
            private = stack.enter_context(connected(address, workers))
            size, room = _staffing(workers, private)
            # A private cluster has nobody to share with, and a replacement need not wait for a free CPU.
            placing = {"num_cpus": 0} if private else {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
            self._scorers = stack.enter_context(closing(self._pool(size, **placing)))
            self._scorers.wait_until_ready(room)
            self._resources = stack.pop_all()
        # Each actor has its next batch in hand, even while the driver is busy with the monitor.
        self.capacity = 2 * size + 1

    @property
    def unready(self) -> str | None:
        return None if self._scorers.staffed else "No scoring actor is running."

    def score(self, work: Work, plan: Plan) -> Ticket:
        self._scorers.check_open()
        if self._packed is None or self._packed[0] is not plan:
            self._packed = plan, pack_code(plan)
        arguments = pack_work(work), self._packed[1]
        subject = f"a batch of {len(work):,} probes" if isinstance(work, pa.RecordBatch) else work.place
        job = Job(subject, lambda actor, seconds: actor.score.remote(*arguments, seconds))
        # Such a batch comes back in halves, or from its client. Everyone would wait for each attempt at it.
        if self._suspects and (ids := _ids(work)) and self._suspects.issuperset(ids):
            job.suspect = True
        self._scorers.submit(job)
        return _Ticket(partial(self._result, job, work))

    def tend(self) -> None:
        self._scorers.tend()

    def close(self) -> None:
        self._resources.close()

    def _result(self, job: Job, work: Work) -> Scored:
        try:
            return unpack_scored(self._scorers.result(job))
        finally:
            if job.given_up and not job.suspect:
                self._suspects = set(_ids(work))

    def _pool(self, size: int, **placing: Any) -> Pool:
        actors = ray.remote(max_restarts=0, max_task_retries=0, enable_task_events=False, **placing)(
            ScoringActor
        )
        config = self._config

        def create() -> tuple[Handle, Ref]:
            actor: Handle = actors.remote()
            return actor, actor.start.remote(config)

        return Pool(size, self._deadline, create)


@dataclass(frozen=True)
class _Ticket:
    result: Callable[[], Scored]


def _ids(work: Work) -> list[str]:
    if not isinstance(work, pa.RecordBatch) or "probe_id" not in work.schema.names:
        return []
    return list(map(str, work["probe_id"].drop_null().to_pylist()))


def check_workers(workers: int | None) -> None:
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
        raise SettingsError(f"Ray takes 1 to {MAX_WORKERS:,} workers, not {workers!r}.")


def _staffing(workers: int | None, private: bool) -> tuple[int, int]:
    """How many scoring actors to ask for, and how many of them to wait for."""
    if private:
        return (workers or local_cpus(),) * 2
    free = int(ray.available_resources().get("CPU", 0))
    size = workers or max(free, 1)
    if free < size:
        log.warning(
            "The Ray cluster has %d free CPUs for %d scoring actors. The rest wait for room.", free, size
        )
    return size, max(min(size, free), 1)
