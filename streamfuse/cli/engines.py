"""The options that say where scoring runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from streamfuse.plugin.registry import Registry
    from streamfuse.runtime.engine import Engine
    from streamfuse.service.cluster.members import Host
    from streamfuse.service.cluster.spec import StreamSpec

Workers = Annotated[
    int,
    Option(
        metavar="N",
        min=0,
        help="Scoring actors on Ray. 0 means this process or, with --address, one for each free CPU.",
    ),
]
Address = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="The head of a Ray cluster to use, instead of starting a local one."),
]


def open_engine(registry: "Registry", workers: int, address: str | None) -> "Engine":
    """The caller closes it."""
    if not workers and address is None:
        from streamfuse.runtime.engine import LocalEngine

        return LocalEngine()

    from streamfuse_ray.engine import RayEngine

    return RayEngine(registry, workers or None, address)


@contextmanager
def open_host(spec: "StreamSpec", address: str | None) -> Iterator["Host"]:
    """The partitions of a stream in a folder stay on this machine, which alone is sure to have it."""
    from streamfuse_ray.cluster import connected
    from streamfuse_ray.members import RayHost

    with connected(address, spec.partitions):
        yield RayHost.of(spec.identity, here=spec.location.local is not None)
