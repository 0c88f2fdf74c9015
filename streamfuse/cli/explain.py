"""`streamfuse explain`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from streamfuse.cli.display import console, printable, show_alert, show_json, show_table
from streamfuse.cli.options import Json
from streamfuse.cli.stored import Database, Stored, readers
from streamfuse.errors import InputError
from streamfuse.formatting import number

if TYPE_CHECKING:
    from streamfuse.plugin import Alert
    from streamfuse.runtime.store import StoreReader


def explain(
    directory: Stored,
    probe_id: Annotated[str, Argument(metavar="PROBE_ID")],
    store: Database = None,
    json: Json = False,
) -> None:
    """Show why a probe got its answer, matcher by matcher."""
    from pydantic_core import to_jsonable_python

    from streamfuse.runtime.erasure import ERASED

    if probe_id == ERASED:
        raise InputError(f"{ERASED} stands for any id that was erased. Nothing is left to explain.")
    with readers(directory, store) as stores:
        answers = [answer for own in stores for answer in _answers(own, probe_id)]
    if not answers:
        raise InputError(f"{stores[0].location.root} holds no probe {probe_id!r}.")
    if json:
        found = [
            {"result": row, "audit": audit, "open_alerts": list(map(asdict, alerts))}
            for row, audit, alerts in answers
        ]
        show_json(
            to_jsonable_python({"answers": found}, bytes_mode="base64", inf_nan_mode="null", fallback=str)
        )
        return
    for answer in answers:
        _show(*answer)


def _answers(
    store: "StoreReader", probe_id: str
) -> list[tuple[dict[str, Any], dict[str, Any], list["Alert"]]]:
    rows = store.with_late_labels(store.search(probe_id)).to_pylist()
    for row in rows:  # a stream keeps a field for each matcher that it has ever had
        row["matchers"] = {name: own for name, own in row["matchers"].items() if own}
    where = {"partition": store.location.partition} if store.partitions else {}
    return [(row, store.audit(row["sequence"]) | where, _open_alerts(store, row["sequence"])) for row in rows]


def _open_alerts(store: "StoreReader", sequence: int) -> list["Alert"]:
    earlier = (stored.alert for stored in store.alerts() if stored.alert.sequence < sequence)
    latest = {(alert.rule, alert.matcher, alert.segment, alert.key): alert for alert in earlier}
    return [alert for alert in latest.values() if alert.state == "firing"]


def _show(row: dict[str, Any], audit: dict[str, Any], alerts: list["Alert"]) -> None:
    from streamfuse.analysis.explain import describe_answer, describe_matcher

    settings, screen = audit["settings"], console()
    place = f"sequence {row['sequence']:,}" + (
        "" if audit.get("partition") is None else f" of partition {audit['partition']}"
    )
    screen.print(printable(f"Probe {row['probe_id']} ({place})"), style="bold")
    screen.print(printable(" ".join(describe_answer(row))))
    rows = [
        [
            name,
            "+".join(step["name"] for step in own["normalizer"]),
            f"{own['weight']:g}",
            number(row["matchers"].get(name, {}).get("contribution")),
            describe_matcher(row, name),
        ]
        for name, own in settings["matchers"].items()
    ]
    table = [["matcher", "normalizer", "weight", "contribution", "what it did"], *rows]
    if settings["fusion"]["name"] == "adaptive":  # it has its own normalizer and weights
        table = [[name, *rest] for name, _, _, *rest in table]
    show_table(table[0], table[1:], text=len(table[0]))
    for alert in alerts:
        show_alert(alert)
    fuser, time = settings["fusion"]["name"], audit["time"]
    plan, change = audit["plan"], audit["change"]
    trail = f"Fused by {fuser} under plan {plan['version']}; "
    trail += f"committed at {time} by streamfuse {audit['version']}."
    if change["cause"] == "settings":
        reason = f": {change['reason']}" if change["reason"] else "."
        trail += f" These settings hold from sequence {change['sequence']:,}, at {change['time']}{reason}"
    screen.print(printable(trail), style="dim")
