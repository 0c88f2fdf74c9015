"""The history of a stream's plans. Settings are stored only with the plans that change them."""

import json
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamfuse.runtime.checkpoint import NewPlan
from streamfuse.runtime.store.database import Database


def row(new: NewPlan, time: float) -> tuple[Any, ...]:
    plan = new.plan
    record = {
        "cause": new.cause,
        "reason": new.reason,
        "changes": new.changes,
        "quarantined": [
            {"segment": segment, "matchers": sorted(out)} for segment, out in plan.out.items() if out
        ],
        "learned": {key: _without_arrays(method.model_dump()) for key, method in plan.learned.items()},
    }
    settings = None if new.cause == "monitor" else json.dumps(plan.with_learned(plan.learners).describe())
    return plan.version, new.first, time, json.dumps(record, default=str), settings


def plan_at(database: Database, sequence: int) -> dict[str, Any]:
    """The `plan` behind a probe's answer, its `settings`, and the `change` that brought those."""
    ((version, *plan),) = database.query(
        "SELECT version, first, time, record FROM plans WHERE first <= ? "
        "ORDER BY first DESC, version DESC LIMIT 1",
        sequence,
    )
    ((*change, settings),) = database.query(
        "SELECT * FROM plans WHERE version <= ? AND settings IS NOT NULL AND record NOT LIKE ? "
        "ORDER BY version DESC LIMIT 1",
        version,
        '{"cause": "accept"%',
    )
    return {"plan": _shown(version, *plan), "change": _shown(*change), "settings": json.loads(settings)}


def changes(database: Database) -> list[dict[str, Any]]:
    """The start, and every change of settings and acceptance, oldest first."""
    rows = database.query(
        "SELECT version, first, time, record FROM plans WHERE settings IS NOT NULL ORDER BY version"
    )
    return [_shown(*found) for found in rows]


def _without_arrays(table: dict[str, Any]) -> dict[str, Any]:
    """They can hold a figure for each gallery entry, which is too much to keep for every step."""
    kept = {key: value for key, value in table.items() if not isinstance(value, np.ndarray)}
    return {key: _without_arrays(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _shown(version: int, first: int, time: float, record: str) -> dict[str, Any]:
    moment = datetime.fromtimestamp(time, UTC).isoformat()
    return {"version": version, "sequence": first, "time": moment, **json.loads(record)}
