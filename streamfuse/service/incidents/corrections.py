"""Finds an alert's corrections by their ids, without reading everyone else's."""

from collections.abc import Iterator, Sequence

from streamfuse.service.incidents.incident import Moment, Run
from streamfuse.service.limits import PAGE
from streamfuse.service.stream import AnyStream, Json


def find_runs(stream: AnyStream, after: int) -> Iterator[tuple[Json, Moment, Run]]:
    """After this id, the corrections of each alert in each commit. Those are always adjacent."""
    while page := stream.corrections(after, 1):
        (first,) = page
        after = _last_of_run(stream, first)
        yield first["alert"], Moment.of(first["alert"], first["time"]), Run(first["id"], after)


def read_runs(stream: AnyStream, runs: Sequence[Run], after: int = 0, size: int = PAGE) -> Iterator[Json]:
    """Those that are still kept, from the one after this id. Only `size` are in memory at a time."""
    for first, last in runs:
        after = max(after, first - 1)
        while after < last and (page := stream.corrections(after, min(size, last - after))):
            yield from (correction for correction in page if correction["id"] <= last)
            after = min(page[-1]["id"], last)


def _last_of_run(stream: AnyStream, first: Json) -> int:
    """An exponential search. Erasure leaves gaps among the ids."""
    last: int = first["id"]
    step = 1
    while step:
        page = stream.corrections(last + step - 1, 1)
        if page and (page[0]["alert"], page[0]["time"]) == (first["alert"], first["time"]):
            last, step = page[0]["id"], 2 * step
        else:
            step //= 2
    return last
