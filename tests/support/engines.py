"""Runs a stream on any engine, and checks that two runs agree."""

from contextlib import closing
from dataclasses import asdict
from typing import NamedTuple

import pyarrow as pa
import pytest

from streamfuse.analysis.faults import Fault, shift_labels
from streamfuse.analysis.simulate import Simulation
from streamfuse.cli.engines import open_engine
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.partition import Partition

MATCHERS = ("face", "finger", "iris", "voice")


class Run(NamedTuple):
    results: pa.Table
    alerts: list
    summary: dict


def configured(matchers=MATCHERS, plugins=(), **settings):
    return Configuration.of(settings, registry=Registry(plugins)).for_matchers(matchers)


def opened(workers, address=None, **options):
    """A Ray engine, with the `configuration` that `run` gives it."""
    configuration = configured(**options)
    engine = open_engine(configuration.registry, workers, address)
    engine.configuration = configuration
    return closing(engine)


def watched(partition):
    """The alerts that it commits from now on."""
    alerts = []
    partition.listeners.append(lambda checkpoint: alerts.extend(checkpoint.alerts))
    return alerts


def run(engine, works, configuration=None):
    partition = Partition.in_memory(configuration or engine.configuration, engine)
    alerts = watched(partition)
    return Run(pa.Table.from_batches(list(partition.process(works))), alerts, partition.summary())


def run_here(engine, works):
    return run(LocalEngine(), works, engine.configuration)


def labels_of(batch):
    return dict(zip(batch["probe_id"].to_pylist(), batch["truth"].to_pylist(), strict=True))


def assert_same(found, expected):
    assert found.results.equals(expected.results)
    assert _leaves(list(map(asdict, found.alerts))) == pytest.approx(
        _leaves(list(map(asdict, expected.alerts)))
    )
    assert _leaves(found.summary) == pytest.approx(_leaves(expected.summary))


def troubled_stream(seed=0, fault="shuffled", shortlist=None):
    """One batch, in which a matcher breaks and recovers, and then the labels do."""
    simulation = Simulation(gallery=60, shortlist=shortlist, seed=seed)
    return pa.concat_batches(
        [
            simulation.batch(0, 700),
            Fault(fault, "iris", seed=seed)(simulation.batch(700, 300)),
            simulation.batch(1000, 500),
            shift_labels(simulation.batch(1500, 300)),
            simulation.batch(1800, 400),
        ]
    )


def cut(batch, size):
    return [batch.slice(start, size) for start in range(0, len(batch), size)]


def _leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, item in items for place, leaf in _leaves(item, f"{path}/{key}").items()}
