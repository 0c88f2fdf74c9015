"""Writes fused results as a TREC run."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from streamfuse.errors import InputError

_WORD = re.compile(r"\S+")

# Within single precision, with room to step down.
LARGEST = 1e38
LEAST_STEP = 1e-9


def write_trec(results: Iterable[pa.RecordBatch], path: Path, tag: str = "streamfuse") -> None:
    """Write `query Q0 document rank score tag`, with ranks from 1. If this fails, `path` stays as it was."""
    with TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        with pa.output_stream(draft, buffer_size=2**16) as file:
            for lines in _queries(results, _word(tag, "tag")):
                file.write(lines.encode())
        draft.replace(path)


def _queries(results: Iterable[pa.RecordBatch], tag: str) -> Iterator[str]:
    written = set()
    for batch in results:
        columns = (batch[name].to_pylist() for name in ("probe_id", "candidates", "scores"))
        for probe, candidates, scores in zip(*columns, strict=True):
            if _word(probe, "probe id") in written:
                raise InputError(f"A TREC run holds each query once, but probe {probe!r} comes twice.")
            written.add(probe)
            yield "".join(
                f"{probe} Q0 {_word(candidate, 'candidate id')} {rank} {score!r} {tag}\n"
                for rank, (candidate, score) in enumerate(zip(candidates, _falling(scores), strict=True), 1)
            )


def _falling(scores: list[float]) -> Iterator[float]:
    """trec_eval ignores ranks and sorts by score, in single precision. So a tie is stepped down."""
    above = np.float32(np.inf)
    for given in scores:
        score = min(max(given, -LARGEST), LARGEST)
        if np.float32(score) >= above:
            score = float(np.nextafter(above - np.float32(LEAST_STEP), np.float32(-np.inf)))
        above = np.float32(score)
        yield score


def _word(text: str, what: str) -> str:
    if not _WORD.fullmatch(text):
        raise InputError(
            f"White space separates a TREC run's columns, so it cannot hold the {what} {text!r}."
        )
    return text
