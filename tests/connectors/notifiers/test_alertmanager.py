import time
from datetime import timedelta

import pytest

from streamfuse.connectors.notifiers import alertmanager as module
from streamfuse.connectors.notifiers.alertmanager import Alertmanager
from streamfuse.runtime.outbox import delivery
from streamfuse.runtime.outbox.delivery import make_workers
from tests.support.alerting import log_alert, open_store
from tests.support.programs import alertmanager, free_address
from tests.support.waiting import eventually


@pytest.fixture
def address():
    return free_address()


@pytest.fixture
def start(address, store, monkeypatch):
    monkeypatch.setattr(delivery, "REMIND_SECONDS", 0)
    return lambda: make_workers([Alertmanager(url=f"http://{address}", stream="gates")], store)[0]


def active(manager):
    return manager.get("/api/v2/alerts").json()


def test_an_alert_fires_stays_firing_and_resolves(store, start, address, tmp_path):
    worker = start()
    with alertmanager(tmp_path, address) as manager:
        log_alert(store, "firing", "<b>é</b>", cause="dead", next_step="Restart it.")
        assert worker.attempt()
        (first,) = active(manager)
        assert first["labels"] == {
            "alertname": "StreamfuseMatcherFailure",
            "stream": "gates",
            "rule": "matcher_failure",
            "matcher": "<b>é</b>",
            "severity": "critical",
        }
        assert first["annotations"]["next_step"] == "Restart it."
        assert first["receivers"] == [{"name": "pager"}]

        time.sleep(0.01)  # Alertmanager shows milliseconds
        assert start().attempt()  # as after a restart
        (renewed,) = active(manager)
        assert (renewed["fingerprint"], renewed["startsAt"]) == (first["fingerprint"], first["startsAt"])
        assert renewed["endsAt"] > first["endsAt"]

        log_alert(store, "resolved", "<b>é</b>")
        assert worker.attempt()
        assert active(manager) == []


def test_one_streams_recovery_leaves_anothers_alert_firing(address, tmp_path):
    def deliver(folder, state):
        with open_store(tmp_path / folder / "out") as store:
            (worker,) = make_workers([Alertmanager(url=f"http://{address}")], store)
            log_alert(store, state)
            assert worker.attempt()
            return store.name

    with alertmanager(tmp_path, address) as manager:
        north, south = deliver("north", "firing"), deliver("south", "firing")
        assert deliver("north", "resolved") == north != south
        assert [alert["labels"]["stream"] for alert in active(manager)] == [south]


def test_segments_and_keys_are_alerts_of_their_own_and_a_new_cause_is_not(store, start, address, tmp_path):
    worker = start()
    with alertmanager(tmp_path, address) as manager:
        for segment, key in [("north", None), ("south", None), ("north", "labels")]:
            log_alert(store, "firing", segment=segment, key=key, cause="dead")
        log_alert(store, "firing", segment="north", cause="stuck")
        log_alert(store, "resolved", segment="south")
        assert worker.attempt()
        found = {
            (own["labels"]["segment"], own["labels"].get("key"), own["annotations"]["cause"])
            for own in active(manager)
        }
    assert found == {("north", None, "stuck"), ("north", "labels", "dead")}


def test_only_the_reminders_keep_an_alert_alive(store, start, address, tmp_path, monkeypatch):
    worker = start()
    with alertmanager(tmp_path, address) as manager:
        log_alert(store, "firing", None, "system_error")
        with monkeypatch.context() as patch:
            patch.setattr(module, "LIFETIME", timedelta(seconds=0.3))
            assert worker.attempt()
        eventually(lambda: not active(manager))
        assert worker.attempt()
        assert [alert["labels"]["alertname"] for alert in active(manager)] == ["StreamfuseSystemError"]


def test_an_alertmanager_that_was_down_catches_up(store, start, address, tmp_path):
    worker = start()
    assert not worker.attempt()
    log_alert(store, "firing")
    log_alert(store, "firing", "iris", "score_drift")
    log_alert(store, "resolved")
    assert not worker.attempt()
    with alertmanager(tmp_path, address) as manager:
        assert worker.attempt()
        (alert,) = active(manager)
    assert (alert["labels"]["matcher"], alert["receivers"]) == ("iris", [{"name": "tickets"}])


@pytest.mark.parametrize("path", ["/am", "/am/", "/am/api/v2/alerts"])
def test_the_url_may_have_a_prefix_or_the_whole_route(store, hook, path):
    log_alert(store, "firing")
    make_workers([Alertmanager(url=hook.url + path)], store)[0].attempt()
    assert {path for path, _ in hook.requests} == {"/am/api/v2/alerts"}
