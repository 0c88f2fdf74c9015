"""Chooses a file's reader, and opens the file with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from streamfuse.batch.schema import matcher_names
from streamfuse.connectors.files.files import begins_with
from streamfuse.connectors.files.part import Part, streamed
from streamfuse.connectors.files.readers.trec import are_judgements
from streamfuse.connectors.files.text.layout import find_table, first_lines, headless
from streamfuse.connectors.files.text.sheet import shown
from streamfuse.errors import InputError
from streamfuse.plugin import Reader
from streamfuse.plugin.method import blamed, fault
from streamfuse.plugin.registry import Registry


def recognize(path: Path, registry: Registry) -> str:
    """The name of the file's reader."""
    readers = [
        entry.method for entry in registry.entries(Reader).values() if issubclass(entry.method, Reader)
    ]
    claims = []
    for reader in readers:
        if not _is_built_in(reader):
            with _guarded(reader.model_construct()):
                claims += [reader.name] if reader.recognizes(path) else []
    if len(claims) > 1:
        raise InputError(f"The readers {' and '.join(claims)} all recognize it. Choose one with --format.")
    if claims:
        return claims[0]
    if begins_with(path, b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError("It is a workbook or an archive. Save the scores as CSV, or unpack them.")
    for reader in filter(_is_built_in, readers):
        if reader.recognizes(path):
            return reader.name
    raise InputError(_why_unknown(path, [reader.name for reader in readers]))


def open_part(path: Path, reader: Reader) -> Part:
    if _is_built_in(type(reader)):
        part = reader.read(path)
        assert isinstance(part, Part)
        return part

    def batches() -> Iterator[pa.RecordBatch]:
        matchers = None
        with _guarded(reader):
            for batch in reader.read(path):
                if not isinstance(batch, pa.RecordBatch):
                    raise fault(reader, f"gave a {type(batch).__name__} where a RecordBatch was expected.")
                own = set(matcher_names(batch.schema))
                matchers = matchers or own
                if not own <= matchers:
                    raise fault(
                        reader, f"gave matchers that its first batch lacks: {sorted(own - matchers)}."
                    )
                yield batch

    first = next(batches(), None)
    if first is None:
        raise InputError("It holds no probes.")
    return streamed(path, first.schema, batches)


def _is_built_in(reader: type[Reader]) -> bool:
    return reader.__module__.startswith(f"{__package__}.")


@contextmanager
def _guarded(reader: Reader) -> Iterator[None]:
    """An InputError is the file's fault; anything else is the plugin's."""
    refusal = None
    with blamed(reader):
        try:
            yield
        except InputError as error:
            refusal = error
    if refusal:
        raise refusal


def _why_unknown(path: Path, names: list[str]) -> str:
    if path.is_dir():
        return "It is a folder. Name the files in it."
    lines = [line for line in first_lines(path) if line.strip()]
    if not lines:
        return "The file is empty."
    if lines[0].lstrip().startswith("["):
        return "It is one JSON array. Write JSON Lines: one object on each line, and no brackets around them."
    if find_table(path, headless(are_judgements)):
        return "It looks like TREC judgements, which go after --truth. If it holds scores, add --format."
    return (
        f"Its form is unclear. It begins {shown(lines[0])}. A comparison table needs a header with probe_id, "
        "candidate_id and the scores; a matrix needs ids across its first row and down its first column. "
        f"If it is one of {', '.join(sorted(names))}, say which with --format."
    )
