"""One DoExchange call: a batch of results for each batch of probes, in order."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import pyarrow as pa

from streamfuse.errors import InputError
from streamfuse.runtime.store.parts import conformed
from streamfuse.scoring.results import result_schema
from streamfuse.service.limits import Quota
from streamfuse.service.refusals import BusyError, Refusal
from streamfuse.service.stream import AnyStream, Receipt
from streamfuse.service.validator import Checked

# How long a client may leave answers unread, once it has as many outstanding as it may.
PATIENCE_SECONDS = 10.0
POLL_SECONDS = 0.5


class Exchange:
    """The call's thread reads and another writes, so that a client may send on without waiting.

    Only the call's thread can end the call, and nothing can wake it while it waits for a batch. So a refusal
    that comes meanwhile is first sent as an empty batch, with the reason in its app_metadata.
    """

    def __init__(self, service: AnyStream, context: Any, reader: Any, writer: Any) -> None:
        self._service, self._context, self._reader, self._writer = service, context, reader, writer
        self._outbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._unwritten = Quota(service.limits.full_share)
        self._accepted = self._written = 0
        self._writing_since: float | None = None
        self._refusal: Refusal | None = None
        self._schema = pa.schema([])

    @property
    def answering(self) -> bool:
        return self._written < self._accepted

    def run(self) -> Refusal | None:
        """Returns when both directions are finished with, which Flight requires."""
        answerer = threading.Thread(target=self._write_answers, name="answers", daemon=True)
        answerer.start()
        refusal = None
        try:
            self._read_batches()
        except Exception as error:
            if not self._context.is_cancelled():
                refusal = self._service.refuse(error)
        while refusal and self.answering and not self._stuck:
            time.sleep(0.005)
        if refusal and self.answering:
            # A client that writes everything before it reads would otherwise wait on us as we wait on it.
            self._outbox.put(partial(self._announce, refusal))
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
        if validator is None:  # a client cannot read even an empty answer without a schema
            self._begin(result_schema(self._service.plan.names))

    def _begin(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._writer.begin(schema)

    def _next_batch(self) -> pa.RecordBatch | None:
        try:
            return next((chunk.data for chunk in self._reader if chunk.data is not None), None)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"The message is not valid Arrow data: {error}") from error

    def _submit(self, checked: Checked) -> None:
        """Waiting here is the backpressure: gRPC stops the client once its window is full."""
        shares = {"": self._service.limits.share(len(checked.submission.ids), checked.size)}
        while not self._unwritten.take(shares, POLL_SECONDS):
            if self._stuck:
                raise BusyError("Too many answers on this stream are unread. Read them while you send.")
        while not self._refusal and not self._context.is_cancelled():
            with suppress(BusyError):
                receipt = self._service.submit(checked, POLL_SECONDS)
                self._accepted += 1
                self._outbox.put(partial(self._answer, receipt, shares))
                return

    @property
    def _stuck(self) -> bool:
        since = self._writing_since
        return since is not None and time.monotonic() - since > PATIENCE_SECONDS

    def _write_answers(self) -> None:
        for write in iter(self._outbox.get, None):
            write()
            del write  # or an idle stream would keep its last batch

    def _answer(self, receipt: Receipt, shares: dict[str, int]) -> None:
        try:
            self._write(conformed(self._service.answer(receipt), self._schema), None)
        except Exception as error:
            self._announce(self._service.refuse(error))
        self._written += 1
        self._unwritten.give_back(shares)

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
