"""A simulated stream in which things go wrong, and what is left of a run on disk."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse.analysis.faults import Fault, shift_labels
from streamfuse.analysis.simulate import Simulation


def eventful(seed=0, **simulation):
    """1,500 probes. The iris matcher is misaligned from 200 to 400, and the labels from 800 to 1,100."""
    stream = Simulation(gallery=80, seed=seed, **simulation)
    return pa.concat_batches(
        [
            stream.batch(0, 200),
            Fault("shuffled", "iris")(stream.batch(200, 200)),
            stream.batch(400, 400),
            shift_labels(stream.batch(800, 300)),
            stream.batch(1100, 400),
        ]
    )


def write_arrow(path, batch, size=100):
    with pa.ipc.new_file(path, batch.schema) as writer:
        writer.write_table(pa.Table.from_batches([batch]), max_chunksize=size)
    return path


def read_output(directory):
    return {
        "results": pq.read_table(directory / "results").to_pylist(),
        "alerts": [json.loads(line) for line in (directory / "alerts.jsonl").read_text().splitlines()],
        "corrections": [
            json.loads(line) for line in (directory / "corrections.jsonl").read_text().splitlines()
        ],
        "summary": json.loads((directory / "summary.json").read_text()),
    }


def to_rounding(figures):
    """Compares equal to nested figures whose floats differ by rounding only."""
    if isinstance(figures, dict):
        return {key: to_rounding(value) for key, value in figures.items()}
    if isinstance(figures, list):
        return list(map(to_rounding, figures))
    return pytest.approx(figures, rel=1e-9, abs=1e-12) if isinstance(figures, float) else figures
