"""Keeps a stream's members running. Each front door does so, and they need not know of one another.

To replace a member that was only slow is safe: the new one takes the fencing token, and the old one can then
commit nothing.
"""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any

from streamfuse.errors import SettingsError
from streamfuse.service.cluster.member import Status
from streamfuse.service.cluster.members import LostError, Members, answered, title
from streamfuse.service.cluster.spec import StreamSpec, Version
from streamfuse.service.refusals import log, log_failure

BEAT_SECONDS = 0.5
# Silence is counted in beats and not by the clock, or a door that was itself frozen would find all lost.
SILENT_BEATS, STARTING_BEATS = 6, 60
# How long a start waits for a store that cannot be opened. A former owner may be on its way out.
STORAGE_SECONDS = 5.0
ASKING_SECONDS, CLOSING_SECONDS = 4.0, 15.0


@dataclass
class Health:
    """What is known of one member."""

    status: Status | None = None  # of its present process
    restarts: int = 0
    false_starts: int = 0
    beat: "Future[Status] | None" = None
    missed: int = 0
    seen: int = 0
    opening: "tuple[Version, Future[None]] | None" = None

    @property
    def beats_allowed(self) -> int:
        """It doubles with each start that came to nothing, or an overloaded node would never finish one."""
        return (SILENT_BEATS if self.status else STARTING_BEATS) << min(self.false_starts, 3)

    @property
    def answers(self) -> bool:
        return self.status is not None and self.missed < SILENT_BEATS // 2

    @property
    def refusal(self) -> BaseException | None:
        """Why it did not take this door's flags."""
        error = self.opening[1].exception() if self.opening and self.opening[1].done() else None
        return None if isinstance(error, LostError) else error

    @property
    def unready(self) -> str | None:
        if self.status is None:
            return "It is being started."
        return self.status.unready if self.answers else "It does not answer."


class Supervisor:
    """`on_beat` is called after each round of beats."""

    def __init__(self, members: Members, spec: StreamSpec, on_beat: Callable[[], None]) -> None:
        self.spec, self._members, self._on_beat = spec, members, on_beat
        self.health = {number: Health() for number in members.everyone}
        self._door = secrets.token_hex(8)
        self._unfit: set[str] = set()  # nodes on which a member could not start
        self._started = self._joined = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="supervisor", daemon=True)

    def start(self) -> None:
        """Returns once every member runs with this door's flags, or with later ones."""
        running: list[StreamSpec] = list(filter(None, self._ask(self.health, ASKING_SECONDS, "spec")))
        if latest := max(running, key=lambda spec: spec.version, default=None):
            self._joined, self.spec = True, self.spec.following(latest.version)
            if latest.partitions != self.spec.partitions:
                raise SettingsError(f"The stream has {latest.partitions} partitions, and that cannot change.")
        patience = math.inf
        while not all(map(self._is_current, self.health.values())):
            self._round()
            for member in self.health.values():
                if error := member.refusal:
                    self._go_back(latest)
                    raise error
                if member.status and member.status.error:
                    patience = min(patience, time.monotonic() + STORAGE_SECONDS)
                    if time.monotonic() > patience:
                        raise member.status.error
        self._started = True
        self._thread.start()

    def close(self) -> None:
        """The last front door to leave ends the members. One that is killed leaves them at work."""
        self._stop.set()
        if self._started:
            self._thread.join()
        # One member decides, since two doors that leave together may reach different ones first.
        answers = self._ask(self.health, ASKING_SECONDS, "leave", self._door)
        others = next((own for own in answers if own is not None), False)
        if others or (self._joined and not self._started):
            return
        present = [number for number in self._members.partitions if self.health[number].answers]
        self._ask(present, CLOSING_SECONDS, "drain")
        if self.health[None].answers:  # while it can still read the partitions' last alerts
            self._ask([None], CLOSING_SECONDS, "close")
        self._ask(present, CLOSING_SECONDS, "close")
        for number in self.health:
            self._members.forget(number, kill=True)

    def _go_back(self, former: StreamSpec | None) -> None:
        """Some members may have taken flags that others refuse. Other doors would then spread those."""
        if former and any(map(self._is_current, self.health.values())):
            again = replace(former, generation=self.spec.generation + 1)
            self._ask(self.health, CLOSING_SECONDS, "open", again)

    def _ask(self, numbers: Iterable[int | None], seconds: float, *call: Any) -> list[Any]:
        calls = [self._members.call(number, *call) for number in numbers]
        wait(calls, seconds)
        return answered(calls)

    def _is_current(self, member: Health) -> bool:
        return bool(member.status and member.status.running and member.status.running >= self.spec.version)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._round()
            except Exception as error:
                log_failure("The partitions could not be checked", error)
                self._stop.wait(BEAT_SECONDS)

    def _round(self) -> None:
        end = time.monotonic() + BEAT_SECONDS
        for number, member in self.health.items():
            member.beat = member.beat or self._members.call(number, "beat", self._door, member.seen)
        wait([own.beat for own in self.health.values() if own.beat], BEAT_SECONDS)
        if lost := {number: why for number in self.health if (why := self._check(number))}:
            self._replace(lost)
        for number in self.health:
            self._keep_current(number)
        self._on_beat()
        self._stop.wait(end - time.monotonic())

    def _check(self, number: int | None) -> str | None:
        """Why it must be replaced, if it must."""
        member = self.health[number]
        assert member.beat
        if not member.beat.done():
            member.missed += 1
            return "does not answer" if member.missed >= member.beats_allowed else None
        beat, member.beat, member.missed = member.beat, None, 0
        if beat.exception():
            return "has ended"
        member.status = status = beat.result()
        member.false_starts *= not status.running
        for member.seen, level, text in status.lines:
            log.log(level, "%s: %s", title(number), text)
        if self._started and member.refusal and not status.running:
            self._unfit.add(status.node)
            return f"could not start ({member.refusal})"
        return "has failed" if status.failed else None

    def _replace(self, lost: dict[int | None, str]) -> None:
        for number, why in lost.items():
            old = self.health[number]
            if old.status or old.missed:
                log.warning("%s %s, and is started again.", title(number), why)
            self.health[number] = Health(
                restarts=old.restarts + bool(old.status),
                false_starts=old.false_starts + (old.missed > 0 and not (old.status and old.status.running)),
            )
            self._members.forget(number, kill=True)
        statuses = (self.health[number].status for number in self._members.partitions)
        self._members.host.start(list(lost), [own.node for own in statuses if own], self._unfit)

    def _keep_current(self, number: int | None) -> None:
        member, version = self.health[number], self.spec.version
        running = member.status and member.status.running
        if running and running > version:
            for spec in filter(None, self._ask([number], BEAT_SECONDS, "spec")):
                log.warning("Another front door has started the stream with other flags, which now hold.")
                self.spec = spec
        # At the start, flags go to the coordinator first, so that a refusal disturbs no partition.
        due = number is None or self._started or self._is_current(self.health[None])
        offered = member.opening and member.opening[0] == version
        if due and not offered and not self._is_current(member) and version == self.spec.version:
            member.opening = version, self._members.call(number, "open", self.spec)
