"""Writes score files, and reads sources back as plain Python."""

import json
import math
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, make_batch
from streamfuse.batch.gallery import gallery_text
from streamfuse.connectors.files.source import open_source
from streamfuse.plugin.registry import Registry

registry = cache(Registry)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def source(*paths, **options):
    return open_source(paths, registry(), **options)


def plain(batches, matchers):
    """One dictionary per probe. A matcher's cell, dense or not, is {id: score}, with None for NaN."""
    rows = []
    for batch in batches:
        for row in batch.to_pylist():
            for name in matchers:
                row[name] = _cell(row[name], gallery_text(batch.schema, name))
            rows.append(row)
    return rows


def read(*paths, **options):
    opened = source(*paths, **options)
    return plain(opened.batches(), opened.matchers)


def refusal(*paths, **options):
    with pytest.raises(InputError) as caught:
        read(*paths, **options)
    return str(caught.value)


def _cell(cell, gallery):
    if cell is None:
        return None
    if cell and not isinstance(cell[0], dict):
        pairs = zip(json.loads(gallery) if gallery else map(str, range(len(cell))), cell, strict=True)
    else:
        pairs = ((entry["id"], entry["score"]) for entry in cell)
    return {name: None if score is None or math.isnan(score) else score for name, score in pairs}


def mixed_batch(probes=23):
    """A dense matcher and a shortlist one, each with failures, and columns to pass through."""
    rng = np.random.default_rng(0)
    gallery = ["007", "7", "NA", "ann"]
    scores = pa.array(rng.random(probes * 4, np.float32))
    face = pa.FixedSizeListArray.from_arrays(scores, 4, mask=pa.array(np.arange(probes) % 5 == 2))
    voice = [
        None if n % 7 == 3 else dict(zip(gallery[: n % 4], rng.random(4), strict=False))
        for n in range(probes)
    ]
    ids = [f"p{n}" for n in range(probes)]
    batch = make_batch(
        ids, {"face": face, "voice": voice}, gallery=gallery, truth=rng.choice(gallery, probes)
    )
    return batch.append_column("camera", pa.array([f"c{n % 3}" for n in range(probes)]).dictionary_encode())


def save(path, batch, form="file", rows=None, compression=None):
    """As an Arrow "file" or "stream", or as "parquet", in blocks of this many rows."""
    table = pa.table(batch)
    if form == "parquet":
        pq.write_table(table, path, row_group_size=rows)
        return path
    new = pa.ipc.new_file if form == "file" else pa.ipc.new_stream
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, rows)
    return path
