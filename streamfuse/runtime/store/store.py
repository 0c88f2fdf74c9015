"""Commits a stream's checkpoints to its output directory."""

import base64
import json
import logging
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic_core import to_json

from streamfuse.errors import FencedError, SettingsError, StorageError
from streamfuse.monitor.state import decode_state
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import State
from streamfuse.plugin.correction import Correction
from streamfuse.runtime.checkpoint import PARTITION, Checkpoint, NewPlan, Snapshot
from streamfuse.runtime.configuration import Configuration, Layer
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.store import continuity, erasing, files, journal, marker, parts, plans, rollups
from streamfuse.runtime.store.database import NoRoomError
from streamfuse.runtime.store.exports import Exports
from streamfuse.runtime.store.format1.state import migrated_state
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.pages import changed_pages, from_pages
from streamfuse.runtime.store.reader import StoreReader, open_database
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.results import result_schema

log = logging.getLogger(__name__)


class Start(NamedTuple):
    """What a process stores when it takes up the stream."""

    checkpoint: Checkpoint
    flags: Layer
    audit: Layer


class Store(StoreReader):
    """The one writer of a stream. It continues the one stored at `location`, if there is one.

    One transaction makes a checkpoint durable. The Parquet parts, logs and summary.json are derived from
    it, so a crash at any point loses nothing. One thread commits; any may read, keep notes or flush.
    `configuration` and `matchers` are this start's flags; a stored stream needs no `matchers`.
    With SQLite a second writer is refused. With PostgreSQL it takes over, and the first is `fenced`.

    `source` is the fingerprint of a file run's input, or None for a live stream. The latest `horizon`
    probes can be found by id. Results reach Parquet `flush_seconds` after their commit, provided that
    `flush` is called when `flush_due`. Those older than `retention_seconds` are then deleted.
    `name` tells this stream from others where alerts arrive. It is stored, and made up if there is none.
    `partitions` is how many the stream has, and never changes. `summary` gives what summary.json holds.
    """

    def __init__(
        self,
        location: Location | Path,
        configuration: Configuration,
        matchers: Sequence[str] | None = None,
        *,
        name: str | None = None,
        partitions: int | None = None,
        source: str | None = None,
        horizon: int = 0,
        flush_seconds: float = 60.0,
        retention_seconds: float | None = None,
    ) -> None:
        self._horizon, self._merges = horizon, source is None
        audit = {"version": version("streamfuse"), "plugins": configuration.registry.origins, "input": source}
        with ExitStack() as failing:
            database = open_database(Location.of(location), writable=True)
            failing.callback(database.close)
            super().__init__(database)
            self.partition = self.location.partition
            self._holds_partitions = bool(partitions) and self.partition is None
            self.summary: Callable[[], dict[str, Any]] = self._own_summary
            self._exports = Exports(
                database, self._home, self._results, self, flush_seconds, retention_seconds
            )
            self._unstored: Start | None = None
            self._written: State | None = None  # as the table `state` has it
            try:
                # One transaction, so that a refusal or a crash leaves even an older format as it was.
                with database.taking_over():
                    continuing, reachable = self.has_stream, self._check_files()
                    self.name: str = name or self.note("name") or f"streamfuse-{secrets.token_hex(4)}"
                    start = self._take_up(configuration, matchers, audit, partitions)
                    self.snapshot = start.checkpoint.snapshot
                    self._unstored = start if self._written else None
                    written = self._write_start(start)
                (self._schema, self._written), self._unstored = written, None
            except NoRoomError:
                if not self._unstored:
                    raise
            try:
                if reachable:
                    self._flush()
            except StorageError as error:
                if self.fenced or not continuing:
                    raise
                log.warning("%s The files will follow when they can.", error)
            failing.pop_all()

    @property
    def fenced(self) -> bool:
        """Whether it may never write again. Open another store to go on."""
        return self._database.fenced

    @property
    def plan(self) -> Plan:
        return self.snapshot.plan

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def confirm(self) -> None:
        """Raises StorageError if the database is away, or has another owner."""
        self._database.confirm()

    def commit(self, checkpoint: Checkpoint) -> None:
        """All or nothing."""
        with self._database.lock:
            self._store_start()
            with self._database.transaction(checkpoint=True):
                written = self._write(checkpoint, self.snapshot.configuration)
            (self._schema, self._written), self.snapshot = written, checkpoint.snapshot
            self._exports.follow(checkpoint)

    def add_columns(self, schema: pa.Schema) -> None:
        """Widen the results by these columns. columns.parquet follows at the next flush."""
        with self._database.lock:
            if (wider := parts.widened(self._schema, schema)) is not self._schema:
                with self._database.transaction(checkpoint=True):
                    self._write_schema(wider)
                self._schema = wider
                self._exports.follow(Checkpoint(self.snapshot))

    def begin_erasure(self, ids: Iterable[Any]) -> Erasure:
        """Does the slow part, which reads every result, on any thread. `Partition.erase` does the rest."""
        self._erase_from_parts(erasure := Erasure(ids, self.plan))
        return erasure

    def erase(self, erasure: Erasure) -> None:
        """For `Partition.erase`, which sees to it that nothing is committed meanwhile."""
        with self._exports.changing():
            self._erase_from_parts(erasure)
            erasing.erase_from_tables(self._database, erasure, self.snapshot.configuration.registry)
            self._exports.rewrite_corrections()
            self._flush()
            self._database.scrub()

    def history(self, start: int, end: int, step: int, segment: str | None = None) -> list[dict[str, Any]]:
        """Counts for each `step` seconds that had probes. Times are seconds since 1970."""
        asked = segment or rollups.ALL, start, end, step
        with self._database.lock:
            _, plan, state = self.snapshot
            pages, schema = list(journal.pages(self._database)), self._schema
            stored = rollups.read(self._database, *asked)
        # Counting takes a while, and commits wait for the lock.
        minutes = (minute for page in pages for minute in journal.by_minute(page, schema))
        return rollups.periods(stored, rollups.count(minutes, plan.by, state), *asked)

    def add_digests(self, digests: Mapping[str, Mapping[str, int]]) -> None:
        """By probe id, for scores that came after the probe's answer."""
        with self._database.lock:
            rows = [
                (sequence, probe_id, json.dumps({**digests[probe_id], **known}))
                for probe_id, (sequence, known) in self.recent(list(digests)).items()
                if known is not None
            ]
            self._database.put("recent", rows)

    def note(self, key: str) -> Any:
        """A JSON value that `set_note` kept, or None."""
        return json.loads(self._database.note(f"note:{key}") or "null")

    def set_note(self, key: str, value: Any) -> None:
        if not (self._unstored and self.note(key) == value):  # a service can then start on a full disk
            self._database.set_note(f"note:{key}", json.dumps(value))

    @property
    def flush_due(self) -> bool:
        return self._exports.due and not self.fenced

    def flush(self) -> None:
        """Bring the files up to the last commit. If this fails, the next flush makes it good."""
        self._flush(self._merges)

    def close(self) -> None:
        with closing(self._database), suppress(FencedError):  # the files are then the new owner's to write
            self._flush()

    def _flush(self, merge: bool = False) -> None:
        self._store_start()
        self._exports.flush(merge)

    def _erase_from_parts(self, erasure: Erasure) -> None:
        self._flush()  # the journal need then not be searched
        for part in parts.listed(self._database):
            if part not in erasure.clean:
                with self._exports.changing():  # for one part at a time, so that flushes go on
                    if self._next("parts", part.first) == part:
                        erasing.erase_from_part(
                            self._results, part, self._schema, erasure, bool(self.partitions)
                        )

    def _own_summary(self) -> dict[str, Any]:
        """The store of a partitioned stream knows none of its figures, and leaves them as they are."""
        if self.partition is None and self.partitions and (last := self._home.read(files.SUMMARY)):
            return dict(json.loads(last))
        return summarize(*self.snapshot[1:])

    def _check_files(self) -> bool:
        """Whether they can be reached. A stream that has begun can go on without them for a while."""
        if not self.location.database:
            return True
        begun = self._database.note("marker")
        try:
            if begun:
                marker.check(self._database, self._home)
            else:
                marker.begin(self._database, self._home, self._results)
        except OSError as error:
            if not self._database.note("marked"):
                raise StorageError(f"Cannot use {self.location}: {error}") from error
            log.warning("Cannot use %s: %s The files will follow when they can.", self.location, error)
            return False
        return True

    def _store_start(self) -> None:
        """If a full disk put that off."""
        with self._database.lock:
            if self._unstored:
                with self._database.transaction(checkpoint=True):
                    written = self._write_start(self._unstored)
                (self._schema, self._written), self._unstored = written, None

    def _write_start(self, start: Start) -> tuple[pa.Schema, State]:
        self._database.set_note("note:name", json.dumps(self.name))
        self._database.set_note("flags", json.dumps(continuity.remembered(start.flags)))
        self._start = self._database.append("starts", [(time.time(), json.dumps(start.audit))])
        return self._write(start.checkpoint, None)

    def _take_up(
        self, given: Configuration, matchers: Sequence[str] | None, audit: Layer, partitions: int | None
    ) -> Start:
        """The stream as this process begins with it."""
        database, registry = self._database, given.registry
        if self.has_stream:
            continuity.check_partitions(self.location, self.partitions, partitions)
            continuity.check_origin(self.location, self._last_audit(), audit)
            settings, before = (json.loads(database.note(key)) for key in ("settings", "flags"))
            configuration = continuity.stored_configuration(self.location, settings, registry)
            before = continuity.installed(before, registry)
            flags = continuity.flags_of(given, matchers, before, configuration)
            first = Checkpoint(Snapshot.of(configuration, self._stored_state(configuration)))
            continuity.restart(first, self.location, before, flags, live=audit["input"] is None)
            self._schema = self._stored_schema()
            if not self._written:  # last, as no transaction can take it back
                parts.rename_columns(self._results, self._schema)
        elif not matchers:
            raise SettingsError(f"{self.location} holds no stream yet. Name its matchers with --matchers.")
        else:
            flags = (given := given.for_matchers(matchers)).stored()
            database.clear()
            first = Checkpoint(snapshot := Snapshot.of(given), plans=[NewPlan(0, snapshot.plan, "start")])
            self._schema, self._written = result_schema(()), None
            if partitions:
                self._schema = self._schema.append(PARTITION)
                database.set_note("partitions", json.dumps(partitions))
        return Start(first, flags, audit)

    def _last_audit(self) -> Layer:
        return dict(
            json.loads(self._database.query("SELECT audit FROM starts ORDER BY id DESC LIMIT 1")[0][0])
        )

    def _stored_state(self, configuration: Configuration) -> State:
        rows = self._database.query("SELECT * FROM state ORDER BY field, page")
        if rows:
            self._written = from_pages(rows)
            return self._written
        old = self._database.note("state")
        self._database.set_note("state", None)
        ((latest,),) = self._database.query("SELECT max(version) FROM plans")
        return migrated_state(decode_state(old), configuration.plan, latest)

    def _write(self, checkpoint: Checkpoint, known: Configuration | None) -> tuple[pa.Schema, State]:
        database, now, schema = self._database, time.time(), self._schema
        configuration, plan, state = checkpoint.snapshot
        if configuration is not known:
            database.set_note("settings", json.dumps(configuration.stored()))
            schema = parts.widened(schema, result_schema(plan.names))
        for batch in checkpoint.results:
            if not batch.schema.equals(schema):
                schema = parts.widened(schema, batch.schema)
        if schema is not self._schema:
            self._write_schema(schema)
        self._write_state(state)
        journal.write(database, checkpoint.results)
        database.put(
            "commits", [(own["sequence"][0].as_py(), now, self._start) for own in checkpoint.results[:1]]
        )
        database.put("plans", [plans.row(new, now) for new in checkpoint.plans])
        database.append("alerts", [(now, json.dumps(asdict(alert))) for alert in checkpoint.alerts])
        database.append(
            "corrections",
            [
                (now, own.sequence, self._origin(own), json.dumps(asdict(own)))
                for own in checkpoint.corrections
            ],
        )
        labels = checkpoint.labels.items()
        database.put("labels", [(n, truth, None if own is None else int(own)) for n, (truth, own) in labels])
        if checkpoint.progress:
            self.inbox.write(checkpoint.progress, now)
        if self._horizon:
            self._remember(checkpoint)
        return schema, state

    def _origin(self, correction: Correction) -> int | None:
        return correction.alert.figures["partition"] if self._holds_partitions else None

    def _write_schema(self, schema: pa.Schema) -> None:
        self._database.set_note("schema", base64.b64encode(schema.serialize()).decode())

    def _write_state(self, state: State) -> None:
        changes = changed_pages(self._written, state).items()
        self._database.put("state", [(*key, own) for key, own in changes if own is not None])
        self._database.change_each(
            "DELETE FROM state WHERE field = ? AND page = ?", [key for key, own in changes if own is None]
        )

    def _remember(self, checkpoint: Checkpoint) -> None:
        digests, rows = checkpoint.digests, []
        for batch in checkpoint.results:
            ids = enumerate(batch["probe_id"].to_pylist(), batch["sequence"][0].as_py())
            rows += [(number, name, digests and to_json(digests(name)).decode()) for number, name in ids]
        self._database.put("recent", rows)
        self._database.change(
            "DELETE FROM recent WHERE sequence < ?", checkpoint.snapshot.probes - self._horizon
        )
