"""Chunks that are made of other chunks, and are put together only when they are loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from streamfuse.batch.merge import merge_batches, merge_schemas
from streamfuse.connectors.files.chunks import FileChunk
from streamfuse.connectors.files.paths import reading


@dataclass(frozen=True)
class JoinedChunk(FileChunk):
    """Pieces whose probe ids are known to be the same."""

    chunks: Sequence[FileChunk]

    def __len__(self) -> int:
        return len(self.chunks[0])

    @property
    def place(self) -> str:
        return " with ".join(chunk.place for chunk in self.chunks)

    @property
    def schema(self) -> pa.Schema:
        return merge_schemas([chunk.schema for chunk in self.chunks])

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks)

    def ids(self) -> pa.Array:
        return self.chunks[0].ids()

    def cut(self, start: int, stop: int) -> "JoinedChunk":
        return JoinedChunk([chunk.cut(start, stop) for chunk in self.chunks])

    def load(self) -> pa.RecordBatch:
        batches = [chunk.load() for chunk in self.chunks]
        with reading(self.place):
            return merge_batches(batches)


@dataclass(frozen=True)
class EditedChunk(FileChunk):
    """A chunk with further columns, which replace any of the same name."""

    chunk: FileChunk
    columns: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.chunk)

    @property
    def place(self) -> str:
        return self.chunk.place

    @property
    def schema(self) -> pa.Schema:
        return self._over(self.chunk.schema)

    @property
    def nbytes(self) -> int:
        return self.chunk.nbytes

    def ids(self) -> pa.Array:
        return self.chunk.ids()

    def cut(self, start: int, stop: int) -> "EditedChunk":
        return EditedChunk(self.chunk.cut(start, stop), self.columns[start:stop])

    def load(self) -> pa.RecordBatch:
        batch = self.chunk.load()
        schema, added = self._over(batch.schema), self.columns.schema.names
        columns = [(self.columns if name in added else batch)[name] for name in schema.names]
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    def _over(self, schema: pa.Schema) -> pa.Schema:
        for field in self.columns.schema:
            place = schema.get_field_index(field.name)
            schema = schema.append(field) if place < 0 else schema.set(place, field)
        return schema
