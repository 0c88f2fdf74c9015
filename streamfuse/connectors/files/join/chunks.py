"""Chunks that are made of other chunks, and are put together only when they are loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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
    """A chunk with columns renamed, or with further ones, which replace any of the same name."""

    chunk: FileChunk
    columns: pa.RecordBatch | None = None
    names: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.chunk)

    @property
    def place(self) -> str:
        return self.chunk.place

    @property
    def schema(self) -> pa.Schema:
        return self._edited(self.chunk.schema)

    @property
    def nbytes(self) -> int:
        return self.chunk.nbytes

    def ids(self) -> pa.Array:
        return self.chunk.ids()

    def cut(self, start: int, stop: int) -> "EditedChunk":
        return EditedChunk(self.chunk.cut(start, stop), self.columns and self.columns[start:stop], self.names)

    def load(self) -> pa.RecordBatch:
        batch = self.chunk.load()
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        if self.columns is not None:
            columns.update(zip(self.columns.schema.names, self.columns.columns, strict=True))
        return pa.RecordBatch.from_arrays(list(columns.values()), schema=self._edited(batch.schema))

    def _edited(self, schema: pa.Schema) -> pa.Schema:
        fields = {own.name: own.with_name(self.names.get(own.name, own.name)) for own in schema}
        if self.columns is not None:
            fields.update({own.name: own for own in self.columns.schema})
        return pa.schema(fields.values(), schema.metadata)
