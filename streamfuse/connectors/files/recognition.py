"""Chooses a file's reader, or says what the file is if none can read it."""

from pathlib import Path

from streamfuse.connectors.files.paths import reading_with, refuse_foreign
from streamfuse.connectors.files.readers.trec import are_judgements
from streamfuse.connectors.files.tables.cells import shown
from streamfuse.connectors.files.tables.headings import MATE, PROBE
from streamfuse.connectors.files.tables.layout import find_table, first_lines, headed, headless
from streamfuse.connectors.files.tables.score_columns import THE_SCORE
from streamfuse.errors import InputError, SettingsError
from streamfuse.plugin import Reader
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.spec import parse_spec


def choose_reader(path: Path, registry: Registry, spec: str | None, probes: str | None) -> Reader:
    """`spec` and `probes` are --format and --probes."""
    name, options = parse_spec(spec or _recognized(path, registry))
    entry = registry.entries(Reader).get(name)
    is_matrix = entry is not None and "probes" in entry.method.model_fields
    if probes and is_matrix and options.setdefault("probes", str(probes)) != probes:
        raise SettingsError(f"--probes {probes} contradicts --format {spec}.")
    return registry.make(Reader, {**options, "name": name})


def _recognized(path: Path, registry: Registry) -> str:
    readers = [
        entry.method for entry in registry.entries(Reader).values() if issubclass(entry.method, Reader)
    ]

    def claims(reader: type[Reader]) -> bool:
        with reading_with(reader.model_construct(), path):
            return reader.recognizes(path)

    names = [reader.name for reader in readers if not reader.fallback and claims(reader)]
    if len(names) > 1:
        raise InputError(f"The readers {' and '.join(names)} all recognize it. Choose one with --format.")
    if names:
        return names[0]
    refuse_foreign(path)
    for reader in readers:
        if reader.fallback and claims(reader):
            return reader.name
    raise InputError(_why_unknown(path, [reader.name for reader in readers]))


def _why_unknown(path: Path, names: list[str]) -> str:
    if path.is_dir():
        return "It is a folder. Name the files in it."
    lines = [line for line in first_lines(path) if line.strip()]
    if not lines:
        return "The file is empty."
    if find_table(path, headless(are_judgements)):
        return "It looks like TREC judgements, which go after --truth. If it holds scores, add --format."
    if find_table(path, headed(PROBE, MATE)):
        return "It looks like a table of mates, which goes after --truth."
    if find_table(path, headed(PROBE, THE_SCORE)):
        return f"It has no column of candidates. It begins {shown(lines[0])}. Call that column candidate_id."
    return (
        f"Its form is unclear. It begins {shown(lines[0])}. A comparison table needs a header with probe_id, "
        "candidate_id and the scores; a matrix needs ids across its first row and down its first column; "
        "bare scores need genuine or impostor in the file's name. "
        f"If it is one of {', '.join(sorted(names))}, say which with --format."
    )
