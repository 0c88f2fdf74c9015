"""The queue in front of scoring. Small jobs that wait together are scored as one batch."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa

from streamfuse.batch.chunk import Work

# Even for 8 MiB requests, the copy costs less than a scoring call, a monitor call and a commit for each.
COALESCED_BYTES = 36 * 2**20
COALESCED_PROBES = 4096


class Job(NamedTuple):
    """Probes that are answered or refused together. `done` gets their committed results, or the error."""

    work: Work
    done: Callable[[pa.RecordBatch | Exception], None]


class Batcher:
    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self._again: deque[list[Job]] = deque()

    def __len__(self) -> int:
        return len(self._jobs) + len(self._again)

    def put(self, job: Job) -> None:
        self._jobs.append(job)

    def put_alone(self, job: Job) -> None:
        """It is answered by itself, so that its owner can act between it and the next."""
        self._again.append([job])

    def put_back(self, groups: Iterable[list[Job]]) -> None:
        """These come next, grouped as they are."""
        self._again.extendleft(reversed(list(groups)))

    def take(self) -> list[Job]:
        """The first job, and as many after it as have the same columns and fit in a batch."""
        if self._again:
            return self._again.popleft()
        group = [self._jobs.popleft()]
        first = group[0].work
        if not (self._jobs and isinstance(first, pa.RecordBatch)):
            return group
        size, probes = first.get_total_buffer_size(), len(first)
        while self._jobs and isinstance(batch := self._jobs[0].work, pa.RecordBatch):
            size, probes = size + batch.get_total_buffer_size(), probes + len(batch)
            fits = size <= COALESCED_BYTES and probes <= COALESCED_PROBES
            if not (fits and batch.schema.equals(first.schema, check_metadata=True)):
                break
            group.append(self._jobs.popleft())
        return group

    def drain(self) -> list[Job]:
        jobs = [*(job for group in self._again for job in group), *self._jobs]
        self._again.clear()
        self._jobs.clear()
        return jobs


def coalesced(group: list[Job]) -> Work:
    return group[0].work if len(group) == 1 else pa.concat_batches([job.work for job in group])
