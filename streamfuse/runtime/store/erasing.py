"""Erases ids from a store's parts and tables. Each step searches afresh, so a repeat finishes any."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict

import pyarrow as pa

from streamfuse.plugin.correction import Correction
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.erasure import ERASED, Erasure
from streamfuse.runtime.erasure.messages import Messages
from streamfuse.runtime.erasure.results import Mentions
from streamfuse.runtime.erasure.settings import erased_settings
from streamfuse.runtime.store import parts
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.folder import Folder
from streamfuse.runtime.store.parts import Part


def erase_from_part(
    folder: Folder, part: Part, schema: pa.Schema, erasure: Erasure, partitioned: bool
) -> None:
    def mentions() -> Iterator[Mentions]:
        for rows in parts.read_rows(folder, part.first, range(part.first, part.end)):
            yield Mentions(parts.conformed(rows, schema), erasure, partitioned)

    try:
        if any(mentions()):
            parts.write_part(folder, part.first, (own.erased() for own in mentions()), schema)
    except parts.MissingPartError:
        erasure.counts["parts_missing"] += 1
    erasure.clean.add(part)


def erase_from_tables(database: Database, erasure: Erasure, registry: Registry) -> None:
    """Once the parts are done, which tells the probes' sequences. It also stores the record."""
    with database.transaction():
        database.change_each("DELETE FROM recent WHERE probe_id = ?", [(own,) for own in erasure.probes])
        _labels(database, erasure)
        _corrections(database, erasure)
        _messages(database, erasure)
        _plans(database, erasure, registry)
        database.append(
            "erasures", [(time.time(), json.dumps({"ids": len(erasure.probes), **erasure.counts}))]
        )


def _labels(database: Database, erasure: Erasure) -> None:
    gone = database.query_among("SELECT sequence FROM labels WHERE sequence IN (?)", list(erasure.sequences))
    database.change_each("DELETE FROM labels WHERE sequence = ?", gone)
    named = database.query_among(
        "SELECT sequence, enrolled FROM labels WHERE truth IN (?)", list(erasure.people)
    )
    database.put("labels", [(sequence, ERASED, enrolled) for sequence, enrolled in named])
    erasure.counts["labels"] += len(gone) + len(named)


def _corrections(database: Database, erasure: Erasure) -> None:
    for *key, text in database.rows("corrections", 1000):
        if (new := erasure.correction(old := Correction.from_json(json.loads(text)))) is None:
            database.change("DELETE FROM corrections WHERE id = ?", key[0])
        elif new != old:
            database.put("corrections", [(*key, json.dumps(asdict(new)))])


def _messages(database: Database, erasure: Erasure) -> None:
    messages = Messages(erasure)
    for number, text in database.query("SELECT * FROM held_probes"):
        if left := [own for own in json.loads(text) if own not in erasure.probes]:
            database.put("held_probes", [(number, json.dumps(left))])
        else:
            erasure.counts["messages"] += 1
            for table in ("held", "held_probes"):
                database.change(f"DELETE FROM {table} WHERE number = ?", number)
    for *rest, body in database.rows("held", 16, "number"):
        if (new := messages.erased(body)) != body:
            erasure.counts["messages"] += 1
            database.put("held", [(*rest, new)])
    for *rest, reason, body in database.rows("dead_letters", 16):
        if messages.may_hold(body) or erasure.is_in(reason):
            erasure.counts["dead_letters"] += 1
            database.put("dead_letters", [(*rest, ERASED, b"")])  # a reason may quote part of an id


def _plans(database: Database, erasure: Erasure, registry: Registry) -> None:
    for *key, record, settings in database.query("SELECT * FROM plans WHERE settings IS NOT NULL"):
        old = [json.loads(record), json.loads(settings)]
        new = erased_settings(old, erasure, registry)
        new[0]["reason"] = new[0]["reason"] and erasure.text(new[0]["reason"])
        if new != old:
            database.put("plans", [(*key, *map(json.dumps, new))])
    old = json.loads(database.note("flags"))
    database.set_note("flags", json.dumps(erased_settings(old, erasure, registry)))
