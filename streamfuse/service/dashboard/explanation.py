"""One answer: its place in the stream, the alerts that were open, and what each matcher said."""

from collections.abc import Iterator
from datetime import datetime

import pyarrow as pa
from fastapi import HTTPException

from streamfuse.analysis.explain import describe_answer, describe_matcher
from streamfuse.runtime.erasure.erasure import ERASED
from streamfuse.runtime.outbox.notices import severity
from streamfuse.scoring.context import segments_of
from streamfuse.scoring.results import result_name
from streamfuse.service.dashboard.situation import Situation
from streamfuse.service.dashboard.wording import title
from streamfuse.service.incidents.incident import Moment
from streamfuse.service.stream import AnyStream, Json


def by_id(stream: AnyStream, probe_id: str) -> Json:
    """Only its place, so that the page's address and the browser's history hold no id."""
    # An id is opaque and may end in a space, but more often the space was pasted with it.
    if (found := stream.look_up(probe_id) or stream.look_up(probe_id.strip())) is None:
        raise HTTPException(404, "No recent probe has this id. `streamfuse explain` finds older ones.")
    return {key: found["result"].get(key) for key in ("sequence", "partition")}


def explanation_view(situation: Situation, sequence: int | None, partition: int | None) -> Json:
    stream, choices = situation.stream, {"partitions": len(situation.summary.get("partitions", ()))}
    if sequence is None:
        return choices
    if (found := stream.look_up_at(sequence, partition)) is None:
        return {**choices, "missing": f"No answer that is kept has the sequence number {sequence:,}."}
    if found["result"]["probe_id"] == ERASED:
        return {**choices, "missing": f"The probe at sequence {sequence:,} has been erased."}
    row, audit = {**found["result"], "truth": found["truth"], "enrolled": found["enrolled"]}, found["audit"]
    by = audit["settings"].get("by")
    value = row.get(result_name(by)) if by else None
    site = segments_of(pa.record_batch({by: [value]}), by)[0][-1] if value is not None else None
    moment = Moment(datetime.fromisoformat(audit["time"]), sequence, partition)
    return {
        **choices,
        "answer": {
            **moment.as_json(),
            "probe_id": row["probe_id"],
            "site": site,
            "plan": audit["plan"]["version"],
            "lines": describe_answer(row),
            "matchers": [
                {
                    "name": name,
                    "said": describe_matcher(row, name),
                    "contribution": own.get("contribution"),
                    "counted": name in row["counted"],
                    "winner_without": own.get("winner_without"),
                }
                for name, own in row["matchers"].items()
                if own
            ],
            "alerts": list(_alerts(situation, moment, site)),
        },
    }


def _alerts(situation: Situation, moment: Moment, site: str | None) -> Iterator[Json]:
    """Those that were open, and those that fired later for a fault that had already begun."""
    for episode in (episode for incident in situation.incidents for episode in incident.episodes):
        if episode.segment not in (None, site) or episode.resolved_before(moment):
            continue
        was_open, comparable = episode.fired.precedes(moment), episode.fired.partition == moment.partition
        if was_open or (comparable and episode.onset is not None and episode.onset <= moment.sequence):
            yield {
                "incident": episode.incident,
                "title": title(episode.alert, [episode.segment], over=True),
                "level": severity(episode.alert),
                "open": was_open,
            }
