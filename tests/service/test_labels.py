import numpy as np
import pytest

from streamfuse import InputError
from tests.support.probes import batch, post, row, submit


def accuracy(client):
    summary = client.summary()
    return summary["labelled"], summary["rank1"]


def test_labels_count_once_and_can_be_corrected_and_withdrawn(start, protocol):
    server = start()
    post(server, row("p"), row("q"), row("r", truth="ann"))
    with server.client(protocol) as client:
        labels = {"p": "ann", "q": "bo", "r": "ann", "s": "cy"}
        assert client.label(labels) == {"applied": 2, "unchanged": 1, "unknown": ["s"]}
        assert client.label(labels) == {"applied": 0, "unchanged": 3, "unknown": ["s"]}
        assert accuracy(client) == (3, 2 / 3)
        client.label({"q": "ann"})
        assert accuracy(client) == (3, 1.0)
        client.label({"r": None, "p": "bo"})
        assert accuracy(client) == (2, 0.5)
    found = server.http.get("/v1/probes/r").json()
    assert (found["result"]["truth"], found["truth"]) == ("ann", None)


def test_a_late_label_can_say_not_enrolled(start, protocol):
    server = start()
    post(server, row("p", truth="ann"), row(7))
    with server.client(protocol) as client:
        assert client.label({"p": False, np.int64(7): np.False_})["applied"] == 2
        assert (client.summary()["labelled"], client.summary()["unenrolled"]) == (0, 2)
        with pytest.raises(InputError, match="False for a probe"):
            client.label({"p": True})
    assert server.http.get("/v1/probes/7").json()["enrolled"] is False


@pytest.mark.parametrize(
    ("label", "status"),
    [
        ({"enrolled": False, "truth": None}, 200),
        ({"enrolled": True, "truth": "ann"}, 200),
        ({"enrolled": False, "truth": "ann"}, 400),
        ({"enrolled": True}, 400),
        ({"truth": False}, 400),
        ({}, 400),
    ],
)
def test_a_label_must_say_one_thing(start, label, status):
    assert start().http.post("/v1/labels", json={"probe_id": "p", **label}).status_code == status


def test_labels_for_a_pending_probe_wait_for_it_and_keep_their_order(start):
    server = start()
    post(server, row("q"))
    submit(server, batch(["p"], "face"))
    first, second = server.service.label({"p": "ann", "q": "bo"}), server.service.label({"q": "ann"})
    assert not first.done()
    post(server, row("p", "iris"))
    assert (first.result(60)["applied"], second.result(60)["applied"]) == (2, 1)
    assert accuracy(server.service) == (2, 1.0)


def test_a_label_past_the_horizon_is_reported_as_unknown(start):
    server = start(store={"horizon": 1})
    post(server, row("p"), row("q"))
    assert server.service.label({"p": "ann", "q": "ann"}).result(60)["unknown"] == ["p"]


def test_late_labels_raise_system_error_once(start, protocol):
    server = start(settings={"rules": {"system_error": {"window": 10, "epsilon": 0.01}}})
    post(server, *map(row, range(10)))
    with server.client(protocol) as client:
        for _ in range(3):
            client.label(dict.fromkeys(range(4), "bo"))
        assert client.alerts() == []
        client.label({4: "bo"})
        client.label(dict.fromkeys(range(5), "ann"))
        changes = [(alert["id"], alert["rule"], alert["state"]) for alert in client.alerts()]
        assert changes == [(1, "system_error", "firing"), (2, "system_error", "resolved")]
        assert [alert["id"] for alert in client.alerts(after=1)] == [2]


@pytest.mark.parametrize(
    "label", [{"probe_id": "p"}, {"probe_id": "p", "Truth": "a"}, {"probe_id": "p", "truth": 1.5}]
)
def test_a_malformed_label_withdraws_nothing(start, label):
    server = start()
    post(server, row("p", truth="ann"))
    assert server.http.post("/v1/labels", json=[label]).status_code == 400
    assert accuracy(server.service) == (1, 1.0)


def test_accepting_an_unknown_matcher_names_the_nearest(start, protocol):
    with start().client(protocol) as client:
        client.accept("face")
        with pytest.raises(InputError, match="Did you mean 'face'"):
            client.accept("fa/ce")
