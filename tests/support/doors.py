"""The ways into streamfuse. Each takes a batch and settings, and gives each probe's candidates."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq

from streamfuse import Scorer, StreamfuseError
from streamfuse.batch.schema import matcher_names
from tests.support.cli import cli
from tests.support.serving import serving_here
from tests.support.sources import plain, save


class RefusedError(Exception):
    pass


def python(batch, settings, _):
    return Scorer(**settings).score(batch)["candidates"].to_pylist()


def one_at_a_time(batch, settings, _):
    results = Scorer(**settings).score_all(batch.slice(row, 1) for row in range(len(batch)))
    return [result["candidates"][0].as_py() for result in results]


def command(name, batch, settings, folder, *options):
    flags = [f"--{key}={settings[key]}" for key in ("missing", "ids") if key in settings]
    flags += ["--exclude-self"] * settings.get("exclude_self", False)
    flags += [f"--{own['direction']}={matcher}" for matcher, own in settings.get("matchers", {}).items()]
    outcome = cli(name, save(folder / "scores.arrow", batch), "--batch-size", 7, *flags, *options)
    if outcome.status:
        raise RefusedError(" ".join(outcome.err.split()))
    return outcome


def run(batch, settings, folder):
    command("run", batch, settings, folder, "--out", folder / "out")
    return pq.read_table(folder / "out" / "results")["candidates"].to_pylist()


def flight(batch, settings, folder):
    with (
        serving_here(folder, matcher_names(batch.schema), settings=settings) as server,
        server.client() as client,
    ):
        return client.score(batch)["candidates"].to_pylist()


def json_over_http(batch, settings, folder):
    matchers = matcher_names(batch.schema)
    with serving_here(folder, matchers, settings=settings) as server:
        body = json.dumps(plain([batch], matchers))
        answer = server.http.post("/v1/probes", content=body, headers={"content-type": "application/json"})
    if answer.status_code != 200:
        assert answer.status_code == 400, answer.text
        raise RefusedError(answer.json()["detail"])
    return [result["candidates"] for result in answer.json()["results"]]


def separate_requests(batch, settings, folder):
    """Each matcher has a producer of its own."""
    matchers = matcher_names(batch.schema)
    others = [name for name in batch.schema.names if name not in matchers]

    def send(matcher):
        with server.client("http") as client:
            return client.score(batch.select([*others, matcher]))["candidates"].to_pylist()

    with serving_here(folder, matchers, settings=settings) as server, ThreadPoolExecutor() as threads:
        first, *rest = threads.map(send, matchers)
    assert all(answer == first for answer in rest)
    return first


DOORS = [python, one_at_a_time, run, flight, json_over_http, separate_requests]
REFUSALS = (RefusedError, StreamfuseError)
