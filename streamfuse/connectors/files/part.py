"""An opened input: its matchers, and its probes as pieces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from streamfuse.batch.plain import plain_batch
from streamfuse.batch.validate import check_schema, find_matchers
from streamfuse.connectors.files.files import reading
from streamfuse.connectors.files.pieces import Held, Piece, resized
from streamfuse.scoring.gallery_index import index_of

Batches = Callable[[], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class Part:
    """What a built-in reader returns: the batches that `Reader.read` promises, and quicker ways to them."""

    file: str
    matchers: tuple[str, ...]
    probes: int | None
    pieces: Callable[[], Iterable[Piece]]
    in_memory: bool = False

    # Pieces with probe ids alone, where `pieces` would decode the scores too.
    id_pieces: Callable[[], Iterable[Piece]] | None = None

    # Probes x gallery, for a file whose only ids are positions.
    shape: tuple[int, ...] | None = None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return (piece.load() for piece in resized(self.pieces()))


def checked_matchers(schema: pa.Schema) -> tuple[str, ...]:
    """Refuse now what scoring would refuse later."""
    matchers = find_matchers(schema)
    check_schema(schema, matchers)
    index_of(schema)
    return matchers


def loaded(path: Path, batch: pa.RecordBatch) -> Part:
    piece = Held(str(path), batch)
    return Part(piece.file, checked_matchers(batch.schema), len(batch), lambda: [piece], in_memory=True)


def streamed(
    path: Path, schema: pa.Schema, batches: Batches, probes: int | None = None, ids: Batches | None = None
) -> Part:
    """For a file that can only be read from its beginning."""
    matchers = checked_matchers(schema)

    def pieces(source: Batches) -> Iterator[Piece]:
        first = 0
        with reading(path):
            for batch in source():
                batch.validate(full=True)
                if not batch.schema.equals(schema):
                    check_schema(batch.schema, matchers)
                yield Held(str(path), plain_batch(batch), first)
                first += len(batch)

    return Part(str(path), matchers, probes, lambda: pieces(batches), id_pieces=ids and (lambda: pieces(ids)))
