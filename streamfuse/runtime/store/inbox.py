"""The sources' positions, the messages that wait in the join, and those that were set aside."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from streamfuse.runtime.sources.progress import Held, Ledger, Positions, Progress, Received
from streamfuse.runtime.store.database import Database


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def write(self, progress: Progress, now: float) -> None:
        """Call it in the transaction that stores the results."""
        database = self._database
        for table in ("held", "held_probes"):
            database.change_each(f"DELETE FROM {table} WHERE number = ?", [(n,) for n in progress.released])
        database.put("positions", [(*key, at) for key, at in progress.positions.items()])
        database.put("held", [(n, *own[:4], int(own.labels), own.body) for n, own in progress.held])
        database.put("held_probes", [(number, json.dumps(ids)) for number, ids in progress.waiting.items()])
        database.append(
            "dead_letters", [(now, *own[:3], why, own.body) for own, why in progress.dead_letters]
        )
        database.set_note("sources", json.dumps(asdict(progress.ledger)))

    def ledger(self) -> Ledger:
        return Ledger(**json.loads(self._database.note("sources") or "{}"))

    @property
    def unfinished(self) -> bool:
        """Whether anything still waits for a deadline."""
        return bool(self._database.query("SELECT 1 FROM held LIMIT 1") or self.ledger().alerting_until)

    def positions(self) -> Positions:
        rows = self._database.query("SELECT * FROM positions")
        return {(source, partition): position for source, partition, position in rows}

    def held(self) -> Iterator[tuple[Held, list[str] | None]]:
        """In order, each with the probes that are left of it, or None for labels."""
        rows = self._database.query("SELECT * FROM held LEFT JOIN held_probes USING (number) ORDER BY number")
        for number, *message, ids in rows:
            yield Held(number, Received(*message)), ids and json.loads(ids)

    def dead_letters(self, after: int, limit: int) -> list[dict[str, Any]]:
        """In order, from the one after this id, and without their bodies."""
        names = "id", "time", "source", "partition", "position", "reason", "bytes"
        rows = self._database.query(
            'SELECT id, time, source, "partition", position, reason, length(body) FROM dead_letters '
            "WHERE id > ? ORDER BY id LIMIT ?",
            after,
            limit,
        )
        return [
            dict(zip(names, (number, datetime.fromtimestamp(time, UTC).isoformat(), *rest), strict=True))
            for number, time, *rest in rows
        ]

    def dead_letter_body(self, number: int) -> bytes | None:
        rows = self._database.query("SELECT body FROM dead_letters WHERE id = ?", number)
        return rows[0][0] if rows else None
