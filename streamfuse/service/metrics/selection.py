"""The parts of a summary that metrics and the dashboard show."""

from collections.abc import Mapping
from typing import Any


def telling_windows(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Those of system_error's windows that have anything to say."""
    windows = summary["rules"].get("system_error", {})
    return {basis: window for basis, window in windows.items() if window["probes"]}


def scored_matchers(summary: Mapping[str, Any]) -> dict[str, Any]:
    """All but the retired, in the order of the agreement's rows."""
    return {name: own for name, own in summary["matchers"].items() if own["mode"] != "off"}
