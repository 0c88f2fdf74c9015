"""Joins files whose probes differ, or come in different orders. This needs them all in memory."""

import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Ints
from streamfuse.batch.ids import plain_spelling
from streamfuse.batch.merge import merge_batches
from streamfuse.connectors.files import paths
from streamfuse.connectors.files.chunks import MemoryChunk, resized
from streamfuse.connectors.files.paths import PlacedError
from streamfuse.connectors.files.score_file import ScoreFile
from streamfuse.connectors.files.tables.comparisons import encode
from streamfuse.errors import InputError


def join_by_id(file: str, chains: Sequence[ScoreFile], spelling: str | None) -> Iterator[MemoryChunk]:
    """Probes come in order of first appearance. One that a matcher lacks is a null cell."""
    loaded = _load(chains)
    ids = [[batch["probe_id"].cast(pa.string()) for batch in batches] for batches in loaded]
    if spelling == "same":
        ids = [list(map(plain_spelling, arrays)) for arrays in ids]
    codes, probes = encode(pa.concat_arrays([own for arrays in ids for own in arrays]))
    if (codes < 0).any():
        raise InputError("A probe has no probe_id.")
    ends = np.cumsum([sum(map(len, arrays)) for arrays in ids])
    sightings = np.bincount(codes)
    if spelling is None:
        _check_spelling(probes, np.split(codes, ends[:-1]))
    owners, rows = [], []
    for chain, arrays, own in zip(chains, ids, np.split(codes, ends[:-1]), strict=True):
        _check(chain, own, probes, sightings)
        owner, row = np.zeros(len(probes), np.int64), np.full(len(probes), -1)
        owner[own] = np.repeat(np.arange(len(arrays)), list(map(len, arrays)))
        row[own] = np.concatenate([np.arange(len(own)) for own in arrays])
        # A probe that the chain lacks goes with the batch before it, which keeps the runs long.
        owners.append(owner[np.maximum.accumulate(np.where(row < 0, 0, np.arange(len(row))))])
        rows.append(row)

    # Each batch may have a gallery of its own, so a run ends where any chain moves on to another.
    turns = np.flatnonzero(np.diff(owners).any(axis=0)) + 1
    for start, stop in pairwise([0, *turns.tolist(), len(probes)]):
        taken = [
            batches[owner[start]].take(pa.array(row[start:stop], mask=row[start:stop] < 0))
            for batches, owner, row in zip(loaded, owners, rows, strict=True)
        ]
        yield MemoryChunk(file, merge_batches(taken), start)


def _check_spelling(probes: pa.Array, chains: Sequence[Ints]) -> None:
    """Two spellings would leave each with half of a probe's scores. A file may have both on purpose."""
    looks, _ = encode(plain_spelling(probes))
    doubtful = np.bincount(looks) > 1
    for codes in chains:
        doubtful &= np.bincount(looks[np.unique(codes)], minlength=len(doubtful)) < 2
    if doubtful.any():
        one, other = probes.take(np.flatnonzero(looks == doubtful.argmax())[:2]).to_pylist()
        raise InputError(
            f"The probe ids {one!r} and {other!r} differ only in spelling. Add --ids same if they are one "
            "probe, or --ids different."
        )


def _check(chain: ScoreFile, codes: Ints, probes: pa.Array, sightings: Ints) -> None:
    if not len(codes):
        raise PlacedError(f"{chain.name}: It holds no probes.")
    counts = np.bincount(codes)
    if counts.max() > 1:
        raise PlacedError(
            f"{chain.name}: Probe '{probes[counts.argmax()]}' comes {counts.max():,} times, so the other "
            "files' scores cannot be matched to it. Give each probe an id of its own."
        )
    if sightings[codes].max() == 1:
        others = np.setdiff1d(np.arange(len(probes)), codes)
        raise PlacedError(
            f"{chain.name}: It has no probe in common with the other files, so nothing can be fused. It "
            f"begins with '{probes[codes[0]]}' and they with '{probes[others[0] if len(others) else 0]}'. "
            "Check the spelling of the ids, and --probes. Files that follow one another need the "
            "same matcher names."
        )


def _load(chains: Sequence[ScoreFile]) -> list[list[pa.RecordBatch]]:
    size = 0
    for chunk in (chunk for chain in chains if not chain.in_memory for chunk in chain.chunks(False)):
        size += chunk.nbytes
        if size > paths.MAX_LOADED_BYTES:
            raise InputError(
                "Their probes differ or come in different orders, so they must be joined in memory, up "
                f"to {paths.MAX_LOADED_BYTES:,} bytes. Write the same probes in the same order to each."
            )
    return [[chunk.load() for chunk in resized(chain.chunks(False), sys.maxsize)] for chain in chains]
