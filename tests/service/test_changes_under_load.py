"""A stream on Ray changes while it is fed, and is killed between the changes."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from itertools import count, pairwise, takewhile

import pyarrow.parquet as pq

from streamfuse import Scorer
from tests.support.crashes import MATCHERS, SIMULATION, assert_same
from tests.support.programs import free_address
from tests.support.serving import serving
from tests.support.waiting import eventually

*FIRST, NEW = MATCHERS
# Each with the matchers that count from then on.
STEPS = [
    ({NEW: {"mode": "shadow"}}, FIRST),
    ({NEW: {"mode": "active"}}, MATCHERS),
    ({FIRST[1]: {"mode": "off"}}, [FIRST[0], *FIRST[2:], NEW]),
    ({FIRST[0]: {"weight": 2.5}}, [FIRST[0], *FIRST[2:], NEW]),
]
SIZE = 7


def without_absent(row):
    """Stored results have a null for each matcher that the stream had at another time."""
    return {**row, "matchers": {name: own for name, own in row["matchers"].items() if own}}


def test_no_answer_is_lost_and_each_is_that_of_an_undisturbed_run(tmp_path):
    options = "--http", free_address(), "--flight", free_address(), "--flush-seconds", "0.5"
    sent, answers, changes = [], [], []
    added, enough = threading.Event(), threading.Event()

    def batches():
        for number in takewhile(lambda _: not enough.is_set(), count()):
            probes = SIMULATION.batch(number * SIZE, SIZE)
            sent.append(probes if added.is_set() else probes.drop_columns(NEW))
            yield sent[-1]

    def produce(client):
        for results in client.score_all(batches()):
            answers.extend(map(without_absent, results.to_pylist()))

    def let_flow():
        target = SIZE * len(sent) + 100
        eventually(lambda: len(answers) > target or producing.done(), 300)
        assert not producing.done(), producing.exception()

    with ThreadPoolExecutor(1) as threads, ExitStack() as stack:
        server = stack.enter_context(serving(tmp_path, FIRST, *options, workers=1))
        producing = threads.submit(produce, stack.enter_context(server.client(retry_seconds=300)))
        stack.callback(enough.set)
        for number, (matchers, _) in enumerate(STEPS):
            let_flow()
            with server.client(("http", "flight")[number % 2]) as operator:
                changes.append(operator.configure(matchers=matchers, reason=f"step {number}"))
            added.set()
            if number % 2:  # otherwise at once, when the change may be the last thing committed
                let_flow()
            assert server.stop(signal.SIGKILL) == -signal.SIGKILL
            server = stack.enter_context(serving(tmp_path, FIRST, *options, workers=1))
        let_flow()
        enough.set()
        producing.result(300)
        assert server.stop() == 0, server.log

    scorer, expected = Scorer(), []
    due = {change["sequence"]: matchers for change, (matchers, _) in zip(changes, STEPS, strict=True)}
    for probes in sent:
        if matchers := due.pop(len(expected), None):
            scorer.configure(matchers=matchers)
        expected += scorer.score(probes).to_pylist()
    assert not due
    assert list(map(without_absent, pq.read_table(tmp_path / "results").to_pylist())) == expected
    assert len(answers) == len(expected)
    for answer, own in zip(answers, expected, strict=True):
        # A Flight stream has the figures of the matchers that there were when it opened.
        shown = {name: own["matchers"][name] for name in answer["matchers"]}
        assert answer == {**own, "matchers": shown}
    assert_same(json.loads((tmp_path / "summary.json").read_text()), scorer.summary())
    alerts = [json.loads(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()]
    assert_same(alerts, list(map(asdict, scorer.alerts)))
    starts = [*(change["sequence"] for change in changes), len(expected)]
    for (first, end), (_, counted) in zip(pairwise(starts), STEPS, strict=True):
        assert {name for own in expected[first:end] for name in own["counted"]} == set(counted)
