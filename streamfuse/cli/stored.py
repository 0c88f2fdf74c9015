"""How commands name a stored stream."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streamfuse.errors import SettingsError

if TYPE_CHECKING:
    from streamfuse.runtime.store import StoreReader

SERVICES = ("http://", "https://", "grpc://", "grpc+tls://")

Stored = Annotated[str, Argument(metavar="DIR", help="The --out of a stream, even one being served.")]
Database = Annotated[
    str | None,
    Option(
        "--store",
        metavar="URL",
        envvar="STREAMFUSE_STORE",
        show_envvar=False,
        help="The stream's PostgreSQL database, if it has one. Default: the variable STREAMFUSE_STORE.",
    ),
]


@contextmanager
def readers(out: str, database: str | None) -> Iterator[list["StoreReader"]]:
    """Of the stores that hold the stream's probes: its partitions', or its only one."""
    from streamfuse.runtime.store import Location, StoreReader

    if out.lower().startswith(SERVICES):
        raise SettingsError(
            "This command reads what a stream has stored. Give its --out, even while it runs."
        )
    location = Location(out, database or None)
    with ExitStack() as opened:
        own = opened.enter_context(closing(StoreReader.read(location)))
        places = map(location.of_partition, range(own.partitions or 0))
        yield [opened.enter_context(closing(StoreReader.read(place))) for place in places] or [own]
