"""A small stream, fed straight into a store."""

import numpy as np

from streamfuse import make_batch
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Location, Store
from tests.support.stores import Files


def open_store(directory, names=("face",), settings=None, **options):
    configuration = Configuration.of({"rules": {"system_error": {"window": 10}}}, settings or {})
    return Store(directory, configuration, names, **options)


def probes(first, size, mislabelled=False):
    scores = np.random.default_rng(first).normal(size=(size, 40))
    scores[:, 7] = 50
    ids = [f"p{number}" for number in range(first, first + size)]
    return make_batch(ids, {"face": scores}, truth=["8" if mislabelled else "7"] * size)


def feed(store, *batches):
    return [row for results in Partition(store).process(batches) for row in results.to_pylist()]


def crash(store):
    store._database.close()


def stored(location):
    return Files(Location.of(location)).table().to_pylist()


def query(store, text):
    return store._database.query(text)
