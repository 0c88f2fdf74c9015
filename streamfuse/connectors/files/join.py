"""Makes one input of many: files with the same matchers follow one another; others are joined by id."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import pyarrow as pa

from streamfuse.connectors.files.align import join_by_id
from streamfuse.connectors.files.beside import Beside, Overlaid
from streamfuse.connectors.files.comparisons import check_matcher_count
from streamfuse.connectors.files.files import PlacedError, reading
from streamfuse.connectors.files.part import Part
from streamfuse.connectors.files.pieces import Piece, abreast, resized


def combine(parts: Sequence[Part]) -> Part:
    _check_shapes([part for part in parts if part.shape])
    chains = [_chained(group) for group in _groups(parts)]
    file = ", ".join(part.file for part in parts)
    matchers = tuple(name for chain in chains for name in chain.matchers)
    with reading(file):
        check_matcher_count(len(matchers))
    if len(chains) == 1:
        return chains[0]
    probes = _same_probes(chains)
    if probes is not None:
        in_memory = all(chain.in_memory for chain in chains)
        return Part(
            file, matchers, probes, lambda: map(Beside, abreast([c.pieces() for c in chains])), in_memory
        )
    with reading(file):
        pieces = list(join_by_id(file, chains))
    return Part(file, matchers, sum(map(len, pieces)), lambda: pieces, in_memory=True)


def _check_shapes(parts: Sequence[Part]) -> None:
    for one, other in pairwise(parts):
        if one.shape != other.shape:
            raise PlacedError(
                f"{one.file} and {other.file} have no ids to align them by, and their shapes differ: "
                f"{one.shape} and {other.shape}."
            )


def _groups(parts: Sequence[Part]) -> list[list[Part]]:
    """Files that share a matcher. A later file may lack some of an earlier one's, or add some."""
    groups: list[list[Part]] = []
    for part in parts:
        sharing = [[other for other in group if set(other.matchers) & set(part.matchers)] for group in groups]
        if not any(sharing):
            groups.append([part])
        elif sum(map(bool, sharing)) == 1 and (own := max(sharing, key=len)) in groups:
            groups[groups.index(own)].append(part)
        else:
            raise PlacedError(
                f"{part.file}: Its matchers ({', '.join(part.matchers)}) are grouped another way in earlier "
                "files, so it is unclear which files follow one another. Split them all in the same way."
            )
    return groups


def _chained(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    _check_distinct([part for part in parts if part.in_memory or part.shape])
    matchers = tuple(dict.fromkeys(name for part in parts for name in part.matchers))
    counts = [part.probes for part in parts if part.probes is not None]

    def pieces() -> Iterator[Piece]:
        for part in parts:
            lacking = [name for name in matchers if name not in part.matchers]
            for piece in part.pieces():
                # A column of nulls says that the matcher failed; no column would say that it was late.
                nulls = {name: pa.nulls(len(piece)) for name in lacking}
                yield Overlaid(piece, pa.record_batch(nulls)) if nulls else piece

    return Part(
        ", ".join(part.file for part in parts),
        matchers,
        sum(counts) if len(counts) == len(parts) else None,
        pieces,
        all(part.in_memory for part in parts),
        lambda: (piece for part in parts for piece in (part.id_pieces or part.pieces)()),
    )


def _check_distinct(parts: Sequence[Part]) -> None:
    """A stream may see a probe again. In tables, that is two matchers with one name, or a probe split up."""
    owners: dict[str, Part] = {}
    for part in parts:
        for probe in _ids(part.pieces()).to_pylist():
            if (other := owners.setdefault(probe, part)) is not part:
                matcher = next(name for name in part.matchers if name in other.matchers)
                raise PlacedError(
                    f"{other.file} and {part.file} both hold probe {probe!r} for the matcher {matcher!r}. If "
                    "they are different matchers, give them different names. If not, keep each probe "
                    "in one file."
                )


def _ids(pieces: Iterable[Piece]) -> pa.Array:
    return pa.chunked_array([piece.ids() for piece in pieces], pa.string()).combine_chunks()


def _same_probes(chains: Sequence[Part]) -> int | None:
    """How many, if all have the same probes in the same order. Only ids are read, and few at a time."""
    count = 0
    for pieces in abreast([resized((chain.id_pieces or chain.pieces)()) for chain in chains]):
        first, *others = (piece.ids() for piece in pieces)
        if not all(map(first.equals, others)):
            return None
        count += len(first)
    totals = (sum(map(len, chain.pieces())) if chain.probes is None else chain.probes for chain in chains)
    return count if all(total == count for total in totals) else None
