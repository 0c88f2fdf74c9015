"""The alert that a source has had bad messages."""

from streamfuse.monitor import alerts, fold
from streamfuse.plugin import Alert
from streamfuse.runtime.checkpoint import Checkpoint

# It resolves this long after the source's last bad message, by the messages' clock.
CALM_SECONDS = 600.0

_NEXT_STEP = "GET /v1/dead-letters has the reasons. Mend the producer, and publish the messages again."


def announce(checkpoint: Checkpoint, source: str, firing: bool) -> None:
    """The reason is left out, since it may quote an id."""
    _, plan, state = checkpoint.snapshot
    alert = Alert(
        rule=alerts.BAD_MESSAGES,
        state="firing" if firing else "resolved",
        key=source,
        sequence=max(state["probes"] - 1, 0),
        message=f"Messages from {source} could not be used, and were set aside. {_NEXT_STEP}"
        if firing
        else f"No message from {source} has been set aside for {CALM_SECONDS / 60:g} minutes.",
        figures={"next_step": _NEXT_STEP} if firing else {},
    )
    if (known := alerts.record(state["open"], alert)) is not state["open"]:
        checkpoint.follow(fold.Folded(plan, {**state, "open": known}, [alert]))
