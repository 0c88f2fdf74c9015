"""Deletes what is older than a stream's retention, unless a sink or notifier has yet to get it."""

import json
import time
from itertools import chain

from streamfuse.runtime.store import parts
from streamfuse.runtime.store.database import Database

END = 2**62


def slack(retention: float | None) -> float:
    """How much longer a result may stay, once for sharing a part and once for rare scrubs."""
    return min(86_400, float("inf") if retention is None else retention / 24)


def expire(database: Database, before: float) -> bool:
    """The parts' files are left to be deleted. Returns whether any corrections went."""
    with database.transaction():
        sequence, correction = _first_undelivered(database)
        if database.location.partition is None and database.note("partitions"):
            # The stream's own store has no results. Its copies of corrections follow the partitions'.
            kept = list(enumerate(json.loads(database.note("note:kept") or "[0]")))
            either = " OR ".join(["origin = ? AND sequence < ?"] * len(kept))
            old, values = f"id < ? AND ({either})", [correction, *chain(*kept)]
            end = None
        else:
            ((waiting,),) = database.query("SELECT min(sequence) FROM corrections WHERE id >= ?", correction)
            ((end,),) = database.query(
                "SELECT max(first + size) FROM parts WHERE time < ? AND first + size <= ?",
                before,
                min(sequence, END if waiting is None else waiting),
            )
            old, values = "sequence < ?", [end or 0]
        corrections = database.query(f"SELECT 1 FROM corrections WHERE {old} LIMIT 1", *values)
        letters = database.query("SELECT 1 FROM dead_letters WHERE time < ? LIMIT 1", before)
        if end or corrections or letters:
            parts.discard(database, 0, end or 0)
            database.change(  # a commit may reach into the next part
                "INSERT INTO commits SELECT CAST(? AS BIGINT), time, start FROM commits WHERE first < ? "
                "ORDER BY first DESC LIMIT 1 ON CONFLICT DO NOTHING",
                *[end or 0] * 2,
            )
            for table, column in (("recent", "sequence"), ("labels", "sequence"), ("commits", "first")):
                database.change(f"DELETE FROM {table} WHERE {column} < ?", end or 0)
            database.change(f"DELETE FROM corrections WHERE {old}", *values)
            database.change("DELETE FROM dead_letters WHERE time < ?", before)
            if end:
                database.set_note("note:first_kept", json.dumps(end))
            database.set_note("unscrubbed", database.note("unscrubbed") or str(time.time()))
    return bool(corrections)


def scrub_if_due(database: Database, retention: float | None) -> None:
    """It rewrites the database while commits wait, so it is not done for every part."""
    if (since := database.note("unscrubbed")) and time.time() >= float(since) + slack(retention):
        database.scrub()
        database.set_note("unscrubbed", None)


def _first_undelivered(database: Database) -> tuple[int, int]:
    """The sequence of a result, and the id of a correction."""
    firsts = {"results": END, "corrections": END}
    for key, carries in json.loads(database.note("note:outbox") or "{}").items():
        if carries in firsts:
            firsts[carries] = min(firsts[carries], json.loads(database.note(f"note:{key}"))["done"] + 1)
    return firsts["results"], firsts["corrections"]
