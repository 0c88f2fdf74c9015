"""The public identification sets as streams, and ways to change their traffic and labels."""

from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamfuse.batch import views
from streamfuse.batch.build import dense_column
from streamfuse.batch.gallery import gallery_text, parse_gallery
from tests.support.bssr1 import MATCHERS, read_bssr1

SETS = ("leaves", "characters", "abt-buy", "walmart-amazon")
LABELS = ("truth", "enrolled")


def read_set(data, name):
    return pq.read_table(data / "sets" / f"{name}.parquet").combine_chunks().to_batches()[0]


def read_sets(data):
    """Each name's streams, whose errors are added up."""
    bssr1 = read_bssr1(data / "bssr1")
    pairs = [bssr1.batch(pair) for pair in combinations(MATCHERS, 2)]
    return {"BSSR1 pairs": pairs, **{name: [read_set(data, name)] for name in SETS}}


def matchers_of(batch):
    return [field.name for field in batch.schema if pa.types.is_nested(field.type)]


def with_column(batch, name, column):
    place = batch.schema.get_field_index(name)
    return batch.set_column(place, batch.field(place), column)


def only_labelled(batch, kept):
    """Without the labels of the other probes."""
    for name in set(LABELS) & set(batch.schema.names):
        batch = with_column(
            batch, name, pc.if_else(np.broadcast_to(kept, len(batch)).copy(), batch[name], None)
        )
    return batch


def share_labelled(batch, share, seed=0):
    return only_labelled(batch, np.random.default_rng(seed).random(len(batch)) < share)


def is_right(results, batch):
    winners = pc.list_element(pc.list_slice(results["candidates"], 0, 1, return_fixed_size_list=True), 0)
    return np.asarray(pc.equal(winners, batch["truth"].cast(pa.string())).fill_null(False))


def is_wrong(results, batch):
    """Only a probe that has a mate can be."""
    return np.asarray(batch["truth"].is_valid()) & ~is_right(results, batch)


def lopsided(batch, seed=0):
    """The stream with twice as many repeats of five people's probes mixed in, and which are the originals."""
    rng, size = np.random.default_rng(seed), len(batch)
    few = rng.choice(pc.unique(batch["truth"]).drop_null().to_pylist(), 5, replace=False)
    theirs = np.flatnonzero(pc.is_in(batch["truth"], pa.array(few.tolist())))
    rows = np.concatenate([np.arange(size), rng.choice(theirs, 2 * size)])
    order = rng.permutation(len(rows))
    mixed = with_column(batch.take(rows[order]), "probe_id", pa.array(order).cast(pa.string()))
    return mixed, order < size


def calibration_error(probabilities, right, bins=10):
    """The expected calibration error, over bins of equal width."""
    place = np.minimum((probabilities * bins).astype(int), bins - 1)
    return np.abs(np.bincount(place, probabilities - right, bins)).sum() / len(right)


def without_matchers(batch, names):
    """They fail on every probe."""
    for name in names:
        batch = with_column(batch, name, pa.nulls(len(batch), batch[name].type))
    return batch


def as_strangers(batch):
    """The probes that are not enrolled, if many; or else the others, with their mates' scores taken out."""
    if batch["truth"].null_count > len(batch) / 2:
        return batch.filter(batch["truth"].is_null())
    batch = batch.filter(batch["truth"].is_valid())
    for name in matchers_of(batch):
        scores = views.dense_rows(batch[name]).copy()
        gallery = parse_gallery(gallery_text(batch.schema, name), scores.shape[1], name)
        scores[np.arange(len(batch)), pc.index_in(batch["truth"], gallery)] = np.nan
        batch = with_column(batch, name, dense_column(scores).cast(batch[name].type))
    return only_labelled(batch, False)


def match_rate(results):
    """Among the probes that got a decision."""
    return pc.mean(results["match"]).as_py()
