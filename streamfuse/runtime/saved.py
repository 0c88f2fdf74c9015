"""A Scorer as a file: a zip of JSON and Arrow. Never a pickle: it must be safe, and keep opening."""

import json
import secrets
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import pyarrow as pa

from streamfuse.errors import SettingsError, StorageError
from streamfuse.monitor.state import decode_state, encode_state
from streamfuse.plugin import Alert, AlertRule
from streamfuse.plugin.correction import Correction
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.checkpoint import Checkpoint, Snapshot
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.store.files import replacing
from streamfuse.runtime.store.memory import MemoryStore

FORMAT, VERSION = "streamfuse-scorer", 1
HEAD, STATE, RESULTS = "scorer.json", "state.json", "results/"


class Saved(NamedTuple):
    configuration: Configuration
    store: MemoryStore | None  # None before the first probe
    alerts: list[Alert]
    corrections: list[Correction]
    next_number: int  # the id of the next row that has none


def write_saved(path: Path, saved: Saved) -> None:
    store = saved.store
    head: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"streamfuse {version('streamfuse')}",
        "settings": saved.configuration.stored(),
        "rules": [rule.name for rule in store.snapshot.plan.rules] if store else [],
        "alerts": list(map(asdict, saved.alerts)),
        "corrections": list(map(asdict, saved.corrections)),
        "next_number": saved.next_number,
        "store": store.bookkeeping() if store else None,
        "result_files": 0,
    }
    draft = f".draft-{secrets.token_hex(8)}"  # others may be saving into the same folder
    try:
        with replacing(path, draft) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            if store:
                archive.writestr(STATE, encode_state(store.snapshot.state))
                for number, content in enumerate(_streams(store.results_from(0))):
                    archive.writestr(f"{RESULTS}{number}.arrows", content)
                    head["result_files"] += 1
            archive.writestr(HEAD, json.dumps(head))
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def read_saved(path: Path, registry: Registry) -> Saved:
    try:
        with ZipFile(path) as archive:
            head = json.loads(archive.read(HEAD))
            _check_format(path, head)
            state = decode_state(archive.read(STATE).decode()) if head["store"] else None
            names = (f"{RESULTS}{number}.arrows" for number in range(head["result_files"]))
            results = [batch for name in names for batch in pa.ipc.open_stream(archive.read(name))]
        for batch in results:
            batch.validate(full=True)
        alerts = [Alert(**fields) for fields in head["alerts"]]
        corrections = list(map(Correction.from_json, head["corrections"]))
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise StorageError(f"{path} is not a whole file from Scorer.save: {error}") from error
    configuration, store = _configuration(path, head, registry), None
    if state is not None:
        step = Checkpoint(Snapshot.of(configuration, state))
        step.reconfigure(configuration, None, {})  # a rule that was installed since starts here
        store = MemoryStore.restored(step.snapshot, results, head["store"])
    return Saved(configuration, store, alerts, corrections, head["next_number"])


def _streams(batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    """One for each run of batches with the same columns."""
    for schema, run in groupby(batches, lambda batch: batch.schema):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), schema) as writer:
            for batch in run:
                writer.write_batch(batch)
        yield sink.getvalue().to_pybytes()


def _check_format(path: Path, head: dict[str, Any]) -> None:
    if head["format"] != FORMAT:
        raise ValueError(f"it is a {head['format']}")
    if head["version"] != VERSION:
        raise StorageError(
            f"{path} is a saved scorer of version {head['version']!r}, and this streamfuse reads version "
            f"{VERSION}. Upgrade streamfuse."
        )


def _configuration(path: Path, head: dict[str, Any], registry: Registry) -> Configuration:
    try:
        # Rules run without being named in the settings, so nothing else would show that one is missing.
        for name in head["rules"]:
            if name not in registry.entries(AlertRule):
                raise SettingsError(f"There is no rule called {name!r}.")
        return Configuration(head["settings"], registry).patched({})
    except SettingsError as error:
        raise SettingsError(
            f"{path} cannot be loaded. {error} The file holds no code: give its plugins as plugins=[...]."
        ) from error
