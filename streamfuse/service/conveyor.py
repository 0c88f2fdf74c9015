"""Takes ready probes through the pipeline to their commit. Only the scoring thread uses it."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from streamfuse.errors import InputError, PluginError, StorageError, StreamfuseError
from streamfuse.runtime.engine import Engine
from streamfuse.runtime.pipeline import Pipeline, Step
from streamfuse.runtime.store import Store
from streamfuse.service.pending import PendingRequests, ReadyBatch
from streamfuse.service.refusals import UnavailableError, log, log_failure

# Even for 8 MiB requests, the copy costs less than a scoring call, a monitor call and a commit for each.
COALESCED_BYTES = 36 * 2**20
COALESCED_PROBES = 4096
STEPS_PER_COMMIT = 4

Load = list[ReadyBatch]  # scored as one batch


class Conveyor:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        requests: PendingRequests,
        committed: Callable[[Sequence[Step]], None],
    ):
        self.pipeline = Pipeline(engine, store.state)
        self.storage_error: StorageError | None = None
        self._store, self._requests, self._committed = store, requests, committed
        self._again: deque[Load] = deque()
        self._in_flight: deque[Load] = deque()
        self._scored: list[tuple[Load, Step]] = []

    @property
    def idle(self) -> bool:
        return not (self._in_flight or self._queued)

    def advance(self) -> None:
        """Fill the pipeline, and wait for its oldest batch."""
        self._fill()
        if self._in_flight:
            load = self._in_flight.popleft()
            try:
                self._scored.append((load, self.pipeline.collect()))
            except Exception as error:
                self._isolate(load, error)
        # Answers wait for company only while there is a queue, which one commit for several batches shortens.
        grouping = self._queued and len(self._scored) < STEPS_PER_COMMIT
        self._fill()
        if not grouping or self.idle:
            self.settle()

    def settle(self) -> None:
        """Commit what has been scored, and answer it."""
        if not self._scored:
            return
        try:
            self.commit([step for _, step in self._scored])
        except StorageError:
            return
        scored, self._scored = self._scored, []
        for load, step in scored:
            assert step.results is not None
            start = 0
            for piece in load:
                self._requests.answer(piece, step.results.slice(start, len(piece.ids)))
                start += len(piece.ids)

    def commit(self, steps: Sequence[Step], labels: Mapping[int, str | None] | None = None) -> None:
        """If this fails, the stream goes back to its last commit and all that was under way is refused."""
        try:
            self._store.commit(steps, labels, self._requests.digests)
        except StorageError as error:
            if not self.storage_error:
                log.error("%s New work is refused until there is room.", error)
            self.storage_error = StorageError(f"The service cannot store answers. {error}")
            self.abandon(self.storage_error)
            raise
        self._committed(steps)

    def abandon(self, error: Exception) -> None:
        for load in (
            *(load for load, _ in self._scored),
            *self._in_flight,
            *self._again,
            self._requests.ready,
        ):
            self._requests.refuse(load, error)
        for queue in (self._scored, self._in_flight, self._again, self._requests.ready):
            queue.clear()
        self.pipeline = Pipeline(self.pipeline.engine, self._store.state)

    @property
    def _queued(self) -> bool:
        return bool(self._again or self._requests.ready)

    def _fill(self) -> None:
        while self._queued and not self.pipeline.full:
            load = self._again.popleft() if self._again else _next_load(self._requests.ready)
            try:
                batches = [piece.batch for piece in load]
                self.pipeline.submit(batches[0] if len(load) == 1 else pa.concat_batches(batches))
            except Exception as error:
                self._split_or_refuse(load, error)
            else:
                self._in_flight.append(load)

    def _isolate(self, load: Load, error: Exception) -> None:
        if len(load) > 1:
            # Later batches start again behind its halves, so that every client's probes keep their order.
            self._again.extendleft(reversed(self._in_flight))
            self._in_flight.clear()
            self.pipeline = Pipeline(self.pipeline.engine, self.pipeline.state)
        self._split_or_refuse(load, error)

    def _split_or_refuse(self, load: Load, error: Exception) -> None:
        if len(load) > 1:
            self._again.extendleft([load[len(load) // 2 :], load[: len(load) // 2]])
            return
        log_failure("A batch could not be scored", error)
        if not isinstance(error, StreamfuseError):
            error = RuntimeError()
        elif not isinstance(error, InputError | PluginError):
            error = UnavailableError(f"The probes could not be scored: {error}")
        self._requests.refuse(load, error)


def _next_load(ready: deque[ReadyBatch]) -> Load:
    """The first piece, and as many after it as have the same columns and fit in a batch."""
    load = [ready.popleft()]
    size, probes, schema = load[0].batch.get_total_buffer_size(), len(load[0].ids), load[0].batch.schema
    while ready:
        size += ready[0].batch.get_total_buffer_size()
        probes += len(ready[0].ids)
        fits = size <= COALESCED_BYTES and probes <= COALESCED_PROBES
        if not (fits and ready[0].batch.schema.equals(schema, check_metadata=True)):
            break
        load.append(ready.popleft())
    return load
