import logging
import threading
from unittest import mock

from streamfuse.connectors.notifiers.webhook import Webhook
from streamfuse.errors import StorageError
from streamfuse.plugin import Notifier
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.outbox import notices
from streamfuse.runtime.outbox.delivery import delivering, make_workers
from tests.support.alerting import log_alert, open_store
from tests.support.waiting import eventually


def ids(hook):
    return [body["id"] for body in hook.bodies]


def worker_to(hook, store):
    return make_workers([Webhook(url=hook.url)], store)[0]


def test_a_failed_delivery_is_retried_and_later_ones_wait_behind_it(store, hook, monkeypatch):
    monkeypatch.setattr(notices, "PAGE", 2)
    worker, hook.status = worker_to(hook, store), 503
    for state in ("firing", "resolved", "firing"):
        log_alert(store, state)
    assert not worker.attempt()
    assert (len(hook.requests), worker.backlog, worker.failures) == (1, 3, 1)
    hook.status = 200
    assert worker.attempt()
    assert (ids(hook), worker.backlog, worker.failing_since) == ([1, 2, 3], 0, None)


def test_a_restart_delivers_what_was_owed_and_nothing_twice(tmp_path, hook):
    with open_store(tmp_path) as store:
        worker = worker_to(hook, store)
        log_alert(store, "firing")
        worker.attempt()
        log_alert(store, "resolved")
    with open_store(tmp_path) as store:
        worker_to(hook, store).attempt()
    assert ids(hook) == [1, 2]


def test_a_receiver_that_was_never_reached_is_owed_everything_since_it_was_named(store, hook):
    worker_to(hook, store)
    log_alert(store, "firing")
    log_alert(store, "resolved")
    worker_to(hook, store).attempt()
    assert ids(hook) == [1, 2]


def test_a_new_receiver_hears_of_open_alerts_but_not_of_the_history(store, hook):
    for state, matcher in [("firing", "face"), ("firing", "iris"), ("resolved", "face")]:
        log_alert(store, state, matcher)
    worker = worker_to(hook, store)
    assert worker.backlog == 1
    log_alert(store, "resolved", "iris")
    worker.attempt()
    assert ids(hook) == [2, 4]


def test_a_full_disk_does_not_stop_delivery(store, hook):
    worker = worker_to(hook, store)
    log_alert(store, "firing")
    log_alert(store, "resolved")
    with mock.patch.object(store, "set_note", side_effect=StorageError("full")):
        assert worker.attempt()
        assert worker.attempt()
    assert ids(hook) == [1, 2]


def test_a_hung_receiver_holds_up_neither_commits_nor_other_receivers(store, hook):
    entered, released = threading.Event(), threading.Event()

    class Hung(Notifier):
        name = "hung"

        def send(self, notice):
            entered.set()
            released.wait(120)

    workers = make_workers([Hung(), Webhook(url=hook.url)], store)
    with delivering(workers):
        log_alert(store, "firing")
        assert entered.wait(60)
        log_alert(store, "resolved")
        eventually(lambda: ids(hook) == [1, 2])
        assert workers[0].backlog == 2
        released.set()


def test_the_last_alerts_go_out_at_shutdown(store, hook, monkeypatch):
    monkeypatch.setattr("streamfuse.runtime.outbox.delivery.PARTING_SECONDS", 60)
    with delivering([worker_to(hook, store)]):
        log_alert(store, "firing")
    assert ids(hook) == [1]


def test_each_receiver_keeps_its_place_when_their_order_changes(store, hook):
    first, second = Webhook(url=f"{hook.url}/first"), Webhook(url=f"{hook.url}/second")
    workers = make_workers([first, second], store)
    assert [worker.name for worker in workers] == ["webhook", "webhook-2"]
    log_alert(store, "firing")
    workers[0].attempt()
    assert [worker.backlog for worker in make_workers([second, first], store)] == [1, 0]


def test_a_url_reaches_neither_the_log_nor_the_directory(store, hook, caplog):
    class Careless(Notifier):
        name = "careless"

        def send(self, notice):
            raise OSError("cannot reach https://example.invalid/s3cret at all")

    caplog.set_level(logging.DEBUG)
    hook.status = 500
    workers = make_workers([Careless(), Webhook(url=f"{hook.url}/s3cret")], store)
    log_alert(store, "firing")
    assert not any(worker.attempt() for worker in workers * 2)
    assert caplog.text.count("cannot reach <URL> at all") == caplog.text.count("answered 500") == 1
    assert "s3cret" not in caplog.text
    assert not any(b"s3cret" in path.read_bytes() for path in store.location.local.glob("state.sqlite*"))


def test_the_guides_own_notifier_works(store, tmp_path, pytestconfig):
    guide = (pytestconfig.rootpath / "docs" / "operations.md").read_text()
    (tmp_path / "logbook.py").write_text(guide.partition("```python\n")[2].partition("```")[0])
    notifier = Registry([tmp_path / "logbook.py"]).make(Notifier, f"logbook:path={tmp_path / 'alerts.log'}")
    log_alert(store, "firing")
    assert make_workers([notifier], store)[0].attempt()
    assert (tmp_path / "alerts.log").read_text().endswith("critical firing It is firing.\n")
