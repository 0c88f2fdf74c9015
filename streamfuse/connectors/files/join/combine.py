"""Makes one input of many: files with the same matchers follow one another; others are joined by id."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import pyarrow as pa

from streamfuse.batch.schema import is_dense
from streamfuse.connectors.files.chunks import FileChunk, resized, zip_chunks
from streamfuse.connectors.files.join.by_id import join_by_id
from streamfuse.connectors.files.join.chunks import EditedChunk, JoinedChunk
from streamfuse.connectors.files.join.naming import with_own_notes
from streamfuse.connectors.files.paths import PlacedError, reading
from streamfuse.connectors.files.score_file import ScoreFile
from streamfuse.connectors.files.tables.comparisons import check_matcher_count


def combine(files: Sequence[ScoreFile], ids: str | None = None) -> ScoreFile:
    """`ids` says whether probe ids that differ only in spelling are the "same" or "different"."""
    chains = [_chained(group) for group in _groups(files)]
    name = ", ".join(file.name for file in files)
    matchers = tuple(matcher for chain in chains for matcher in chain.matchers)
    with reading(name):
        check_matcher_count(len(matchers))
    if len(chains) == 1:
        return chains[0]
    chains[1:] = map(with_own_notes, chains[1:])
    _check_shapes([chain for chain in chains if chain.positional])
    probes = _same_probes(chains)
    if probes is None:
        with reading(name):
            joined = list(join_by_id(name, chains, ids))
        return ScoreFile(name, matchers, sum(map(len, joined)), lambda _: joined, in_memory=True)

    def chunks(_: bool) -> Iterator[FileChunk]:
        return map(JoinedChunk, zip_chunks([chain.chunks(False) for chain in chains]))

    return ScoreFile(name, matchers, probes, chunks, all(chain.in_memory for chain in chains))


def _check_shapes(files: Sequence[ScoreFile]) -> None:
    """Positions mean the same in two files only if they have the same ones."""
    for one, other in pairwise(files):
        shapes = [_shape(one), _shape(other)]
        if shapes[0] != shapes[1] or not one.ids().sort().equals(other.ids().sort()):
            cause = "their rows are labelled or numbered differently"
            if shapes[0] != shapes[1]:
                cause = f"their shapes differ: {shapes[0]} and {shapes[1]}"
            raise PlacedError(f"{one.name} and {other.name} have no ids to align them by, and {cause}.")


def _shape(file: ScoreFile) -> tuple[int | None, int]:
    kind = next(iter(file.chunks(False))).schema.field(file.matchers[0]).type
    return file.probes, kind.list_size if is_dense(kind) else 1


def _groups(files: Sequence[ScoreFile]) -> list[list[ScoreFile]]:
    """Files that share a matcher. A later file may lack some of an earlier one's, or add some."""
    groups: list[list[ScoreFile]] = []
    for file in files:
        sharing = [[other for other in group if set(other.matchers) & set(file.matchers)] for group in groups]
        if not any(sharing):
            groups.append([file])
        elif sum(map(bool, sharing)) == 1 and (own := max(sharing, key=len)) in groups:
            groups[groups.index(own)].append(file)
        else:
            raise PlacedError(
                f"{file.name}: Its matchers ({', '.join(file.matchers)}) are grouped another way in earlier "
                "files, so it is unclear which files follow one another. Split them all in the same way."
            )
    return groups


def _chained(files: Sequence[ScoreFile]) -> ScoreFile:
    if len(files) == 1:
        return files[0]
    _check_distinct([file for file in files if file.in_memory or file.positional])
    matchers = tuple(dict.fromkeys(name for file in files for name in file.matchers))
    counts = [file.probes for file in files if file.probes is not None]

    def chunks(ids_only: bool) -> Iterator[FileChunk]:
        for file in files:
            lacking = [name for name in matchers if name not in file.matchers]
            for chunk in file.chunks(ids_only):
                # A column of nulls says that the matcher failed; no column would say that it was late.
                nulls = {name: pa.nulls(len(chunk)) for name in lacking}
                yield EditedChunk(chunk, pa.record_batch(nulls)) if nulls else chunk

    return ScoreFile(
        ", ".join(file.name for file in files),
        matchers,
        sum(counts) if len(counts) == len(files) else None,
        chunks,
        all(file.in_memory for file in files),
        all(file.positional for file in files),
    )


def _check_distinct(files: Sequence[ScoreFile]) -> None:
    """A stream may see a probe again. In tables, that is two matchers with one name, or a probe split up."""
    owners: dict[str, ScoreFile] = {}
    for file in files:
        for probe in file.ids().to_pylist():
            if (other := owners.setdefault(probe, file)) is not file:
                matcher = next(name for name in file.matchers if name in other.matchers)
                raise PlacedError(
                    f"{other.name} and {file.name} both hold probe {probe!r} for the matcher {matcher!r}. If "
                    "they are different matchers, give them different names: a column called `score` takes "
                    "its file's name, and any other keeps its own. If not, keep each probe in one file."
                )


def _same_probes(chains: Sequence[ScoreFile]) -> int | None:
    """How many, if all have the same probes in the same order. Only ids are read, and few at a time."""
    count = 0
    for chunks in zip_chunks([resized(chain.chunks(True)) for chain in chains]):
        first, *others = (chunk.ids() for chunk in chunks)
        if not all(map(first.equals, others)):
            return None
        count += len(first)
    totals = (sum(map(len, chain.chunks(True))) if chain.probes is None else chain.probes for chain in chains)
    return count if all(total == count for total in totals) else None
