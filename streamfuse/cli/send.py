"""`streamfuse send`: feeds files of scores to a running service."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamfuse.cli import display
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import Json, Plugins
from streamfuse.cli.serve import TokenFile, positive

if TYPE_CHECKING:
    import pyarrow as pa

LARGEST_BATCH = 5000
PACED_BATCHES_PER_SECOND = 10

URL_HELP = "grpc://, grpc+tls://, http:// or https://, then HOST:PORT."
RetrySeconds = Annotated[
    float, Option(metavar="SECONDS", min=0, help="How long to keep trying while the service is busy or away.")
]
CaFile = Annotated[Path | None, Option(metavar="FILE.pem", help="The certificate to trust for TLS.")]


def send(
    *,
    inputs: InputOptions,
    to: Annotated[str, Option(metavar="URL", help=URL_HELP)] = "grpc://127.0.0.1:8815",
    rate: Annotated[
        float | None,
        Option(metavar="PROBES", callback=positive, help="Per second. Default: as fast as it goes."),
    ] = None,
    retry_seconds: RetrySeconds = 60.0,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Send files of scores to a running service. Sending a probe again is safe: it counts once."""
    from streamfuse.plugin.registry import Registry
    from streamfuse.service.access import read_token
    from streamfuse.service.client import Client

    with Client(to, token=read_token(token_file), ca_file=ca_file, retry_seconds=retry_seconds) as client:
        source = inputs.open(Registry(plugin or ()))
        probes = partial = 0
        start = time.monotonic()
        for results in client.score_all(_paced(source.batches(), rate)):
            probes += len(results)
            partial += results["partial"].true_count
    seconds = time.monotonic() - start
    if json:
        display.show_json({"probes": probes, "partial": partial, "seconds": seconds})
    else:
        print(f"{probes:,} probes answered in {seconds:.1f} s, {partial:,} of them partial.")


def _paced(batches: Iterable["pa.RecordBatch"], rate: float | None) -> Iterator["pa.RecordBatch"]:
    size = LARGEST_BATCH if rate is None else min(max(int(rate / PACED_BATCHES_PER_SECOND), 1), LARGEST_BATCH)
    due = time.monotonic()
    for batch in batches:
        for start in range(0, len(batch), size):
            piece = batch.slice(start, size)
            if rate is not None:
                # Time lost to an outage is not made up in a burst.
                due = max(due, time.monotonic() - 1 / PACED_BATCHES_PER_SECOND)
                time.sleep(max(due - time.monotonic(), 0))
                due += len(piece) / rate
            yield piece
