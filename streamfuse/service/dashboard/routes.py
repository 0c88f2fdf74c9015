"""The page, its files and its views. The service's guard has checked the token before any of them.

The views' JSON is private: the page ships with it. Actions go through the public routes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response

from streamfuse.errors import StreamfuseError
from streamfuse.service.codecs.json import JSON, write_json
from streamfuse.service.dashboard.controls import matchers_view
from streamfuse.service.dashboard.explanation import by_id, explanation_view
from streamfuse.service.dashboard.history import Range, history_view
from streamfuse.service.dashboard.incidents import incident_view, incidents_view
from streamfuse.service.dashboard.now import now_view
from streamfuse.service.dashboard.samples import KEPT_MINUTES, SampleBuffer
from streamfuse.service.dashboard.sites import sites_view
from streamfuse.service.dashboard.situation import Situation
from streamfuse.service.http import openapi
from streamfuse.service.http.app import After, Which
from streamfuse.service.incidents.log import IncidentLog
from streamfuse.service.incidents.routes import incident_routes
from streamfuse.service.refusals import ForbiddenError
from streamfuse.service.stream import AnyStream, Json

MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

# Nothing inline and nothing from elsewhere. Trusted types make the browser refuse any string as markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

Page = Annotated[int, Query(ge=1, le=10**6)]


@contextmanager
def dashboard(app: FastAPI, service: AnyStream) -> Iterator[None]:
    """Adds the routes, and records what the live charts show until the block ends."""
    log, buffer = IncidentLog(service), SampleBuffer(service)
    app.include_router(incident_routes(service, log), prefix="/v1", responses=openapi.REFUSALS)
    app.include_router(_views(service, log, buffer), prefix="/dashboard", include_in_schema=False)
    app.include_router(_files(), include_in_schema=False)
    with buffer.recording():
        yield


def _views(service: AnyStream, log: IncidentLog, buffer: SampleBuffer) -> APIRouter:
    router = APIRouter()

    def respond(view: Callable[[Situation], Json]) -> Response:
        """The verdict shows even when the view cannot, as when its partition is away."""
        situation = Situation.read(service, log, buffer)
        try:
            figures = view(situation)
        except HTTPException as error:
            figures = {"error": error.detail}
        except StreamfuseError as error:
            figures = {"error": str(error)}
        whole = {**figures, "verdict": situation.verdict(), "stream": service.name}
        return Response(write_json(whole), media_type=JSON)

    @router.get("/data")
    def now(minutes: Annotated[int, Query(ge=1, le=KEPT_MINUTES)] = 5) -> Response:
        return respond(lambda situation: now_view(situation, minutes))

    @router.get("/incidents")
    def incidents(page: Page = 1) -> Response:
        return respond(lambda situation: incidents_view(situation, page))

    @router.get("/incident")
    def incident(number: Annotated[int, Query(alias="id")], after: After = 0) -> Response:
        return respond(lambda situation: incident_view(situation, number, after))

    @router.get("/sites")
    def sites(search: str = "", page: Page = 1) -> Response:
        return respond(lambda situation: sites_view(situation.summary, service.plan.by, search, page))

    @router.get("/history")
    def history(last: Range = "hour", site: str = "") -> Response:
        return respond(lambda situation: history_view(situation, last, site or None))

    @router.get("/matchers")
    def matchers() -> Response:
        return respond(matchers_view)

    @router.get("/system")
    def system() -> Response:
        return respond(_system_view)

    @router.get("/explain")
    def explain(
        sequence: Annotated[int | None, Query(ge=0, lt=2**53)] = None, partition: Which = None
    ) -> Response:
        return respond(lambda situation: explanation_view(situation, sequence, partition))

    @router.get("/place")
    def place(probe_id: str) -> Json:
        return by_id(service, probe_id)

    @router.get("/permission")
    def permission(request: Request) -> Json:
        try:
            request.state.access.check_admin(request.headers.get("authorization", ""))
        except ForbiddenError:
            return {"admin": False}
        return {"admin": True}

    return router


def _system_view(situation: Situation) -> Json:
    summary = situation.summary
    return {
        **{key: summary[key] for key in ("probes", "plan")},
        "pending": summary["traffic"]["pending"],
        "partitions": [{**own, "rules": None} for own in summary.get("partitions", ())],
        "sources": [{"name": name, **own} for name, own in summary["traffic"]["sources"].items()],
        "deliveries": [own._asdict() for own in situation.deliveries],
    }


def _files() -> APIRouter:
    router = APIRouter()
    static = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    @router.get("/")
    async def page() -> Response:
        return await asset("index.html")

    @router.get("/dashboard/{name}")
    async def asset(name: str) -> Response:
        if name not in static:
            raise HTTPException(404)
        headers = {"Content-Security-Policy": POLICY}
        return Response(static[name], headers=headers, media_type=MEDIA_TYPES.get(PurePath(name).suffix))

    return router
