"""Carries the store's logs to notifiers and sinks: in order, at least once, and apart from scoring."""

import json
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import islice
from typing import Any, Generic, TypeAlias, TypeVar

from streamfuse.errors import StorageError
from streamfuse.plugin import CorrectionNotice, Notifier
from streamfuse.plugin.connector import safe_reason
from streamfuse.plugin.method import Method
from streamfuse.runtime.outbox.notices import PAGE, follow, read_notices
from streamfuse.runtime.store import Store

POLL_SECONDS = 0.25
REMIND_SECONDS = 30.0
LONGEST_PAUSE = 30.0
PARTING_SECONDS = 2.0

M = TypeVar("M", bound=Method)

log = logging.getLogger(__name__)


class DeliveryWorker(ABC, Generic[M]):
    """One receiver's place in the log that it `carries`, which the store keeps under `key`."""

    carries: str

    def __init__(self, name: str, key: str, target: M, store: Store) -> None:
        self.name, self.kind = name, target.kind
        self.failures = 0
        self.failing_since: float | None = None
        self.error = ""
        self.key, self._target, self._store = key, target, store
        self._resume()

    @property
    @abstractmethod
    def backlog(self) -> int: ...

    @abstractmethod
    def _resume(self) -> None: ...

    @abstractmethod
    def _deliver(self) -> None: ...

    def close(self) -> None:
        """Let go of any connection."""

    def pause(self, failed_after: float | None) -> float:
        """Until the next attempt. `failed_after` is the pause before this one, if it failed."""
        return POLL_SECONDS if failed_after is None else min(2 * failed_after, LONGEST_PAUSE)

    def attempt(self) -> bool:
        """Deliver all that is due, as far as the first failure."""
        try:
            self._deliver()
        except Exception as error:
            self.failures += 1
            reason = safe_reason(error, self._target)
            if reason != self.error:
                log.warning("The %s %s failed, and will keep trying. %s", self.kind, self.name, reason)
            self.error, self.failing_since = reason, self.failing_since or time.time()
            return False
        if self.error:
            log.warning("The %s %s is delivering again.", self.kind, self.name)
        self.error, self.failing_since = "", None
        return True

    def run(self, stop: threading.Event) -> None:
        pause = POLL_SECONDS
        while not stop.is_set():
            pause = self.pause(None if self.attempt() else pause)
            stop.wait(pause)
        self.attempt()  # for the last commits
        self.close()

    def _keep(self, place: object) -> None:
        # A full disk must not stop the paging. At worst, a restart repeats some notices.
        with suppress(StorageError):
            self._store.set_note(self.key, place)


Worker: TypeAlias = DeliveryWorker[Any]


class AlertWorker(DeliveryWorker[Notifier]):
    """A notifier that the stream has not met before is told of the open alerts, and spared the history."""

    carries = "alerts"

    def _resume(self) -> None:
        store, self._remind_at = self._store, 0.0
        place = store.note(self.key) or {"met": store.alert_count, "done": 0}
        store.set_note(self.key, place)
        self._met: int = place["met"]
        self._done: int = place["done"]
        self._owed = {notice.id for notice in follow({}, islice(read_notices(store), self._met)).values()}
        self._firing = follow({}, islice(read_notices(store), self._done))

    @property
    def backlog(self) -> int:
        done = self._done
        return self._store.alert_count - max(done, self._met) + sum(owed > done for owed in self._owed)

    def _deliver(self) -> None:
        for notice in read_notices(self._store, self._done):
            wanted = notice.id > self._met or notice.id in self._owed
            if wanted:
                self._target.send(notice)
            self._done, self._firing = notice.id, follow(self._firing, [notice])
            if wanted:
                self._keep({"met": self._met, "done": self._done})
        if time.monotonic() >= self._remind_at:
            self._target.remind(tuple(self._firing.values()))
            self._remind_at = time.monotonic() + REMIND_SECONDS


class CorrectionWorker(DeliveryWorker[Notifier]):
    """Apart from the alerts, which must not wait behind thousands of these. A new one skips the history."""

    carries = "corrections"

    def _resume(self) -> None:
        place = self._store.note(self.key) or {"done": self._store.last_correction}
        self._store.set_note(self.key, place)
        self._done: int = place["done"]

    @property
    def backlog(self) -> int:
        return max(self._store.last_correction - self._done, 0)

    def _deliver(self) -> None:
        stream = self._store.name
        while page := self._store.corrections(self._done, PAGE):
            self._target.correct(
                [
                    CorrectionNotice(**vars(own.correction), id=own.id, time=own.time, stream=stream)
                    for own in page
                ]
            )
            self._done = page[-1].id
            self._keep({"done": self._done})


def make_workers(notifiers: Sequence[Notifier], store: Store) -> list[Worker]:
    """Named webhook, webhook-2 and so on. Each keeps its place for as long as its options stay the same."""
    seen: Counter[str] = Counter()

    def numbered(text: str) -> str:
        seen[text] += 1
        return text if seen[text] == 1 else f"{text}-{seen[text]}"

    workers: list[Worker] = []
    for notifier in notifiers:
        name, key = numbered(notifier.name), numbered(_key(notifier))
        workers.append(AlertWorker(name, key, notifier, store))
        if notifier.takes_corrections:
            workers.append(CorrectionWorker(f"{name}-corrections", f"{key}:corrections", notifier, store))
    return workers


def hold_back_retention(workers: Sequence[Worker], store: Store) -> None:
    """What these have yet to get is kept, also at the next start. Those of an earlier start are let go."""
    holds = {worker.key: worker.carries for worker in workers}
    for key in sorted((store.note("outbox") or {}).keys() - holds.keys()):
        if key.startswith("sink:"):
            log.warning("The sink %s is no longer given, so retention no longer waits for it.", key[5:])
    store.set_note("outbox", holds)


@contextmanager
def delivering(workers: Sequence[Worker]) -> Iterator[None]:
    stop = threading.Event()
    # Daemons, so that a hung receiver cannot hold up the exit.
    threads = [
        threading.Thread(target=each.run, args=[stop], name=each.name, daemon=True) for each in workers
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + PARTING_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _key(notifier: Notifier) -> str:
    # Hashed, as options may be secret. Without defaults, so that an upgrade may add options.
    options = json.dumps(notifier.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
    return f"notifier:{notifier.name}:{sha256(options.encode()).hexdigest()}"
