"""Figures and users' text as they are shown, on a screen or in a report."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamfuse.plugin import Alert

UNDEFINED = "-"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def alert_heading(alert: "Alert") -> str:
    subject = alert.rule if alert.matcher is None else f"{alert.rule} ({alert.matcher})"
    subject += "" if alert.segment is None else f" in {alert.segment}"
    return printable(f"{alert.state.upper()} {subject}")


def percent(share: float | None, digits: int = 1) -> str:
    return UNDEFINED if share is None else f"{share:.{digits}%}"


def number(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
