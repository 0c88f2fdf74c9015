"""`streamfuse erase`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamfuse.cli.display import show_json
from streamfuse.cli.options import Json, Plugins
from streamfuse.cli.send import CaFile, RetrySeconds
from streamfuse.cli.stored import SERVICES, Database

DONE = {
    "probes": "Probes erased",
    "answers": "Other answers that named an id",
    "labels": "Late labels",
    "corrections": "Corrections",
    "messages": "Waiting messages",
    "dead_letters": "Dead letters emptied",
    "learned": "Learners and rules that knew an id",
}
LEFT = {
    "parts_missing": "Parquet files that were moved away, and may still hold the ids",
    "segments_kept": "Segments that are named by one of the ids, and keep that name",
}


def erase(
    stream: Annotated[
        str, Argument(metavar="DIR|URL", help="The --out of a stopped stream, or the URL of a running one.")
    ],
    ids: Annotated[list[str], Argument(metavar="ID...", help="Of people or of probes.")],
    store: Database = None,
    plugin: Plugins = None,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Default: STREAMFUSE_ADMIN_TOKEN, or else STREAMFUSE_TOKEN.")
    ] = None,
    ca_file: CaFile = None,
    retry_seconds: RetrySeconds = 10.0,
    json: Json = False,
) -> None:
    """Erase people or probes from all that a stream has stored. This cannot be undone."""
    if stream.lower().startswith(SERVICES):
        from streamfuse.service.access import ADMIN_VARIABLE, read_token
        from streamfuse.service.client import Client

        token = read_token(token_file, ADMIN_VARIABLE)
        with Client(stream, token=token, ca_file=ca_file, retry_seconds=retry_seconds) as client:
            counts = client.erase(ids)
    else:
        counts = _erase_stopped(stream, store, ids, plugin or [])
    if json:
        show_json(counts)
        return
    for key, label in (DONE | LEFT).items():
        if key in DONE or counts[key]:
            print(f"{label}: {counts[key]:,}")
    if not any(counts.values()):
        print("The stream holds none of these ids. They must match exactly, in letter case too.")
    print("Sinks, notifiers, brokers, exported models and backups keep their own copies.")


def _erase_stopped(out: str, database: str | None, ids: list[str], plugins: list[Path]) -> dict[str, int]:
    from streamfuse.plugin.registry import Registry
    from streamfuse.runtime.partition import Partition
    from streamfuse.runtime.store import Location
    from streamfuse.runtime.store.stopped import stopped_stores

    counts: Counter[str] = Counter()
    with stopped_stores(Location(out, database or None), Registry(plugins)) as stores:
        for store in stores:
            counts.update(Partition(store).erase(ids))
    return dict(counts)
