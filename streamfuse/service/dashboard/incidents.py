"""The list of incidents, and one incident with its corrected answers."""

from itertools import islice

from streamfuse.service.dashboard.situation import Situation
from streamfuse.service.dashboard.wording import advice, incident_title
from streamfuse.service.incidents.corrections import read_runs
from streamfuse.service.incidents.incident import Incident
from streamfuse.service.incidents.routes import found
from streamfuse.service.stream import Json

INCIDENTS_SHOWN = 20
CORRECTIONS_SHOWN = 50


def heading(situation: Situation, incident: Incident) -> Json:
    return {**situation.log.describe(incident), "title": incident_title(incident), "alerts": None}


def incidents_view(situation: Situation, page: int) -> Json:
    """The open ones first, and then the latest."""
    ordered = sorted(situation.incidents, key=lambda own: (not own.firing, -own.id))
    shown = ordered[(page - 1) * INCIDENTS_SHOWN :][:INCIDENTS_SHOWN]
    return {
        "incidents": [heading(situation, own) for own in shown],
        "total": len(ordered),
        "page": page,
        "pages": -(-len(ordered) // INCIDENTS_SHOWN),
    }


def incident_view(situation: Situation, number: int, after: int) -> Json:
    incident = found(situation.incidents, number)
    size = CORRECTIONS_SHOWN + 1
    page = list(islice(read_runs(situation.stream, incident.runs, after, size), size))
    return {
        **situation.log.describe(incident),
        **advice(incident.alert),
        "title": incident_title(incident),
        "answers": [
            {**own, "alert": None, "partition": own["alert"]["figures"].get("partition")}
            for own in page[:CORRECTIONS_SHOWN]
        ],
        "more": len(page) > CORRECTIONS_SHOWN,
    }
