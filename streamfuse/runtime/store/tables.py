"""The tables, which are the same in SQLite and PostgreSQL, and their format version."""

from typing import NamedTuple

# Covers the tables, the monitor state in them and the columns of the results.
FORMAT_VERSION = 2


class Table(NamedTuple):
    columns: dict[str, type]
    keys: int = 1  # how many of the first columns make the primary key

    @property
    def key(self) -> str:
        return ", ".join(f'"{name}"' for name in list(self.columns)[: self.keys])

    @property
    def upsert(self) -> str:
        again = ", ".join(f'"{name}" = excluded."{name}"' for name in list(self.columns)[self.keys :])
        return f"ON CONFLICT ({self.key}) DO {f'UPDATE SET {again}' if again else 'NOTHING'}"

    def definition(self, types: dict[type, str]) -> str:
        columns = ", ".join(f'"{name}" {types[kind]}' for name, kind in self.columns.items())
        return f"({columns}, PRIMARY KEY ({self.key}))"


FIGURES = (
    "probes",
    "answered",
    "failed",
    "late",
    "quarantined",
    "agreed",
    "decided",
    "matches",
    "labelled",
    "right",
)
_MESSAGE: dict[str, type] = {"source": str, "partition": str, "position": str}

TABLES = {
    "notes": Table({"key": str, "value": str}),
    # The last id that a table gave out. Rows are deleted, and an id must never come twice.
    "counters": Table({"name": str, "last": int}),
    # One row for each time that a process took up the stream.
    "starts": Table({"id": int, "time": float, "audit": str}),
    "commits": Table({"first": int, "time": float, "start": int}),
    "plans": Table({"version": int, "first": int, "time": float, "record": str, "settings": str}),
    "state": Table({"field": str, "page": int, "content": bytes}, keys=2),
    # Results that are committed but not yet in Parquet, as Arrow IPC.
    "journal": Table({"first": int, "size": int, "results": bytes}),
    "parts": Table({"first": int, "size": int, "time": float}),
    # Parts that have expired or been merged, and whose files are yet to be deleted.
    "discarded": Table({"first": int}),
    # `digests` is a JSON object by matcher, or null for a probe that version 1.0 stored.
    "recent": Table({"sequence": int, "probe_id": str, "digests": str}),
    # Late labels. Results keep the label that their probe came with.
    "labels": Table({"sequence": int, "truth": str, "enrolled": int}),
    "alerts": Table({"id": int, "time": float, "alert": str}),
    # In a partitioned stream's own store, `origin` is the partition that the sequence is of.
    "corrections": Table({"id": int, "time": float, "sequence": int, "origin": int, "correction": str}),
    "erasures": Table({"id": int, "time": float, "counts": str}),
    "positions": Table(_MESSAGE, keys=2),
    # Messages that wait in the join. Their probes are apart, so that an update does not rewrite a body.
    "held": Table({"number": int, **_MESSAGE, "time": float, "labels": int, "body": bytes}),
    "held_probes": Table({"number": int, "ids": str}),
    "dead_letters": Table({"id": int, "time": float, **_MESSAGE, "reason": str, "body": bytes}),
    "rollups": Table(
        {"segment": str, "start": int, "matcher": str, "seconds": int, "written": float}
        | dict.fromkeys(FIGURES, int),
        keys=4,
    ),
}
INDEXES = {
    "plans_by_sequence": "plans (first)",
    "changes": "plans (version) WHERE settings IS NOT NULL",
    "corrections_by_sequence": "corrections (sequence)",
    "dead_letters_by_time": "dead_letters (time)",
    "minutes": "rollups (written) WHERE seconds = 60",
}
