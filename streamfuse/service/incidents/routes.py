"""The incidents' part of the HTTP API."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse

from streamfuse.service.codecs.json import JSON, write_json
from streamfuse.service.http.app import After
from streamfuse.service.incidents.corrections import read_runs
from streamfuse.service.incidents.incident import Incident
from streamfuse.service.incidents.log import IncidentLog
from streamfuse.service.incidents.spreadsheet import corrections_csv
from streamfuse.service.refusals import UnavailableError
from streamfuse.service.stream import AnyStream

CSV = "text/csv"
# Shorter than other logs' pages, because each onset's time takes a look-up.
LONGEST_PAGE = 100


def current(log: IncidentLog) -> list[Incident]:
    incidents = log.incidents()
    if log.outage:
        raise UnavailableError(log.outage)
    return incidents


def found(incidents: Sequence[Incident], number: int) -> Incident:
    if (incident := next((own for own in incidents if own.id == number), None)) is None:
        raise HTTPException(404, "No incident that is kept has this id.")
    return incident


def incident_routes(stream: AnyStream, log: IncidentLog) -> APIRouter:
    router = APIRouter()

    @router.get("/incidents")
    def incidents(
        after: After = 0, limit: Annotated[int, Query(ge=1, le=LONGEST_PAGE)] = LONGEST_PAGE
    ) -> Response:
        """Each fault with its onset, end, cause, segments and number of corrections, oldest first."""
        page = [incident for incident in current(log) if incident.id > after][:limit]
        return Response(write_json({"incidents": list(map(log.describe, page))}), media_type=JSON)

    @router.get(
        "/incidents/{number}/corrections.csv",
        response_class=Response,
        responses={200: {"content": {CSV: {}}}},
    )
    def incident_corrections(number: Annotated[int, Path(ge=1, lt=2**53)]) -> Response:
        """The corrections of the incident with this id, for a spreadsheet."""
        rows = corrections_csv(read_runs(stream, found(current(log), number).runs))
        saved = f'attachment; filename="incident-{number}-corrections.csv"'
        return StreamingResponse(rows, media_type=CSV, headers={"content-disposition": saved})

    return router
