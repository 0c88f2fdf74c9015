"""The output directory: a SQLite database that commits, and the files that are derived from it."""

from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.reader import StoredAlert, StoreReader
from streamfuse.runtime.store.store import Store

__all__ = ["Location", "Store", "StoreReader", "StoredAlert"]
