"""Alerts of segments and of shadows, and the corrections that follow them, on their way out."""

import threading
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Alert, make_batch
from streamfuse.connectors.notifiers.webhook import Webhook
from streamfuse.plugin import AlertRule, Notifier, hookimpl
from streamfuse.runtime.outbox import notices
from streamfuse.runtime.outbox.delivery import delivering, make_workers
from streamfuse.runtime.outbox.notices import follow, read_notices
from tests.support.alerting import receiver
from tests.support.probes import MATCHERS, post, row
from tests.support.waiting import eventually


class Scripted(AlertRule):
    """Names iris in two segments, and then finds another cause in one."""

    name = "scripted"
    quarantines = True

    def observe(self, evidence, state):
        for sequence, segment, cause in [
            (20, "north", "dead"),
            (21, "south", "dead"),
            (22, "north", "stuck"),
        ]:
            if sequence in evidence.sequence:
                about = {"rule": self.name, "matcher": "iris", "segment": segment, "sequence": sequence}
                yield Alert(**about, state="firing", message="broken", figures={"onset": 0, "cause": cause})


class Plugin:
    STREAMFUSE_API = 1

    @hookimpl
    def streamfuse_rules(self):
        return [Scripted]


@pytest.fixture
def start_scripted(start, monkeypatch):
    monkeypatch.setattr(notices, "CRITICAL", ("scripted",))
    settings = {"fusion": "sum", "by": "site", "rules": {"matcher_failure": {"enabled": False}}}
    return lambda mode="active": start(
        plugins=[Plugin()], settings={**settings, "matchers": {"iris": {"mode": mode}}}
    )


def feed(server):
    scores = np.random.default_rng(0).normal(size=(2, 24, 30))
    probes = make_batch(range(24), dict(zip(MATCHERS, scores, strict=True)))
    with server.client() as client:
        return client.score(probes.append_column("site", pa.array(["north", "south"] * 12))).to_pylist()


def firing(server):
    open_now = follow({}, read_notices(server.service.store)).values()
    return sorted((own.segment, own.figures["cause"], own.severity) for own in open_now)


def test_each_segment_has_its_alert_and_a_new_cause_updates_it(start_scripted):
    feed(server := start_scripted())
    assert firing(server) == [("north", "stuck", "critical"), ("south", "dead", "critical")]
    metrics = server.http.get("/metrics").text
    assert metrics.count("\nstreamfuse_alert_firing{") == 2
    assert 'streamfuse_segment_matcher_quarantined{matcher="iris",segment="south"} 1.0' in metrics
    verdict = server.http.get("/dashboard/data").json()["verdict"]
    assert [own["title"] for own in verdict["problems"]] == [
        "iris is flagged in south",
        "iris is flagged in north",
    ]


def test_an_alert_about_a_shadow_is_a_warning_until_it_is_promoted(start_scripted):
    feed(server := start_scripted("shadow"))
    assert firing(server) == [("north", "stuck", "warning"), ("south", "dead", "warning")]
    assert 'severity="critical"' not in server.http.get("/metrics").text
    for mode, before, after in [("active", "warning", "critical"), ("shadow", "critical", "warning")]:
        known = server.service.store.alert_count
        server.service.configure({"matchers": {"iris": {"mode": mode}}}).result(60)
        changes = [(own.state, own.severity) for own in read_notices(server.service.store, known)]
        assert changes == [("resolved", before), ("firing", after)] * 2


def test_corrections_reach_clients_and_the_webhooks_that_ask(start_scripted, protocol):
    server = start_scripted()
    with receiver() as hook, server.client(protocol) as client:
        hooks = [Webhook(url=hook.url), Webhook(url=hook.url, corrections=True)]
        workers = make_workers(hooks, server.service.store)
        results, found = feed(server), client.corrections()
        winners = [(own["candidates"][0], own["matchers"]["face"]["top_candidate"]) for own in results]
        spoiled = {str(number): pair for number, pair in enumerate(winners) if len(set(pair)) > 1}
        assert {own["probe_id"]: (own["was"], own["now"]) for own in found} == spoiled != {}
        assert client.corrections(found[1]["id"]) == found[2:]
        assert [worker.backlog for worker in workers] == [3, 3, len(found)]
        assert all(worker.attempt() for worker in workers)
        assert [body["corrections"] for body in hook.bodies if "corrections" in body] == [found]
        assert not any(worker.backlog for worker in make_workers(hooks, server.service.store))


def test_alerts_do_not_wait_for_corrections(start_scripted):
    server, sent, held, free = start_scripted(), [], threading.Event(), threading.Event()

    class Slow(Notifier):
        name = "slow"

        def send(self, notice):
            sent.append(notice.state)

        def correct(self, corrections):
            held.set()
            free.wait(120)

    with delivering(make_workers([Slow()], server.service.store)):
        feed(server)
        assert held.wait(60)
        server.service.configure({"matchers": {"iris": {"mode": "off"}}}).result(60)
        eventually(lambda: sent.count("resolved") == 2)
        free.set()


def test_the_history_counts_probes_by_step_and_segment(start):
    server = start(settings={"by": "site"})
    times = {"p": "09:00:10", "q": "09:01:10", "r": "10:30:00"}
    post(
        server,
        *(row(name, time=f"2026-05-01T{time}Z", site=name) for name, time in times.items()),
        row("now"),
    )

    def history(**query):
        answer = server.http.get("/v1/history", params=query)
        if answer.status_code != 200:
            return answer.status_code
        return [(datetime.fromisoformat(own["time"]), own["probes"]) for own in answer.json()["history"]]

    day = {"start": "2026-05-01T00:00:00", "end": "2026-05-02T02:00:00+02:00"}
    nine, ten = (datetime(2026, 5, 1, hour, tzinfo=UTC) for hour in (9, 10))
    assert history(**day) == [(nine, 2), (ten, 1)]
    assert history(**day, step=60, segment="p") == [(nine, 1)]
    assert [probes for _, probes in history()] == [1]
    assert history(start="2000-01-01", step=60) == history(step=90) == history(start="noon") == 400
