"""Made-up scores and context, of the kinds that trip methods up."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray, Floats
from streamfuse.batch.build import make_batch
from streamfuse.batch.validate import find_matchers
from streamfuse.plugin.context import Context, column_names
from streamfuse.plugin.method import Method

# For a context column, the values to draw from. Any other gets numbers between 0 and 1.
Choices = Mapping[str, Sequence[Any]]

SEGMENT, SEGMENTS = "segment", ("north", "south", "east")


def awkward_rows(seed: int = 0) -> dict[str, Floats]:
    """Probes x candidates scores between 0 and 1."""
    random = np.random.default_rng(seed)
    ordinary = random.beta(2, 6, (6, 45))
    ordinary[:, 7] = random.uniform(0.6, 0.99, len(ordinary))
    lengths = np.array([1, 2, 3, 4, 6, 19])[:, None]
    return {
        "ordinary scores": ordinary,
        "tied scores": np.round(ordinary * 4) / 4,
        "constant scores": np.full(ordinary.shape, 0.3),
        "a flat tail": np.where(np.arange(45) == 7, ordinary, 0.2),
        "missing scores": np.where(random.random(ordinary.shape) < 0.3, np.nan, ordinary),
        "short lists": np.where(np.arange(45) < lengths, ordinary, np.nan),
        "empty rows": np.where(lengths % 2 == 0, ordinary, np.nan),
    }


def training_scores(matchers: int) -> tuple[Floats, Floats]:
    """Genuine and impostor comparisons x matchers, between 0 and 1."""
    random = np.random.default_rng(0)
    return random.beta(6, 3, (200, matchers)), random.beta(2, 6, (2000, matchers))


def drawn_context(method: Method, choices: Choices | None, probes: int, seed: int = 0) -> Context:
    """As a method gets it, with a value for each probe."""
    random, context = np.random.default_rng(seed), Context()
    for name in method.context_columns:
        values = (choices or {}).get(name, np.linspace(0, 1, 21).tolist())
        numbers = all(isinstance(value, int | float | np.number | None) for value in values)
        context[name] = random.choice(np.array(values, np.float64 if numbers else object), probes)
    return context


def context_part(context: Context, probes: slice | list[int]) -> Context:
    return Context((name, values[probes]) for name, values in context.items())


def with_gaps(context: Context, every: int) -> Context:
    return Context(
        (name, np.where(np.arange(len(values)) % every == 0, np.nan, values))
        for name, values in context.items()
    )


def with_context(batch: pa.RecordBatch, method: Method, choices: Choices | None) -> pa.RecordBatch:
    """The columns that the method asks for are added, unless the batch has any of that name."""
    matchers = find_matchers(batch.schema)
    for name in method.context_columns:
        columns = list(column_names([name], matchers))
        for seed, column in enumerate(() if set(columns) & set(batch.schema.names) else columns):
            values: AnyArray = with_gaps(drawn_context(method, choices, len(batch), seed), 37)[name]
            batch = batch.append_column(column, pa.array(values, from_pandas=True))
    return batch


def plain_stream(matchers: Sequence[str]) -> pa.RecordBatch:
    """Scores between 0 and 1, long enough for several learning steps. Matchers fail now and then."""
    random = np.random.default_rng(0)
    probes, gallery = 400, 45
    mates = random.integers(gallery, size=probes)
    scores = random.beta(2, 6, (len(matchers), probes, gallery))
    scores[:, np.arange(probes), mates] = random.beta(6, 3, (len(matchers), probes))
    scores[random.random(scores.shape[:2]) < 0.05] = np.nan
    scores[-1, :40] = np.nan  # so that a step comes before its first score
    return _labelled(dict(zip(matchers, scores, strict=True)), mates)


def troubled_stream() -> pa.RecordBatch:
    """Healthy; one matcher misaligned and one silent; healthy; labels shifted and scores drifted; healthy."""
    random = np.random.default_rng(0)
    probes, gallery = 2000, 100
    phase = np.searchsorted([600, 900, 1200, 1600], np.arange(probes), "right")
    mates = random.integers(gallery, size=probes)
    scores = random.normal(size=(4, probes, gallery))
    scores[:, np.arange(probes), mates] += 7
    scores[1, phase == 1] = np.roll(scores[1, phase == 1], 1, axis=1)
    scores[2, phase == 3] += 4
    scores[2, random.random(probes) < 0.02] = np.nan
    shortlists: list[Any] = [
        (None if probe % 2 else {}) if phase[probe] == 1 else {n: row[n] for n in np.argsort(row)[-20:]}
        for probe, row in enumerate(scores[3])
    ]
    matchers = {"a": scores[0], "b": scores[1], "c": scores[2], "d": shortlists}
    return _labelled(matchers, (mates + (phase == 3)) % gallery)


def _labelled(matchers: Mapping[str, Any], mates: AnyArray) -> pa.RecordBatch:
    """The last segment first appears halfway, and a few probes are in none."""
    size = len(mates)
    places = np.random.default_rng(1).integers(np.where(np.arange(size) < size // 2, 2, 3))
    segments = [None if probe % 23 == 5 else SEGMENTS[place] for probe, place in enumerate(places)]
    truth = [None if probe % 9 == 0 else int(mate) for probe, mate in enumerate(mates)]
    return make_batch(range(size), matchers, truth=truth, context={SEGMENT: segments})
