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
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.pipeline import Pipeline
from streamfuse.scoring.plan import make_plan
from streamfuse.scoring.settings import make_settings

MATCHERS = ("face", "finger", "iris", "voice")


class Run(NamedTuple):
    results: pa.Table
    alerts: list
    summary: dict


def opened(workers, address=None, matchers=MATCHERS, plugins=(), **settings):
    registry = Registry(plugins)
    plan = make_plan(make_settings(settings), matchers, registry)
    return closing(open_engine(plan, registry, workers, address))


def run(engine, works):
    pipeline = Pipeline(engine)
    steps = list(pipeline.process(works))
    results = pa.Table.from_batches([step.results for step in steps])
    return Run(results, [alert for step in steps for alert in step.alerts], pipeline.summary())


def run_here(engine, works):
    return run(LocalEngine(engine.plan), works)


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
