"""The record of acceptances and changes of settings, in words."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from streamfuse.service.stream import AnyStream, Json

LONGEST_TITLE = 200
ACTIONS = {
    ("quarantined", "true"): "Took {} out",
    ("quarantined", "false"): "Put {} back, whatever the alerts say",
    ("quarantined", "null"): "Left {} to the alerts",
    ("mode", '"active"'): "Made {} active",
    ("mode", '"shadow"'): "Put {} in shadow",
    ("mode", '"off"'): "Retired {}",
}


def told_changes(stream: AnyStream) -> list[Json]:
    """The latest first."""
    return [
        {
            "time": datetime.fromisoformat(change["time"]).timestamp(),
            "title": _title(change),
            "cause": change["cause"],
            "reason": change["reason"],
        }
        for change in reversed(stream.changes())
    ]


def _title(change: Json) -> str:
    if change["cause"] == "start":
        return "The stream began"
    if change["cause"] == "accept":
        return f"Accepted the present scores of {change['changes']['accepted']} as normal"
    words = "; ".join(_told(change["changes"] or {}, ())) or "Changed the settings"
    return words if len(words) <= LONGEST_TITLE else f"{words[:LONGEST_TITLE]}…"


def _told(value: Any, path: tuple[str, ...]) -> Iterator[str]:
    if path == ("model",):
        yield "Changed the model"
    elif isinstance(value, Mapping) and (value or not path):
        for key, item in value.items():
            yield from _told(item, (*path, key))
    elif path[0] == "matchers" and len(path) == 2:
        yield f"Added {path[1]}"
    elif path[0] == "matchers" and (action := ACTIONS.get((".".join(path[2:]), json.dumps(value)))):
        yield action.format(path[1])
    else:
        shown = "its default" if value is None else json.dumps(value, ensure_ascii=False)
        yield f"Set {'.'.join(path)} to {shown}"
