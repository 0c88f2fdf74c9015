"""Puts several files' columns for the same probes side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch.gallery import gallery_text
from streamfuse.batch.schema import GALLERY_KEY, PROBE_FIELDS, is_dense, matcher_names
from streamfuse.batch.validate import probe_columns
from streamfuse.connectors.files.files import reading
from streamfuse.connectors.files.pieces import Piece
from streamfuse.errors import InputError


@dataclass(frozen=True)
class Beside(Piece):
    """Pieces whose probe ids are known to be the same."""

    pieces: Sequence[Piece]

    def __len__(self) -> int:
        return len(self.pieces[0])

    @property
    def place(self) -> str:
        return " with ".join(piece.place for piece in self.pieces)

    @property
    def schema(self) -> pa.Schema:
        return _schema([piece.schema for piece in self.pieces])

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self.pieces)

    def ids(self) -> pa.Array:
        return self.pieces[0].ids()

    def cut(self, start: int, stop: int) -> "Beside":
        return Beside([piece.cut(start, stop) for piece in self.pieces])

    def load(self) -> pa.RecordBatch:
        batches = [piece.load() for piece in self.pieces]
        with reading(self.place):
            return beside(batches)


@dataclass(frozen=True)
class Overlaid(Piece):
    """A piece with further columns, which replace any of the same name."""

    piece: Piece
    columns: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.piece)

    @property
    def place(self) -> str:
        return self.piece.place

    @property
    def schema(self) -> pa.Schema:
        return self._over(self.piece.schema)

    @property
    def nbytes(self) -> int:
        return self.piece.nbytes

    def ids(self) -> pa.Array:
        return self.piece.ids()

    def cut(self, start: int, stop: int) -> "Overlaid":
        return Overlaid(self.piece.cut(start, stop), self.columns[start:stop])

    def load(self) -> pa.RecordBatch:
        batch = self.piece.load()
        schema, added = self._over(batch.schema), self.columns.schema.names
        columns = [(self.columns if name in added else batch)[name] for name in schema.names]
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    def _over(self, schema: pa.Schema) -> pa.Schema:
        for field in self.columns.schema:
            place = schema.get_field_index(field.name)
            schema = schema.append(field) if place < 0 else schema.set(place, field)
        return schema


def beside(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Any batch may say what is known of a probe. It is enrolled if it has a mate in any one's gallery."""
    known = [probe_columns(batch) for batch in batches]
    merged = {name: pc.coalesce(*(own[name] for own in known)) for name in PROBE_FIELDS.names}
    for own in known:
        row = pc.index(pc.not_equal(own["truth"], merged["truth"]), True).as_py()
        if row >= 0:
            probe, one, other = merged["probe_id"][row], merged["truth"][row], own["truth"][row]
            raise InputError(f"The files disagree on the mate of probe '{probe}': '{one}' or '{other}'.")
        has_mate = pc.or_(own["truth"].is_valid(), own["enrolled"].fill_null(False))
        merged["enrolled"] = pc.if_else(has_mate, True, merged["enrolled"])
    schema = _schema([batch.schema for batch in batches])
    columns = [merged[name] for name in schema.names if name in merged]
    for batch in batches:
        columns += [batch[name] for name in batch.schema.names if name not in merged]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    fields = [field for field in PROBE_FIELDS if any(field.name in schema.names for schema in schemas)]
    taken = {name for schema in schemas for name in matcher_names(schema)}
    for schema in schemas:
        matchers = matcher_names(schema)
        for field in schema:
            if field.name in PROBE_FIELDS.names:
                continue
            if is_dense(field.type) and (gallery := gallery_text(schema, field.name)) is not None:
                # The file's gallery must not come to stand for the other files' matchers.
                field = field.with_metadata({GALLERY_KEY: gallery})
            while field.name not in matchers and field.name in taken:
                field = field.with_name(f"{field.name}.{matchers[0]}")
            taken.add(field.name)
            fields.append(field.with_nullable(True))
    return pa.schema(fields)
