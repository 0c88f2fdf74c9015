"""Opens a file with its reader. Whatever the reader returns becomes a ScoreFile, which gives chunks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from streamfuse.batch.plain import plain_batch
from streamfuse.batch.schema import matcher_names
from streamfuse.batch.validate import check_schema, find_matchers
from streamfuse.connectors.files.chunks import FileChunk, MemoryChunk
from streamfuse.connectors.files.indexed import whole_chunk
from streamfuse.connectors.files.paths import reading_with
from streamfuse.errors import InputError
from streamfuse.plugin import IndexedFile, LoadedFile, Reader
from streamfuse.plugin.method import fault
from streamfuse.scoring.gallery_index import index_of


@dataclass(frozen=True)
class ScoreFile:
    """One opened file, or several that are read as one."""

    name: str
    matchers: tuple[str, ...]
    probes: int | None

    # Its argument says that probe ids alone are wanted, which may save decoding the scores.
    chunks: Callable[[bool], Iterable[FileChunk]]

    in_memory: bool = False
    positional: bool = False
    labels: pa.Table | None = None

    def ids(self) -> pa.Array:
        return pa.chunked_array([chunk.ids() for chunk in self.chunks(True)], pa.string()).combine_chunks()


def open_file(path: Path, reader: Reader) -> ScoreFile:
    with reading_with(reader, path):
        file = reader.read(path)
    if isinstance(file, LoadedFile):
        return in_memory(path, file)
    if isinstance(file, IndexedFile):
        matchers = _checked_matchers(file.schema)
        whole = whole_chunk(path, reader, file)

        def chunks(ids_only: bool) -> Iterable[FileChunk]:
            if file.seekable:
                return [whole]
            return _in_order(path, reader, lambda: file.rows(0, file.probes, ids_only))

        return ScoreFile(str(path), matchers, file.probes, chunks, positional=file.positional)
    first = next(_in_order(path, reader, lambda: file), None)
    if first is None:
        raise InputError("It holds no probes.")
    matchers = _checked_matchers(first.schema)
    return ScoreFile(str(path), matchers, None, lambda _: _in_order(path, reader, lambda: reader.read(path)))


def in_memory(path: Path, file: LoadedFile) -> ScoreFile:
    file.batch.validate(full=True)
    matchers, chunk = _checked_matchers(file.batch.schema), MemoryChunk(str(path), plain_batch(file.batch))
    return ScoreFile(str(path), matchers, len(chunk), lambda _: [chunk], True, file.positional, file.labels)


def _checked_matchers(schema: pa.Schema) -> tuple[str, ...]:
    """Refuse now what scoring would refuse later."""
    matchers = find_matchers(schema)
    check_schema(schema, matchers)
    index_of(schema)
    return matchers


def _in_order(path: Path, reader: Reader, read: Callable[[], Iterable[object]]) -> Iterator[MemoryChunk]:
    """For a file that can only be read from its beginning."""
    first, schema = 0, None
    with reading_with(reader, path):
        for batch in read():
            if not isinstance(batch, pa.RecordBatch):
                raise fault(reader, f"gave a {type(batch).__name__} where a RecordBatch was expected.")
            batch.validate(full=True)
            schema = batch.schema if schema is None else schema
            if not batch.schema.equals(schema):
                if added := set(matcher_names(batch.schema)) - set(matcher_names(schema)):
                    raise fault(reader, f"gave matchers that its first batch lacks: {sorted(added)}.")
                check_schema(batch.schema, matcher_names(schema))
            yield MemoryChunk(str(path), plain_batch(batch), first)
            first += len(batch)
