"""Format 1's tables, which had one plan for each start and named no settings but the resolved ones."""

import base64
import json
import sqlite3
from collections import Counter
from typing import Any

import pyarrow as pa

from streamfuse.scoring.results import result_name, result_schema

# An option that was left at its default follows the present one.
RULE_DEFAULTS: dict[str, dict[str, Any]] = {
    "matcher_failure": {"false_alarms": 1e-7, "weakest": 0.4},
    "score_drift": {"warm_up": 200, "shift": 0.5, "false_alarms": 1e-7},
    "system_error": {"epsilon": 0.99, "threshold": 0.5, "window": 200, "expected_rejections": None},
}
RESULT_COLUMNS = 11  # passed-through ones follow


def migrate_tables(database: sqlite3.Connection) -> None:
    """Call it in a transaction, once the tables that are new have been made."""
    database.execute("ALTER TABLE recent ADD COLUMN digests TEXT")
    database.execute("ALTER TABLE labels ADD COLUMN enrolled INTEGER")
    database.execute(
        "UPDATE alerts SET alert = json_insert(alert, '$.segment', NULL, '$.key', CASE json_extract(alert, "
        "'$.rule') WHEN 'system_error' THEN json_extract(alert, '$.figures.basis') END)"
    )
    for table in ("alerts", "starts"):
        database.execute(f"INSERT INTO counters SELECT '{table}', coalesce(max(id), 0) FROM {table}")
    notes = dict(database.execute("SELECT key, value FROM notes").fetchall())
    if "state" not in notes:
        return
    settings = _add_plans(database, json.loads(notes["state"])["probes"])
    layer = _layer(settings)
    rewritten = {
        "schema": base64.b64encode(
            _schema(pa.ipc.read_schema(pa.py_buffer(notes["schema"]))).serialize()
        ).decode(),
        "settings": json.dumps(layer),
        "flags": json.dumps(_flags(layer)),
    }
    database.executemany("REPLACE INTO notes VALUES (?, ?)", rewritten.items())


def renamed(results: pa.RecordBatch) -> pa.RecordBatch:
    """Format 1 passed columns through under names that results have since taken."""
    names = results.schema.names
    if names.index("time") + 1 != RESULT_COLUMNS:
        return results
    return results.rename_columns(_names(names))


def _names(names: list[str]) -> list[str]:
    passed = names[RESULT_COLUMNS:]
    for place, name in enumerate(passed):
        if (new := result_name(name)) != name:
            while new in passed:
                new = f"input_{new}"
            passed[place] = new
    return names[:RESULT_COLUMNS] + passed


def _schema(old: pa.Schema) -> pa.Schema:
    passed = [field.with_name(name) for field, name in zip(old, _names(old.names), strict=True)]
    return pa.schema([*result_schema(tuple(old.field("matchers").type.names)), *passed[RESULT_COLUMNS:]])


def _add_plans(database: sqlite3.Connection, probes: int) -> dict[str, Any]:
    """One for each change of settings. Returns the last settings."""
    starts = database.execute(
        "SELECT time, audit, (SELECT min(first) FROM commits WHERE start >= id) FROM starts ORDER BY id"
    ).fetchall()
    settings: dict[str, Any] = {}
    version = 0
    for time, audit, first in starts:
        if settings != (settings := json.loads(audit)["settings"]):
            record = {"cause": "settings" if version else "start", "reason": None, "changes": None}
            first = 0 if not version else probes if first is None else first
            row = (version, first, time, json.dumps(record), json.dumps(settings))
            database.execute("INSERT INTO plans VALUES (?, ?, ?, ?, ?)", row)
            version += 1
    database.execute("UPDATE starts SET audit = json_remove(audit, '$.settings')")
    return settings


def _layer(settings: dict[str, Any]) -> dict[str, Any]:
    """What most matchers share becomes the stream's, so that a later change of it reaches them."""
    layer = {key: value for key, value in settings.items() if value is not None}
    matchers = {name: dict(own) for name, own in settings["matchers"].items()}
    for key in ("normalizer", "missing"):
        values = Counter(json.dumps(own[key]) for own in matchers.values())
        if "null" not in values:
            layer[key] = json.loads(values.most_common(1)[0][0])
            for own in matchers.values():
                own[key] = None if own[key] == layer[key] else own[key]
    layer["matchers"] = {name: _changed(own, {}) for name, own in matchers.items()}
    layer["rules"] = {name: {"enabled": False} for name in RULE_DEFAULTS} | {
        name: _changed(options, RULE_DEFAULTS.get(name, {})) for name, options in settings["rules"].items()
    }
    return layer


def _flags(layer: dict[str, Any]) -> dict[str, Any]:
    """Those that version 1.0 let a restart leave out. Any other setting stays until it is given anew."""
    flags: dict[str, Any] = {"matchers": {name: {} for name in layer["matchers"]}}
    if "threshold" in layer:
        flags["threshold"] = layer["threshold"]
    if not layer["quarantine"]:
        flags["quarantine"] = False
    if (expected := layer["rules"]["system_error"].get("expected_rejections")) is not None:
        flags["rules"] = {"system_error": {"expected_rejections": expected}}
    return flags


def _changed(options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value != defaults.get(key)}
