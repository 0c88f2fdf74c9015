"""Opens a stream that nobody is running, to change what it holds and nothing else."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from streamfuse.errors import SettingsError, StorageError
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.checkpoint import Checkpoint, Snapshot
from streamfuse.runtime.configuration import Configuration, Layer
from streamfuse.runtime.store import files, parts
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.output import REPLACEMENT
from streamfuse.runtime.store.reader import StoreReader
from streamfuse.runtime.store.store import Start, Store


@contextmanager
def stopped_stores(location: Location, registry: Registry) -> Iterator[list[Store]]:
    """The stream's own, its partitions', and that of an `--overwrite` which was interrupted."""
    with closing(StoreReader.read(location)) as own:
        places = [location, *map(location.of_partition, range(own.partitions or 0))]
    if location.local and (location.local / REPLACEMENT / files.DATABASE).exists():
        places.append(Location.of(location.local / REPLACEMENT))
    for place in places:
        with closing(StoreReader.read(place)) as reader:
            if reader.has_owner:  # opening it would fence that one
                raise StorageError(f"Another streamfuse process is using {place}. Stop it, or give its URL.")
    with ExitStack() as opened:
        yield [
            opened.enter_context(closing(_AsStored(place, Configuration({}, registry)))) for place in places
        ]


class _AsStored(Store):
    def _take_up(
        self, given: Configuration, matchers: Sequence[str] | None, audit: Layer, partitions: int | None
    ) -> Start:
        settings, flags = (json.loads(self._database.note(key) or "null") for key in ("settings", "flags"))
        if settings is None:
            raise StorageError(f"{self.location} holds no stream yet.")
        configuration = Configuration(settings, given.registry)
        try:
            _ = configuration.plan
        except SettingsError as error:
            raise SettingsError(f"{error} Give the stream's plugins with --plugin.") from error
        state = self._stored_state(configuration)
        self._schema = self._stored_schema()
        if not self._written:
            parts.rename_columns(self._results, self._schema)
        return Start(Checkpoint(Snapshot.of(configuration, state)), flags, self._last_audit())
