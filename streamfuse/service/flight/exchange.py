"""One DoExchange call: a batch of results for each batch of probes, in order."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

import pyarrow as pa

from streamfuse.errors import InputError
from streamfuse.runtime.store.parts import conformed
from streamfuse.scoring.results import result_schema
from streamfuse.service.account import Account, Hold, Lane
from streamfuse.service.flight.memory import turn_to_read
from streamfuse.service.limits import REQUEST_OVERHEAD, Quota
from streamfuse.service.refusals import BusyError, Refusal
from streamfuse.service.stream import AnyStream, Receipt
from streamfuse.service.validator import Checked

# How long a client may leave answers unread, once it has as many outstanding as it may.
PATIENCE_SECONDS = 10.0
POLL_SECONDS = 0.5

UNREAD = "Too many answers on this stream are unread. Read them while you send."


@dataclass(eq=False)
class _Answer:
    receipt: Receipt | None  # None once it is dropped, or being written
    shares: dict[str, int]
    hold: Hold = field(default_factory=Hold)


class Exchange:
    """The call's thread reads and another writes, so that a client may send on without waiting.

    Only the call's thread can end the call, and nothing can wake it while it waits for a batch. So a refusal
    that comes meanwhile is first sent as an empty batch, with the reason in its app_metadata.
    """

    def __init__(self, service: AnyStream, account: Account, context: Any, reader: Any, writer: Any) -> None:
        self._service, self._account = service, account
        self._context, self._reader, self._writer = context, reader, writer
        self._outbox: SimpleQueue[_Answer | Refusal | None] = SimpleQueue()
        self._unwritten = Quota(service.limits.full_share)
        self._answers: set[_Answer] = set()
        self._expected = service.limits.request_bytes  # of the next batch
        self._writing_since: float | None = None
        self._refusal: Refusal | None = None
        self._schema = pa.schema([])

    @property
    def answering(self) -> bool:
        return bool(self._answers)

    def run(self) -> Refusal | None:
        """Returns when both directions are finished with, which Flight requires."""
        answerer = threading.Thread(target=self._write_answers, name="answers", daemon=True)
        answerer.start()
        refusal = None
        try:
            self._read_batches()
        except Exception as error:
            if not self._context.is_cancelled():
                refusal = self._service.refuse(error, of_input=True)
        while refusal and self.answering and not self._stuck:
            time.sleep(0.005)
        if refusal and self.answering:
            # A client that writes everything before it reads would otherwise wait on us as we wait on it.
            self._outbox.put(refusal)
            with suppress(InputError):
                while self._next_batch() is not None:
                    pass
        self._outbox.put(None)
        answerer.join()
        return self._refusal or refusal

    def _read_batches(self) -> None:
        validator = None
        while not self._refusal and (batch := self._next_batch()) is not None:
            if validator is None:
                validator = self._service.validator(batch.schema)
                self._begin(validator.answer_schema)
            elif validator.plan.matchers is not self._service.plan.matchers:  # the settings have changed
                validator = self._service.validator(batch.schema)
            self._submit(validator.check(batch))
            del batch  # or an idle stream would keep it
        if validator is None:  # a client cannot read even an empty answer without a schema
            self._begin(result_schema(self._service.plan.names))

    def _begin(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._writer.begin(schema)

    def _next_batch(self) -> pa.RecordBatch | None:
        try:
            with turn_to_read(self._account, self._expected, self._context.is_cancelled):
                batch = next((chunk.data for chunk in self._reader if chunk.data is not None), None)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"The message is not valid Arrow data: {error}") from error
        if batch is not None:
            self._expected = batch.get_total_buffer_size()
        return batch

    def _submit(self, checked: Checked) -> None:
        """Waiting here is the backpressure: gRPC stops the client once its window is full."""
        waiting, wait = Hold(), 0.0
        try:
            while not (self._refusal or self._context.is_cancelled() or self._offer(checked, wait)):
                if self._stuck:
                    raise BusyError(UNREAD)
                self._account.take(waiting, checked.size, Lane.WAITING)
                wait = POLL_SECONDS
        finally:
            self._account.release(waiting)

    def _offer(self, checked: Checked, wait: float) -> bool:
        account, size = self._account, checked.size + REQUEST_OVERHEAD
        # Whatever others leave unread, a stream may have one small batch under way.
        alone = not self.answering and account.lane_for(checked.size) is Lane.SMALL
        shares = {"": self._service.limits.share(len(checked.submission.ids), checked.size)}
        room = alone or (account.has_room(Lane.LARGE, wait) and account.has_room(Lane.WRITING, wait))
        if not room or not self._unwritten.take(shares, wait):
            return False
        try:
            receipt = self._service.submit(checked, wait)
        except BusyError:
            self._unwritten.give_back(shares)
            return False
        self._answers.add(answer := _Answer(receipt, shares))
        receipt.done.add_done_callback(partial(self._count, answer, size))
        self._outbox.put(answer)
        return True

    def _count(self, answer: _Answer, size: int, _: object) -> None:
        """The stream no longer counts an answered request, but its receipt may still hold all of it."""
        with self._account.lock:
            if answer.receipt:
                self._account.force(answer.hold, size, Lane.LARGE)
                self._drop_if_unread(answer)

    def _drop_if_unread(self, answer: _Answer) -> None:
        """Its results are stored, so the client can ask again."""
        if self._stuck:
            answer.receipt = None
            self._account.release(answer.hold)
        else:
            self._account.expect_progress(answer.hold, partial(self._drop_if_unread, answer), POLL_SECONDS)

    @property
    def _stuck(self) -> bool:
        since = self._writing_since
        return since is not None and time.monotonic() - since > PATIENCE_SECONDS

    def _write_answers(self) -> None:
        for entry in iter(self._outbox.get, None):
            if isinstance(entry, Refusal):
                self._announce(entry)
                continue
            try:
                self._write(self._results(entry), None)
            except Exception as error:
                self._announce(self._service.refuse(error, of_input=True))
            self._account.release(entry.hold)
            self._answers.remove(entry)
            self._unwritten.give_back(entry.shares)

    def _results(self, answer: _Answer) -> pa.RecordBatch:
        if (receipt := answer.receipt) is None:
            raise BusyError(UNREAD)
        try:
            results = conformed(self._service.answer(receipt), self._schema)
        finally:
            with self._account.lock:
                answer.receipt = None
                self._account.release(answer.hold)
        # A write cannot be timed out, so it must not keep more than it sends: columns may be the request's.
        results = pa.concat_batches([results])
        self._account.force(answer.hold, results.get_total_buffer_size(), Lane.WRITING)
        return results

    def _announce(self, refusal: Refusal) -> None:
        self._write(pa.RecordBatch.from_pylist([], self._schema), refusal.as_json())
        self._refusal = self._refusal or refusal

    def _write(self, results: pa.RecordBatch, reason: bytes | None) -> None:
        if self._refusal:
            return
        self._writing_since = time.monotonic()
        try:
            if reason:
                self._writer.write_with_metadata(results, reason)
            else:
                self._writer.write_batch(results)
        except (pa.ArrowException, OSError):
            self._refusal = Refusal(408, "The client has gone.")
        finally:
            self._writing_since = None
