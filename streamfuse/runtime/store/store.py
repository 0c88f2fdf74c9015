"""Commits a stream's steps."""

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

from streamfuse.errors import StorageError
from streamfuse.monitor import fold
from streamfuse.monitor.state import decode_state, encode_state
from streamfuse.plugin import State
from streamfuse.runtime.pipeline import Step
from streamfuse.runtime.store import files, parts
from streamfuse.runtime.store.continuity import check_continuity
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.exports import Exports
from streamfuse.runtime.store.reader import StoreReader
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.results import result_schema


class Store(StoreReader):
    """The one writer of an output directory. It continues the stream stored there, if the settings fit.

    One SQLite transaction makes results, alerts, monitor state and position durable together. The Parquet
    parts, alerts.jsonl and summary.json are derived from it, so a crash at any point loses nothing.
    One thread commits; any may read, keep notes or flush.

    `source` is the fingerprint of a file run's input, or None for a live stream. The latest `horizon`
    probes can be found by id. Results reach Parquet `flush_seconds` after their commit, provided that
    `flush` is called when `flush_due`. Those older than `retention_seconds` are then deleted.
    `name` tells this stream from others where alerts arrive. It is stored, and made up if there is none.
    """

    def __init__(
        self,
        directory: Path,
        plan: Plan,
        plugins: Sequence[str],
        *,
        name: str | None = None,
        source: str | None = None,
        horizon: int = 0,
        flush_seconds: float = 60.0,
        retention_seconds: float | None = None,
    ) -> None:
        self.plan, self._horizon = plan, horizon
        audit = {
            "version": version("streamfuse"),
            "plugins": list(plugins),
            "settings": plan.describe(),
            "input": source,
        }
        with ExitStack() as opened:
            opened.enter_context(files.lock_directory(directory))
            if (strangers := files.present(directory)) and files.DATABASE not in strangers:
                raise StorageError(
                    f"{directory} holds {strangers[0]}, but no stream to continue. Choose another --out."
                )
            super().__init__(Database(directory, writable=True))
            opened.callback(self._database.close)
            self.state = self._take_up(audit)
            self._schema = super().schema
            self.name: str = name or self.note("name") or f"streamfuse-{secrets.token_hex(4)}"
            self.set_note("name", self.name)
            self._exports = Exports(
                self._database, plan, lambda: (self.state, self._schema), flush_seconds, retention_seconds
            )
            self.flush()
            self._opened = opened.pop_all()

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def commit(
        self,
        steps: Sequence[Step],
        labels: Mapping[int, str | None] | None = None,
        digests: Callable[[str], Mapping[str, int]] | None = None,
    ) -> None:
        """All or nothing. `labels` maps sequences to the late labels that these steps took in.

        `digests` gives, for a probe's id, those of its scores.
        """
        batches = [step.results for step in steps if step.results is not None and len(step.results)]
        alerts = [json.dumps(asdict(alert)) for step in steps for alert in step.alerts]
        entries = [(batch["sequence"][0].as_py(), len(batch), _serialized(batch)) for batch in batches]
        state, database, now = steps[-1].state, self._database, time.time()
        with database.lock:
            schema = self._schema
            for batch in batches:
                if not batch.schema.equals(schema):
                    schema = parts.widened(schema, batch.schema)
            with database.transaction():
                if schema is not self._schema:
                    database.set_note("schema", schema.serialize().to_pybytes())
                database.set_note("state", encode_state(state))
                database.insert("INSERT INTO journal VALUES (?, ?, ?)", entries)
                database.insert(
                    "INSERT INTO commits VALUES (?, ?, ?)",
                    [(entry[0], now, self._start) for entry in entries[:1]],
                )
                database.insert("INSERT INTO alerts VALUES (NULL, ?, ?)", [(now, alert) for alert in alerts])
                database.insert("REPLACE INTO labels VALUES (?, ?)", list((labels or {}).items()))
                if self._horizon:
                    self._remember(batches, state["probes"], digests)
            self.state, self._schema = state, schema
            self._exports.follow(sum(len(entry[2]) for entry in entries), alerts)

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

    def _take_up(self, audit: dict[str, Any]) -> State:
        database = self._database
        with database.transaction():
            stored = database.note("state")
            state = fold.start(self.plan) if stored is None else decode_state(stored)
            if state["probes"]:
                ((latest,),) = database.query("SELECT audit FROM starts ORDER BY id DESC LIMIT 1")
                check_continuity(self.directory, json.loads(latest), audit)
            else:
                state = fold.start(self.plan)
                database.set_note("schema", result_schema(self.plan.names).serialize().to_pybytes())
            ((self._start,),) = database.query(
                "INSERT INTO starts VALUES (NULL, ?, ?) RETURNING id", time.time(), json.dumps(audit)
            )
        return state

    def _remember(
        self, batches: list[pa.RecordBatch], probes: int, digests: Callable[[str], Mapping[str, int]] | None
    ) -> None:
        for batch in batches:
            ids = enumerate(batch["probe_id"].to_pylist(), batch["sequence"][0].as_py())
            rows = [(number, name, digests and to_json(digests(name)).decode()) for number, name in ids]
            self._database.insert("REPLACE INTO recent VALUES (?, ?, ?)", rows)
        self._database.query("DELETE FROM recent WHERE sequence < ?", probes - self._horizon)


def _serialized(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())
