"""The settings behind a report."""

import json
from collections.abc import Mapping
from typing import Any

from streamfuse.analysis.report.page import Section, Table

LONGEST_OPTION = 120


def settings_section(systems: Mapping[str, Mapping[str, Any]]) -> Section:
    """From each system's settings, in the shape of a config file."""
    parts: list[str | Table] = []
    for title, settings in systems.items():
        rows = [
            [
                name,
                own["direction"],
                _method(own["normalizer"]),
                _value(own["missing"]),
                _value(own["weight"]),
            ]
            for name, own in settings["matchers"].items()
        ]
        parts.append(Table(["Matcher", "Direction", "Normalizer", "Missing", "Weight"], rows, title, text=3))
        shared = {key: value for key, value in settings.items() if key != "matchers" and _is_set(value)}
        if "fusion" in shared:
            shared["fusion"] = _method(shared["fusion"])
        if shared:
            parts.append("; ".join(f"{key}: {_value(value)}" for key, value in shared.items()))
    return Section("Settings", parts)


def _method(spec: Any) -> str:
    if isinstance(spec, list):
        return " + ".join(map(_method, spec))
    options = [f"{key}={_value(value)}" for key, value in spec.items() if key != "name" and value is not None]
    return f"{spec['name']} ({', '.join(options)})" if options else str(spec["name"])


def _is_set(value: object) -> bool:
    return value not in (None, []) and value is not False


def _value(value: object) -> str:
    if value is None:
        return "default"
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    # What a method has learned can run to megabytes. The JSON output has all of it.
    text = json.dumps(
        json.loads(json.dumps(value), parse_float=lambda own: float(f"{float(own):.6g}")), ensure_ascii=False
    )
    return text if len(text) <= LONGEST_OPTION else "…"
