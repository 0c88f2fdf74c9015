"""The Arrow Flight API: DoExchange for probes, DoGet for stored results, and actions for the rest."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyarrow import flight
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from streamfuse.errors import InputError, SettingsError, suggest
from streamfuse.plugin.spec import explain_invalid
from streamfuse.service.access import Access, Address
from streamfuse.service.account import Account, Hold, Lane
from streamfuse.service.codecs.json import read_change, read_erasure, read_labels, write_json
from streamfuse.service.flight.exchange import Exchange
from streamfuse.service.flight.memory import return_free_buffers, reuse_large_buffers
from streamfuse.service.limits import LONGEST_PAGE, LONGEST_WAIT, PAGE, PARSED_JSON, WAIT_POLL_SECONDS
from streamfuse.service.refusals import MESSAGE_BYTES, BusyError, Refusal, TooLargeError
from streamfuse.service.stream import AnyStream

# Of exchanges, which have two threads each, and again of calls that wait for results.
MAX_STREAMS = 64

ACTIONS = {
    "labels": "Label earlier probes. The body is that of POST /v1/labels.",
    "accept": "Take a matcher's present scores as normal. The body is its name.",
    "summary": "The figures of GET /v1/summary.",
    "alerts": "The alerts of GET /v1/alerts. The body is empty, or the id of the last one seen.",
    "corrections": "Those of GET /v1/corrections. The body is empty, or the id of the last one seen.",
    "dead_letters": "Those of GET /v1/dead-letters. The body is its parameters, as JSON.",
    "routing": "The endpoints of GET /v1/routing.",
    "settings": "The settings of GET /v1/settings.",
    "model": "The model of GET /v1/model. The body is empty, or its parameters as JSON.",
    "configure": "Change the settings. The body is that of PATCH /v1/settings.",
    "erase": "Erase people or probes. The body is that of POST /v1/erase.",
}
ADMIN_ACTIONS = ("accept", "configure", "erase")


class ResultsTicket(BaseModel):
    """The parameters of GET /v1/results, as JSON."""

    model_config = ConfigDict(extra="forbid", strict=True)

    after: int | None = Field(None, ge=-1, lt=2**53)
    limit: int = Field(PAGE, ge=1, le=LONGEST_PAGE)
    wait: float = Field(0, ge=0, le=LONGEST_WAIT)
    partition: int | None = Field(None, ge=0, lt=2**31)


def flight_error(refusal: Refusal) -> flight.FlightError:
    """`extra_info` holds the status that HTTP would have given."""
    kinds = {401: flight.FlightUnauthenticatedError, 500: flight.FlightInternalError}
    kind = (
        flight.FlightUnavailableError
        if refusal.passing
        else kinds.get(refusal.status, flight.FlightServerError)
    )
    return kind(refusal.message.encode()[:MESSAGE_BYTES].decode(errors="ignore"), refusal.as_json())


class Caller(flight.ServerMiddleware):  # type: ignore[misc]
    def __init__(self, authorization: str) -> None:
        self.authorization = authorization


class AuthMiddleware(flight.ServerMiddlewareFactory):  # type: ignore[misc]
    def __init__(self, service: AnyStream, access: Access) -> None:
        self._service, self._access = service, access

    def start_call(self, info: Any, headers: dict[str, list[str]]) -> Caller:
        caller = Caller(headers.get("authorization", [""])[0])
        if not self._access.admits(caller.authorization):
            refusal = Refusal(401, "Send the service's token, as the header `authorization: Bearer TOKEN`.")
            raise flight_error(self._service.refuse(refusal))
        return caller


class FlightApi(flight.FlightServerBase):  # type: ignore[misc]
    """It listens as soon as it is made."""

    def __init__(
        self, service: AnyStream, access: Access, address: Address, account: Account | None = None
    ) -> None:
        reuse_large_buffers()
        self._service, self._access = service, access
        self._account = account or Account(service.limits)
        self._streams, self._followers = threading.Semaphore(MAX_STREAMS), threading.Semaphore(MAX_STREAMS)
        self._exchanges: set[Exchange] = set()
        tls = [(access.tls.certificate.read_bytes(), access.tls.key.read_bytes())] if access.tls else None
        try:
            super().__init__(
                f"{'grpc+tls' if tls else 'grpc'}://{address}",
                tls_certificates=tls,
                middleware={"token": AuthMiddleware(service, access)},
            )
        except pa.ArrowException as error:
            raise SettingsError(f"Cannot serve Flight on {address}: {error}") from error

    @property
    def answering(self) -> bool:
        """Whether any stream has answers still to write."""
        return any(exchange.answering for exchange in list(self._exchanges))

    def do_exchange(self, context: Any, descriptor: Any, reader: Any, writer: Any) -> None:
        with self._place(self._streams, of_input=True):
            exchange = Exchange(self._service, self._account, context, reader, writer)
            self._exchanges.add(exchange)
            try:
                refusal = exchange.run()
            finally:
                self._exchanges.discard(exchange)
        if refusal:
            if refusal.status == 429:
                return_free_buffers()
            raise flight_error(refusal)

    def do_get(self, context: Any, ticket: flight.Ticket) -> flight.GeneratorStream:
        service = self._service
        with self._place(self._followers):
            try:
                asked = _read_ticket(ticket.ticket)
                end = time.monotonic() + asked.wait
                while service.awaits_results(asked.after, asked.partition) and not context.is_cancelled():
                    if time.monotonic() >= end:
                        break
                    time.sleep(WAIT_POLL_SECONDS)
                page = service.results(asked.after, asked.limit, asked.partition)
                return flight.GeneratorStream(page.schema, self._counted([page], page.nbytes))
            except Exception as error:
                raise flight_error(service.refuse(error)) from None

    def list_actions(self, context: Any) -> list[tuple[str, str]]:
        return list(ACTIONS.items())

    def do_action(self, context: Any, action: flight.Action) -> Iterator[bytes]:
        hold, size, limit = Hold(), action.body.size, self._service.limits.json_bytes
        try:
            if action.type in ADMIN_ACTIONS:
                self._access.check_admin(context.get_middleware("token").authorization)
            if size > limit:
                raise TooLargeError(f"The body is over the limit of {limit:,} bytes.")
            self._account.take(hold, size * PARSED_JSON, self._account.lane_for(size * PARSED_JSON))
            return iter([write_json(self._act(action.type, action.body.to_pybytes()))])
        except Exception as error:
            raise flight_error(self._service.refuse(error, of_input=action.type == "labels")) from None
        finally:
            self._account.release(hold)

    @contextmanager
    def _place(self, places: threading.Semaphore, of_input: bool = False) -> Iterator[None]:
        if not places.acquire(blocking=False):
            busy = BusyError(f"The service has {MAX_STREAMS} streams open, which is its limit.")
            raise flight_error(self._service.refuse(busy, of_input))
        try:
            yield
        finally:
            places.release()

    def _counted(self, batches: list[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
        """They are in the account until Flight lets go of them, however the call ends."""
        self._account.take(hold := Hold(), size, self._account.lane_for(size, Lane.WRITING))
        unsent = (batch for batch in batches)
        weakref.finalize(unsent, self._account.release, hold)
        return unsent

    def _act(self, name: str, data: bytes) -> Any:
        service = self._service
        actions: dict[str, Callable[[], Any]] = {
            "labels": lambda: service.label(read_labels(data, service.limits)).result(),
            "accept": lambda: service.accept(data.decode(errors="replace")).result(),
            "summary": service.summary,
            "alerts": lambda: {"alerts": service.alerts(_last_id(data), PAGE)},
            "corrections": lambda: {"corrections": service.corrections(_last_id(data), PAGE)},
            "dead_letters": lambda: _dead_letters(service, _read_ticket(data)),
            "settings": service.settings,
            "model": lambda: service.model(_read_ticket(data).partition),
            "routing": service.routing,
            "erase": lambda: service.erase(read_erasure(data)).result(),
            "configure": lambda: service.configure(*read_change(data)).result(),
        }
        if name not in actions:
            raise InputError(f"There is no action called {name!r}. {suggest(name, actions)}")
        return actions[name]()


def _dead_letters(service: AnyStream, asked: ResultsTicket) -> dict[str, Any]:
    return {"dead_letters": service.dead_letters(asked.after or 0, asked.limit, asked.partition)}


def _read_ticket(text: bytes) -> ResultsTicket:
    try:
        return ResultsTicket.model_validate_json(text or b"{}")
    except ValidationError as error:
        raise InputError(f"In the ticket, {explain_invalid(error, ResultsTicket.model_fields)}") from error


def _last_id(body: bytes) -> int:
    with suppress(ValueError):
        if 0 <= (after := int(body or 0)) < 2**53:
            return after
    raise InputError("The body must be empty, or the id of the last one seen.")
