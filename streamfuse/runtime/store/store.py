"""Commits a stream's checkpoints to its output directory."""

import json
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from streamfuse.errors import SettingsError, StorageError
from streamfuse.monitor.state import decode_state
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import State
from streamfuse.runtime.checkpoint import PARTITION, Checkpoint, NewPlan, Snapshot
from streamfuse.runtime.configuration import Configuration, Layer
from streamfuse.runtime.store import continuity, files, parts, plans, rollups
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.exports import Exports
from streamfuse.runtime.store.format1.state import migrated_state
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.pages import Pages, from_pages, to_pages
from streamfuse.runtime.store.reader import StoreReader
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.results import result_schema


class Store(StoreReader):
    """The one writer of an output directory. It continues the stream stored there, if there is one.

    One SQLite transaction makes a checkpoint durable. The Parquet parts, logs and summary.json are
    derived from it, so a crash at any point loses nothing. One thread commits; any may read, keep notes or
    flush. `configuration` and `matchers` are this start's flags; a stored stream needs no `matchers`.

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
        location = Location.of(location)
        directory = Path(location.out, location.home)
        self._horizon, self.partition = horizon, location.partition
        self.fenced = False
        self.summary: Callable[[], dict[str, Any]] = lambda: summarize(*self.snapshot[1:])
        audit = {"version": version("streamfuse"), "plugins": configuration.registry.origins, "input": source}
        with ExitStack() as opened:
            opened.enter_context(files.lock_directory(directory))
            if (strangers := files.present(directory)) and files.DATABASE not in strangers:
                raise StorageError(
                    f"{directory} holds {strangers[0]}, but no stream to continue. Choose another --out."
                )
            super().__init__(database := Database(location, writable=True))
            opened.callback(database.close)
            # One transaction, so that a refusal or a crash leaves even an older format as it was.
            with database.transaction():
                database.upgrade()
                first = self._take_up(configuration, matchers, audit, partitions)
                self.name: str = name or self.note("name") or f"streamfuse-{secrets.token_hex(4)}"
                self.set_note("name", self.name)
                self._schema, self._pages = self._write(first, None)
            self.snapshot = first.snapshot
            self._exports = Exports(
                database,
                lambda: (self.snapshot, self._schema),
                lambda: self.summary(),
                flush_seconds,
                retention_seconds,
            )
            self.flush()
            self._opened = opened.pop_all()

    @property
    def plan(self) -> Plan:
        return self.snapshot.plan

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def commit(self, checkpoint: Checkpoint) -> None:
        """All or nothing."""
        with self._database.lock:
            with self._database.transaction():
                written = self._write(checkpoint, self.snapshot.configuration)
            (self._schema, self._pages), self.snapshot = written, checkpoint.snapshot
            self._exports.follow(checkpoint)

    def add_columns(self, schema: pa.Schema) -> None:
        """Widen the results by these columns. columns.parquet follows at the next flush."""
        with self._database.lock:
            if (wider := parts.widened(self._schema, schema)) is not self._schema:
                self._database.set_note("schema", wider.serialize().to_pybytes())
                self._schema = wider
                self._exports.follow(Checkpoint(self.snapshot))

    def history(self, start: int, end: int, step: int, segment: str | None = None) -> list[dict[str, Any]]:
        """Counts for each `step` seconds that had probes. Times are seconds since 1970."""
        _, plan, state = self.snapshot
        with self._database.lock:
            waiting = rollups.count(self.journal(), plan.by, state)
            return rollups.read(self._database, waiting, segment or rollups.ALL, start, end, step)

    def add_digests(self, digests: Mapping[str, Mapping[str, int]]) -> None:
        """By probe id, for scores that came after the probe's answer."""
        with self._database.transaction():
            self._database.insert(
                "UPDATE recent SET digests = json_patch(?, digests) WHERE probe_id = ?",
                [(json.dumps(own), probe_id) for probe_id, own in digests.items()],
            )

    def note(self, key: str) -> Any:
        """A JSON value that `set_note` kept, or None."""
        return json.loads(self._database.note(f"note:{key}") or "null")

    def set_note(self, key: str, value: Any) -> None:
        self._database.set_note(f"note:{key}", json.dumps(value))

    @property
    def flush_due(self) -> bool:
        return self._exports.due

    def flush(self) -> None:
        """Bring the files up to the last commit. If this fails, the next flush makes it good."""
        self._exports.flush()

    def close(self) -> None:
        with self._opened:
            self.flush()
            with suppress(StorageError):
                self._database.shrink()

    def _take_up(
        self, given: Configuration, matchers: Sequence[str] | None, audit: Layer, partitions: int | None
    ) -> Checkpoint:
        """The stream as this process begins with it."""
        database, registry = self._database, given.registry
        if self.has_stream or self.partitions:
            continuity.check_partitions(self.directory, self.partitions, partitions)
        if self.has_stream:
            ((latest,),) = database.query("SELECT audit FROM starts ORDER BY id DESC LIMIT 1")
            continuity.check_origin(self.directory, json.loads(latest), audit)
            settings, before = (json.loads(database.note(key)) for key in ("settings", "flags"))
            configuration = continuity.stored_configuration(self.directory, settings, registry)
            before = continuity.installed(before, registry)
            flags = continuity.flags_of(given, matchers, before, configuration)
            first = Checkpoint(Snapshot.of(configuration, self._stored_state(configuration)))
            continuity.restart(first, self.directory, before, flags, live=audit["input"] is None)
            self._schema = super().schema
            if not self._pages:  # last, as no transaction can take it back
                parts.rename_columns(database.results, self._schema)
        elif not matchers:
            raise SettingsError(f"{self.directory} holds no stream yet. Name its matchers with --matchers.")
        else:
            flags = (given := given.for_matchers(matchers)).stored()
            database.clear()
            first = Checkpoint(snapshot := Snapshot.of(given), plans=[NewPlan(0, snapshot.plan, "start")])
            self._schema, self._pages = result_schema(()), {}
            if partitions:
                self._schema = self._schema.append(PARTITION)
                database.set_note("partitions", json.dumps(partitions))
        database.set_note("flags", json.dumps(flags))
        ((self._start,),) = database.query(
            "INSERT INTO starts VALUES (NULL, ?, ?) RETURNING id", time.time(), json.dumps(audit)
        )
        return first

    def _stored_state(self, configuration: Configuration) -> State:
        rows = self._database.query("SELECT * FROM state ORDER BY field, page")
        self._pages = {(path, page): content for path, page, content in rows}
        if rows:
            return from_pages(rows)
        ((old,),) = self._database.query("DELETE FROM notes WHERE key = 'state' RETURNING value")
        ((latest,),) = self._database.query("SELECT max(version) FROM plans")
        return migrated_state(decode_state(old), configuration.plan, latest)

    def _write(self, checkpoint: Checkpoint, known: Configuration | None) -> tuple[pa.Schema, Pages]:
        database, now, schema = self._database, time.time(), self._schema
        configuration, plan, state = checkpoint.snapshot
        if configuration is not known:
            database.set_note("settings", json.dumps(configuration.stored()))
            schema = parts.widened(schema, result_schema(plan.names))
        for batch in checkpoint.results:
            if not batch.schema.equals(schema):
                schema = parts.widened(schema, batch.schema)
        if schema is not self._schema:
            database.set_note("schema", schema.serialize().to_pybytes())
        pages = self._write_state(state)
        entries = [
            (batch["sequence"][0].as_py(), len(batch), _serialized(batch)) for batch in checkpoint.results
        ]
        inserts: dict[str, list[Any]] = {
            "INSERT INTO journal VALUES (?, ?, ?)": entries,
            "INSERT INTO commits VALUES (?, ?, ?)": [(entry[0], now, self._start) for entry in entries[:1]],
            "INSERT INTO plans VALUES (?, ?, ?, ?, ?)": [plans.row(new, now) for new in checkpoint.plans],
            "INSERT INTO alerts VALUES (NULL, ?, ?)": [
                (now, json.dumps(asdict(alert))) for alert in checkpoint.alerts
            ],
            "INSERT INTO corrections VALUES (NULL, ?, ?, ?)": [
                (now, each.sequence, json.dumps(asdict(each))) for each in checkpoint.corrections
            ],
            "REPLACE INTO labels VALUES (?, ?, ?)": [(n, *label) for n, label in checkpoint.labels.items()],
        }
        for statement, rows in inserts.items():
            database.insert(statement, rows)
        if checkpoint.progress:
            self.inbox.write(checkpoint.progress, now)
        if self._horizon:
            self._remember(checkpoint)
        return schema, pages

    def _write_state(self, state: State) -> Pages:
        old, new = self._pages, to_pages(state)
        changed = [(*key, content) for key, content in new.items() if old.get(key) != content]
        self._database.insert("REPLACE INTO state VALUES (?, ?, ?)", changed)
        self._database.insert("DELETE FROM state WHERE field = ? AND page = ?", list(old.keys() - new.keys()))
        return new

    def _remember(self, checkpoint: Checkpoint) -> None:
        digests = checkpoint.digests
        for batch in checkpoint.results:
            ids = enumerate(batch["probe_id"].to_pylist(), batch["sequence"][0].as_py())
            rows = [(number, name, digests and to_json(digests(name)).decode()) for number, name in ids]
            self._database.insert("REPLACE INTO recent VALUES (?, ?, ?)", rows)
        self._database.query(
            "DELETE FROM recent WHERE sequence < ?", checkpoint.snapshot.probes - self._horizon
        )


def _serialized(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())
