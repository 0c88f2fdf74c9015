"""The routes of the HTTP API."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Any, TypeVar

import pyarrow as pa
from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from streamfuse.service.access import Access
from streamfuse.service.codecs.arrow import ARROW, read_stream, write_stream
from streamfuse.service.codecs.json import (
    JSON,
    MERGE_PATCH,
    read_change,
    read_erasure,
    read_labels,
    read_probes,
    result_rows,
    write_json,
)
from streamfuse.service.http import openapi
from streamfuse.service.http.middleware import AuthMiddleware, brings_input, refusal_response
from streamfuse.service.http.transfers import Transfer, media_type
from streamfuse.service.limits import LONGEST_PAGE, LONGEST_WAIT, PAGE, WAIT_POLL_SECONDS
from streamfuse.service.refusals import Refusal
from streamfuse.service.stream import AnyStream, Receipt

T = TypeVar("T")

# Few, because each may hold a parsed body, and they take turns at the interpreter anyway.
CODEC_THREADS = 2
BYTES = "application/octet-stream"

After = Annotated[int, Query(ge=0, lt=2**53, description="The id of the last one already seen.")]
Limit = Annotated[int, Query(ge=1, le=LONGEST_PAGE)]
Which = Annotated[int | None, Query(ge=0, lt=2**31, description="Where the stream has partitions.")]
Moment = Annotated[datetime | None, Query(description="ISO 8601, in UTC unless it has an offset.")]


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # an id, or a name that version 1.0 stored, may hold a line break


register_url_convertor("any_text", _AnyText())


def make_app(service: AnyStream, access: Access) -> FastAPI:
    """It must be served inside a TransferMiddleware."""
    # FastAPI's documentation pages load their scripts from another site, so only the description is served.
    app = FastAPI(title="streamfuse", version=version("streamfuse"), docs_url=None, redoc_url=None)
    app.add_middleware(AuthMiddleware, service=service, access=access)
    declared = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # the middleware enforces it
    app.include_router(_api(service, access), prefix="/v1", dependencies=declared, responses=openapi.REFUSALS)
    routes = app.openapi
    app.openapi = lambda: openapi.with_bodies(routes(), service.plan)  # type: ignore[method-assign]

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", responses=openapi.REFUSALS)
    async def health() -> Response:
        """The process is up, and needs no restart."""
        return refusal_response(Refusal(503, "It has failed.")) if service.failed else _json({"status": "ok"})

    @app.head("/readyz", include_in_schema=False)
    @app.get("/readyz", responses=openapi.REFUSALS)
    async def readiness() -> Response:
        """New probes can be answered: every partition is there, is not stopping, and can store."""
        ready = service.unready is None
        return _json({"status": "ok"}) if ready else refusal_response(Refusal(503, "New probes are refused."))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        refusal = service.refuse(Refusal(error.status_code, error.detail), brings_input(request.scope))
        response = refusal_response(refusal)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        refusal = Refusal(400, f"{first['loc'][-1]}: {first['msg']}.")
        return refusal_response(service.refuse(refusal, brings_input(request.scope)))

    return app


def _api(service: AnyStream, access: Access) -> APIRouter:
    router, limits = APIRouter(), service.limits
    decoders, encoders, readers = (
        ThreadPoolExecutor(CODEC_THREADS, name) for name in ("decode", "encode", "read")
    )

    async def on(threads: ThreadPoolExecutor, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(threads.submit(work, *arguments))

    async def admin(request: Request) -> None:
        access.check_admin(request.headers.get("authorization", ""))

    def submit(body: bytearray, kind: str) -> Receipt:
        if kind == ARROW:
            batch, given = read_stream(body, limits.request_bytes), None
        else:
            plan = service.plan
            batch, given = read_probes(body, (*plan.names, *plan.retired), service.columns, limits)
        receipt: Receipt = service.submit(service.validator(batch.schema).check(batch, given))
        return receipt

    def look_up(probe_id: str) -> Response:
        if (found := service.look_up(probe_id)) is None:
            raise HTTPException(
                404, "No answer within the horizon has this id. `streamfuse explain` finds older ones."
            )
        return _json(found)

    async def command(
        request: Request, kinds: list[str], give: Callable[[bytearray], Future[Any]]
    ) -> Response:
        transfer = _transfer(request)
        body = await transfer.receive(request, dict.fromkeys(kinds, limits.json_bytes))
        done = await on(decoders, give, body)
        del body
        transfer.release()
        return _json(await asyncio.wrap_future(done))

    @router.post("/probes")
    async def score_probes(request: Request) -> Response:
        """One result for each row, once it is committed. Accept can ask for the other format."""
        kind, transfer = media_type(request), _transfer(request)
        body = await transfer.receive(request, {JSON: limits.json_bytes, ARROW: limits.request_bytes})
        receipt, size = await on(decoders, submit, body, kind), len(body)
        del body
        transfer.release()
        await asyncio.wrap_future(receipt.done)
        transfer.hold(size)
        return await on(encoders, lambda: _results(service.answer(receipt), request, kind))

    @router.get("/results")
    async def follow_results(
        request: Request,
        after: Annotated[int | None, Query(ge=-1, lt=2**53, description="The last sequence seen.")] = None,
        limit: Limit = PAGE,
        wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds, if there is none.")] = 0,
        partition: Which = None,
    ) -> Response:
        """Stored results in order, by default from the oldest that is kept. Accept can ask for Arrow."""
        end = time.monotonic() + wait
        while service.awaits_results(after, partition) and time.monotonic() < end:
            await asyncio.sleep(WAIT_POLL_SECONDS)
        return await on(readers, lambda: _results(service.results(after, limit, partition), request, JSON))

    @router.get("/probes/{probe_id:any_text}")
    async def look_up_probe(probe_id: str) -> Response:
        """The answer to a probe within the horizon, its label as it now stands, and its audit record."""
        return await on(readers, look_up, probe_id)

    @router.post("/labels")
    async def label_probes(request: Request) -> Response:
        """Give, correct or withdraw the labels of earlier probes. Repeating a label changes nothing."""
        return await command(request, [JSON], lambda body: service.label(read_labels(body, limits)))

    @router.post("/matchers/{matcher:any_text}/accept", dependencies=[Depends(admin)])
    async def accept_matcher(matcher: str) -> Response:
        """Take this matcher's present scores as its normal ones, after a deliberate change."""
        return _json(await asyncio.wrap_future(service.accept(matcher)))

    @router.get("/settings")
    def settings() -> Response:
        """Every setting in force, in the shape of the TOML file."""
        return _json(service.settings())

    @router.get("/model")
    def model(partition: Which = None) -> Response:
        """The methods in force, with all that they have learned, as a model file."""
        return _json(service.model(partition))

    @router.patch("/settings", dependencies=[Depends(admin)])
    async def change_settings(request: Request) -> Response:
        """A JSON merge patch, with an optional `reason` among its keys. It holds from the next probe on."""
        return await command(request, [JSON, MERGE_PATCH], lambda body: service.configure(*read_change(body)))

    @router.post("/erase", dependencies=[Depends(admin)])
    async def erase(request: Request) -> Response:
        """Erase people or probes from all that the stream has stored, and count where they were."""
        return await command(request, [JSON], lambda body: service.erase(read_erasure(body)))

    @router.get("/summary")
    def summary() -> Response:
        """The figures of summary.json as of the last commit, and this process's traffic."""
        return _json(service.summary())

    @router.get("/routing")
    def routing() -> Response:
        """The Flight endpoint of each partition, and the column whose segments decide between them."""
        return _json(service.routing())

    @router.get("/alerts")
    def alerts(after: After = 0, limit: Limit = PAGE) -> Response:
        """Every change of an alert's state, oldest first."""
        return _json({"alerts": service.alerts(after, limit)})

    @router.get("/corrections")
    def corrections(after: After = 0, limit: Limit = PAGE) -> Response:
        """Answers that would have differed without a matcher that was later named as broken, oldest first."""
        return _json({"corrections": service.corrections(after, limit)})

    @router.get("/dead-letters")
    def dead_letters(after: After = 0, limit: Limit = PAGE, partition: Which = None) -> Response:
        """The sources' messages that were set aside, each with its reason, oldest first."""
        return _json({"dead_letters": service.dead_letters(after, limit, partition)})

    @router.get("/dead-letters/{number}", response_class=Response, responses={200: {"content": {BYTES: {}}}})
    async def dead_letter_body(
        number: Annotated[int, Path(ge=1, lt=2**53)], partition: Which = None
    ) -> Response:
        """The body of the one with this id, as it came."""
        if (body := await on(readers, service.dead_letter_body, number, partition)) is None:
            raise HTTPException(404, "No message that is kept has this id.")
        return Response(body, media_type=BYTES, headers={"x-content-type-options": "nosniff"})

    @router.get("/history")
    def history(
        start: Moment = None,
        end: Moment = None,
        step: Annotated[int, Query(ge=60, le=10**9, multiple_of=60, description="Seconds.")] = 3600,
        segment: str | None = None,
    ) -> Response:
        """Counts for each step that had probes. By default, of the last day."""
        return _json({"history": service.history(_seconds(start), _seconds(end), step, segment)})

    return router


def _transfer(request: Request) -> Transfer:
    transfer: Transfer = request.state.transfer
    return transfer


def _results(results: pa.RecordBatch, request: Request, usual: str) -> Response:
    accepted = [offer for offer in (usual, JSON, ARROW) if offer in request.headers.get("accept", "")]
    if (*accepted, usual)[0] == ARROW:
        return Response(write_stream(results), media_type=ARROW)
    return _json({"results": result_rows(results)})


def _seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def _json(value: Any) -> Response:
    return Response(write_json(value), media_type=JSON)
