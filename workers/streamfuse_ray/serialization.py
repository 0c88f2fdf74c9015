"""How code and data travel between the driver and its actors."""

import io
import pickle
import site
import sys
import sysconfig
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import pyarrow as pa
from ray import cloudpickle

from streamfuse.batch.chunk import Work
from streamfuse.errors import PluginError
from streamfuse.plugin import Evidence
from streamfuse.plugin.hooks import PROJECT
from streamfuse.scoring.score import Scored

PackedWork = tuple[bytes, list[pa.RecordBatch]]
PackedScored = tuple[bytes, Evidence]


def pack_code(value: object) -> bytes:
    """A pickle that carries the code which a node cannot be expected to have installed."""
    file = io.BytesIO()
    try:
        with ExitStack() as registrations:
            _CodePickler(file, registrations).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise PluginError(
            f"A plugin cannot be sent to Ray's actors: {error}. Make that object inside the method that uses "
            "it, or give the plugin as a file or an installed package."
        ) from error
    return file.getvalue()


def pack_work(work: Work) -> PackedWork:
    """Batches stay outside the pickle, a chunk's too, so that Ray hands them over without a further copy."""
    packer = _WorkPickler(file := io.BytesIO())
    packer.dump(work)
    return file.getvalue(), packer.batches


def unpack_work(packed: PackedWork) -> Work:
    return _WorkUnpickler(*packed).load()


def pack_scored(scored: Scored) -> PackedScored:
    """Ray hands arrays over as views that pin its object store. That suits evidence, which is soon dropped.

    Results may be kept, so they go as bytes: in Arrow's own format, which unlike a pickle holds only the
    used part of their sliced children.
    """
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, scored.results.schema) as writer:
        writer.write_batch(scored.results)
    return sink.getvalue().to_pybytes(), scored.evidence


def unpack_scored(packed: PackedScored) -> Scored:
    results, evidence = packed
    return Scored(pa.ipc.open_stream(results).read_next_batch(), evidence)


class _WorkPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.batches: list[pa.RecordBatch] = []

    def persistent_id(self, value: object) -> int | None:
        if not isinstance(value, pa.RecordBatch):
            return None
        self.batches.append(_without_parent(value))
        return len(self.batches) - 1


class _WorkUnpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, batches: list[pa.RecordBatch]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._batches = batches

    def persistent_load(self, place: int) -> pa.RecordBatch:
        return self._batches[place]


def _without_parent(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A slice would take its whole parent along. A malformed batch goes as it is, for scoring to refuse."""
    with suppress(pa.ArrowException):
        batch.validate()
        if batch.get_total_buffer_size() > 1.25 * batch.nbytes:
            batch.validate(full=True)
            return pa.concat_batches([batch])
    return batch


class _CodePickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, registrations: ExitStack) -> None:
        super().__init__(file)
        self._registrations = registrations

    def reducer_override(self, value: object) -> Any:
        module = sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else value
        if (
            isinstance(module, ModuleType)
            and _is_loose(module)
            and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(value)


@cache
def _is_loose(module: ModuleType) -> bool:
    """Whether it is a Python file that is neither installed nor part of a plugin which nodes must have."""
    path = Path(getattr(module, "__file__", None) or "")
    libraries = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return (
        path.suffix == ".py"
        and not any(map(path.is_relative_to, libraries))
        and "site-packages" not in path.parts  # also one that another environment lends
        and module.__name__.partition(".")[0] not in _required_packages()
    )


@cache
def _required_packages() -> set[str]:
    return {__package__, *(point.module.partition(".")[0] for point in entry_points(group=PROJECT))}
