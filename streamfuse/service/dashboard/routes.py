"""The page, its files and its data. The service's guard has checked the token before any of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, FastAPI, HTTPException, Query, Response
from fastapi.responses import JSONResponse

from streamfuse.service.dashboard.samples import KEPT_MINUTES, SampleBuffer
from streamfuse.service.dashboard.view import View
from streamfuse.service.stream import AnyStream

MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

# Nothing inline and nothing from elsewhere. Trusted types make the browser refuse any string as markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


@contextmanager
def dashboard(app: FastAPI, service: AnyStream) -> Iterator[None]:
    """Adds the routes, and records what the charts show until the block ends."""
    buffer = SampleBuffer(service)
    app.include_router(_routes(View(service, buffer)), include_in_schema=False)
    with buffer.recording():
        yield


def _routes(view: View) -> APIRouter:
    router = APIRouter()
    static = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    @router.get("/")
    async def page() -> Response:
        return await asset("index.html")

    @router.get("/dashboard/data")
    def data(minutes: Annotated[int, Query(ge=1, le=KEPT_MINUTES)] = 5) -> Response:
        return JSONResponse(view.figures(minutes))

    @router.get("/dashboard/explanation")
    def explanation(probe_id: str) -> Response:
        return JSONResponse({"lines": view.explanation(probe_id)})

    @router.get("/dashboard/{name}")
    async def asset(name: str) -> Response:
        if name not in static:
            raise HTTPException(404)
        headers = {"Content-Security-Policy": POLICY}
        return Response(static[name], headers=headers, media_type=MEDIA_TYPES.get(PurePath(name).suffix))

    return router
