"""Merges the small parts of each past hour, and then of each past day, so that a search opens few files."""

import json
import logging
import time
from collections.abc import Iterator
from itertools import groupby

import pyarrow as pa

from streamfuse.runtime.store import parts
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.folder import Folder
from streamfuse.runtime.store.parts import Part

DAY, HOUR = 86_400, 3600
MERGED_BYTES = 32 * 2**20
# A flush begins no merge after this long. The next one goes on.
WORK_SECONDS = 2.0

log = logging.getLogger(__name__)


class Merger:
    """The merged file replaces the first of its parts, and the others are then deleted.

    A part expires with its latest results, so none is made to span more than `longest` seconds.
    """

    def __init__(self, database: Database, folder: Folder, longest: float) -> None:
        self._database, self._folder = database, folder
        self._periods = [period for period in (DAY, HOUR) if period <= longest]
        self._done_for = -1  # an hour
        self._unreadable: set[Part] = set()

    def merge(self, schema: pa.Schema) -> None:
        now, deadline = time.time(), time.monotonic() + WORK_SECONDS
        if not self._periods or self._done_for == now // HOUR:
            return
        for group in list(self._groups(now)):
            self._database.set_note("merging", json.dumps([group[0], group[-1].end]))
            try:
                parts.write_part(self._folder, group[0].first, self._rows(group), schema)
            except parts.BadPartError as error:
                log.warning("%s", error)
                return
            finally:
                self.settle()
            if time.monotonic() > deadline:
                return
        self._done_for = int(now // HOUR)

    def settle(self) -> None:
        """Finish a merge or an expiry, even one that a crash cut short. Call it before any part changes."""
        database = self._database
        if intent := database.note("merging"):
            head, end = Part(*json.loads(intent)[0]), json.loads(intent)[1]
            replaced = parts.reaches_beyond(self._folder, head)
            with database.transaction():
                if replaced:
                    ((latest,),) = database.query(
                        "SELECT max(time) FROM parts WHERE first >= ? AND first < ?", head.first, end
                    )
                    parts.discard(database, head.end, end)
                    database.put("parts", [(head.first, end - head.first, latest)])
                database.set_note("merging", None)
        discarded = database.query("SELECT first FROM discarded")
        for (first,) in discarded:
            self._folder.remove(parts.part_name(first))
        database.change_each("DELETE FROM discarded WHERE first = ?", discarded)

    def _rows(self, group: list[Part]) -> Iterator[pa.RecordBatch]:
        for part in group:
            try:
                yield from parts.read_rows(self._folder, part.first, range(part.first, part.end))
            except parts.BadPartError:
                self._unreadable.add(part)
                raise

    def _groups(self, now: float) -> Iterator[list[Part]]:
        def period(row: tuple[int, int, float]) -> tuple[int, float] | None:
            ended = ((own, row[2] // own) for own in self._periods if row[2] // own < now // own)
            return next(ended, None)

        sizes = self._folder.sizes()
        for key, rows in groupby(self._database.query("SELECT * FROM parts ORDER BY first"), period):
            group: list[Part] = []
            total = 0
            for part in (Part(*row[:2]) for row in rows if key):
                # One that was moved away may be put back, and must then overwrite no other's rows.
                size = sizes.get(parts.part_name(part.first), MERGED_BYTES + 1)
                size = MERGED_BYTES + 1 if part in self._unreadable else size
                if group and (total + size > MERGED_BYTES or group[-1].end != part.first):
                    yield from [group] if len(group) > 1 else ()
                    group, total = [], 0
                group.append(part)
                total += size
            yield from [group] if len(group) > 1 else ()
