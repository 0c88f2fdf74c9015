"""A real service and a real NATS server, both killed while they work, against a run that is left alone."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq

from streamfuse.service.codecs.arrow import write_stream
from tests.support.brokers import Nats
from tests.support.crashes import MATCHERS, assert_same, troubled_batch
from tests.support.serving import serving
from tests.support.waiting import eventually

SIZE, BATCHES, DEADLINE = 10, 120, 1.5
PASSWORD = "open-sesame"
LOST, LATE = range(5, BATCHES, 17), range(11, BATCHES, 23)


def messages():
    """One producer runs a few batches behind the other. Some of its messages are lost, and some held back."""
    timely, late = [], []
    for number in range(BATCHES):
        probes = troubled_batch(number * SIZE, SIZE)
        ids, truths = probes["probe_id"].to_pylist(), probes["truth"].to_pylist()
        timely.append((number, "in.first", write_stream(probes.select(["probe_id", *MATCHERS[:2]]))))
        second = (number + 3.5, "in.second", write_stream(probes.select(["probe_id", *MATCHERS[2:]])))
        if number not in LOST:
            (late if number in LATE else timely).append(second)
        if number % 10 == 0:
            labels = [{"probe_id": key, "truth": own} for key, own in zip(ids, truths, strict=True)]
            timely.append((number + 1.2, "in.labels", json.dumps(labels).encode()))
        if number % 50 == 25:
            timely.append((number + 0.1, "in.first", b"{broken"))
    return [own[1:] for own in sorted(timely)], [own[1:] for own in late]


def service(out, broker):
    url = f"nats:url=nats://me:{PASSWORD}@{broker.address},subject="
    sources = [f"{url}in.first", f"{url}in.second", f"{url}in.labels,carries=labels"]
    sinks = [f"{url}{out.name}-results", f"{url}{out.name}-alerts,carries=alerts"]
    flags = [*(f"--source={own}" for own in sources), *(f"--sink={own}" for own in sinks)]
    return serving(out, MATCHERS, *flags, "--deadline", DEADLINE, "--flush-seconds", 0.2)


def summary(server):
    return server.http.get("/v1/summary").json()


def taken(server):
    return sum(own["messages"] for own in summary(server)["traffic"]["sources"].values())


def outcome(server, broker, total):
    eventually(lambda: taken(server) == total and summary(server)["probes"] == SIZE * BATCHES)
    with server.client() as client:
        client.label({})  # behind the labels that were waiting
        figures = {key: own for key, own in client.summary().items() if key != "traffic"}
        logs = [
            [{**own, "time": None} for own in log]
            for log in (client.alerts(), server.http.get("/v1/dead-letters").json()["dead_letters"])
        ]
    name = server.out.name
    eventually(lambda: broker.count(f"{name}-results") >= SIZE * BATCHES)
    eventually(lambda: broker.count(f"{name}-alerts") >= len(logs[0]))
    assert server.stop() == 0, server.log
    assert PASSWORD not in server.log
    results = [json.loads(body) for body in dict(broker.stored(f"{name}-results")).values()]
    alerts = [json.loads(body) for body in dict(broker.stored(f"{name}-alerts")).values()]
    assert [own["message"] for own in alerts] == [own["message"] for own in logs[0]]
    return figures, *logs, sorted(results, key=lambda own: own["sequence"])


def test_each_probe_is_stored_once_with_the_undisturbed_answer(tmp_path):
    timely, late = messages()
    parts = [timely[start : start + 70] for start in range(0, len(timely), 70)]
    login = "--user", "me", "--pass", PASSWORD
    with Nats(tmp_path / "nats", *login, user="me", password=PASSWORD) as broker:
        broker.add("in", "in.*")
        for name in ("rough-results", "rough-alerts", "calm-results", "calm-alerts"):
            broker.add(name)
        for part in parts[:2]:
            with service(tmp_path / "rough", broker) as server, ThreadPoolExecutor(1) as producer:
                before = taken(server)
                producer.submit(broker.publish_all, part)
                eventually(lambda server=server, before=before: taken(server) > before)
                server.stop(signal.SIGKILL)
        with service(tmp_path / "rough", broker) as server:
            broker.publish_all(parts[2])
            broker.kill()
            eventually(lambda: "The source nats:in.first failed" in server.log)
            broker.start()
            broker.publish_all([own for part in parts[3:] for own in part])
            time.sleep(DEADLINE)
            broker.publish_all(late)
            rough = outcome(server, broker, len(timely) + len(late))
        with service(tmp_path / "calm", broker) as server:
            calm = outcome(server, broker, len(timely) + len(late))
    assert_same(list(rough), list(calm))
    figures, alerts, dead_letters, results = rough
    stored = pq.read_table(tmp_path / "rough" / "results").to_pydict()
    assert stored["probe_id"] == [own["probe_id"] for own in results]
    assert len(set(stored["probe_id"])) == SIZE * BATCHES
    assert SIZE * len({*LOST, *LATE}) <= sum(stored["partial"]) < SIZE * BATCHES / 2
    assert (figures["labelled"], len(dead_letters)) == (BATCHES, 2)
    assert {"bad_messages"} < {own["rule"] for own in alerts}
    files = filter(lambda path: path.is_file(), (tmp_path / "rough").rglob("*"))
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)
