"""Four producers, one for each matcher of NIST's BSSR1."""

import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.bssr1 import MATCHERS
from tests.support.cli import cli
from tests.support.serving import serving_here


def produce(server, bssr1, probes, protocols):
    """Each has its own protocol, batch size and start, and sends the first `probes[name]` probes."""

    def send(name, protocol, size, delay):
        time.sleep(delay)
        own = bssr1.batch([name]).slice(0, probes[name])
        with server.client(protocol) as client:
            answers = client.score_all(own.slice(first, size) for first in range(0, len(own), size))
            return pa.Table.from_batches(list(answers))

    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(send, MATCHERS, protocols, [7, 100, 31, 64], [0, 0.1, 0.3, 0.2]))


def test_producers_out_of_step_give_the_winners_of_the_file_run(tmp_path, data, bssr1):
    files = [data / "bssr1" / f"{name}.csv" for name in MATCHERS]
    ran = cli(
        "run", *files, "--probes", "columns", "--missing", "-1", "--fusion", "sum", "--out", tmp_path / "run"
    )
    assert ran.status == 0, ran.err
    expected = pq.read_table(tmp_path / "run" / "results", columns=["probe_id", "candidates"]).to_pylist()
    # With a fuser that does not learn, the order in which probes become whole cannot matter.
    with serving_here(tmp_path / "live", MATCHERS, settings={"fusion": "sum"}) as server:
        for answers in produce(server, bssr1, dict.fromkeys(MATCHERS, 517), ["flight", "http"] * 2):
            assert answers.select(["probe_id", "candidates"]).to_pylist() == expected
        assert server.service.alerts() == []


def test_when_a_producer_stops_answers_go_on_and_it_is_named_as_silent(tmp_path, bssr1):
    with serving_here(tmp_path, MATCHERS, deadline=5.0) as server:
        with server.client() as client:
            client.score(bssr1.batch().slice(0, 1))  # kernels load before any deadline runs
        answers = produce(
            server, bssr1, {**dict.fromkeys(MATCHERS, 400), "finger-left": 300}, ["flight"] * 4
        )[0]
        (alert,) = server.service.alerts()
    assert answers["partial"].to_pylist() == [False] * 300 + [True] * 100
    assert (alert["rule"], alert["matcher"], alert["figures"]["cause"]) == (
        "matcher_failure",
        "finger-left",
        "silent",
    )
    assert 300 <= alert["sequence"] < 400
