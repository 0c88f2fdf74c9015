import json
import random
import time
from contextlib import contextmanager

import pytest

from streamfuse.errors import StorageError
from streamfuse.runtime.sources import merge
from streamfuse.runtime.store.inbox import Inbox
from streamfuse.service.codecs.arrow import write_stream
from streamfuse.service.streams import consumer
from tests.support.brokers import Memory
from tests.support.probes import MATCHERS, POISON, Gate, batch, post, row, submit
from tests.support.serving import serving_here
from tests.support.waiting import eventually


def body(*rows):
    return json.dumps(rows).encode()


def labels(**truths):
    return json.dumps({"labels": [{"probe_id": key, "truth": own} for key, own in truths.items()]}).encode()


@contextmanager
def reading(out, memory, gate=None, **options):
    options = {"settings": {"normalizer": "gated", "fusion": "sum"}, "deadline": 100.0, **options}
    with serving_here(
        out, MATCHERS, plugins=[memory, gate or Gate()], sources=["memory"], **options
    ) as server:
        yield server


def figures(server):
    return server.service.traffic()["sources"]["memory"]


def catch_up(server, memory):
    total = sum(memory.limits.get(name, len(log)) for name, log in memory.logs.items())
    eventually(lambda: figures(server)["messages"] == total)
    server.service.label({}).result()  # behind whatever is due
    server.service.label({}).result()


def results(server):
    return server.service.results(None, 10_000).to_pylist()


def answered(server):
    return [(own["probe_id"], own["partial"]) for own in results(server)]


def test_deadlines_go_by_the_messages_times(tmp_path):
    memory = Memory()
    memory.add(0, body(row("in time", "face"), row("late", "face")))
    memory.add(99, write_stream(batch(["in time"], "iris")))
    memory.add(101, body(row("late", "iris"), row("whole")))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
        assert answered(server) == [("in time", False), ("late", True), ("whole", False)]
        assert server.service.traffic()["late_arrivals"] == {"face": 0, "iris": 1}


def test_a_deadline_passes_in_silence_but_not_while_the_broker_is_away(tmp_path):
    memory = Memory()
    memory.add(0, body(row("p1", "face"), row("p2", "face")))
    memory.away.add("0")
    with reading(tmp_path, memory, deadline=0.1) as server:
        catch_up(server, memory)
        eventually(lambda: figures(server)["error"] == "ConnectionError: no answer")
        assert 'streamfuse_source_up{source="memory"} 0' in server.http.get("/metrics").text
        assert "The source memory cannot be read" in server.http.get("/dashboard/data").text
        time.sleep(0.3)
        memory.add(0.05, body(row("p1", "iris")))
        memory.away.clear()
        eventually(lambda: len(results(server)) == 2)
        assert answered(server) == [("p1", False), ("p2", True)]
        assert figures(server)["error"] is None


def test_a_partition_that_is_behind_holds_up_the_others(tmp_path):
    memory = Memory("face", "iris")
    for number in range(3):
        memory.add(1000 * number, body(row(f"p{number}", "face")), "face")
        memory.add(1000 * number + 1, body(row(f"p{number}", "iris")), "iris")
    memory.limits["iris"] = 0
    with reading(tmp_path, memory) as server:
        eventually(lambda: memory.given == 3 and figures(server)["error"])
        memory.limits.clear()
        catch_up(server, memory)
        assert answered(server) == [(f"p{number}", False) for number in range(3)]


def test_a_time_from_the_far_future_stops_no_deadline(tmp_path):
    memory = Memory()
    for seconds, probe in [(0, row("p1", "face")), (9e9, row("p2")), (1, row("p1", "iris"))]:
        memory.add(seconds, body(probe))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
        assert answered(server) == [("p2", False), ("p1", False)]


def test_labels_wait_for_their_probe_across_a_restart(tmp_path):
    memory = Memory()
    memory.add(0, body(row("p1", "face")))
    memory.add(1, labels(p1="ann"))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
    memory.add(2, body(row("p1", "iris")))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
        assert (answered(server), server.service.look_up("p1")["truth"]) == ([("p1", False)], "ann")
        assert figures(server)["dead_letters"] == 0
        assert list(server.service.store.inbox.held()) == []


def test_what_is_held_is_answered_after_the_source_is_taken_away(tmp_path):
    memory = Memory()
    memory.add(0, body(row("p1", "face")))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
    with serving_here(tmp_path, MATCHERS, deadline=0.01, **Gate().options) as server:
        assert eventually(lambda: answered(server)) == [("p1", True)]


def test_turning_a_matcher_off_releases_its_probes(tmp_path):
    memory = Memory()
    memory.add(0, body(row("p1", "face")))
    memory.add(0, b"bad")
    with reading(tmp_path, memory) as server, server.client() as client:
        catch_up(server, memory)
        client.configure(matchers={"iris": {"mode": "off"}})
        assert eventually(lambda: answered(server)) == [("p1", False)]
        assert [own["rule"] for own in client.summary()["open_alerts"]] == ["bad_messages"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_message_that_is_set_aside_leaves_no_deadline_behind(tmp_path, restart):
    memory = Memory()
    memory.add(0, body(row("poison", "face", score=POISON), row("p1", "face")))
    memory.add(60, body(row("p1", "face")))
    memory.add(61, body(row("poison", "iris")))
    if restart:
        with reading(tmp_path, memory) as server:
            catch_up(server, memory)
    memory.add(130, body(row("p1", "iris")))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
        assert (answered(server), figures(server)["dead_letters"]) == ([("p1", False)], 2)


BAD = {
    "not JSON": b"\x00\x01",
    "is not JSON": b"",
    "not a valid Arrow stream": write_stream(batch(["cut"]))[:-40],
    "not one of this stream's matchers": body(row("typo", "fase")),
    "already has other scores": body(row("p1", score=0.5)),
    "cannot digest": body(row("poison", score=POISON)),
    "name no probe": labels(p1="ann", stranger="bo"),
    "held double earlier": body(row("p9", site="north")),
}


def test_bad_messages_are_set_aside_counted_and_alerted_on(tmp_path, caplog):
    memory = Memory()
    memory.add(0, body(row("p1", site=1)))
    for number, bad in enumerate(BAD.values()):
        memory.add(number, bad)
        memory.add(number, body(row(f"good{number}")))
    with reading(tmp_path, memory) as server, server.client() as client:
        catch_up(server, memory)
        assert [own for own, _ in answered(server)] == ["p1", *(f"good{n}" for n in range(len(BAD)))]
        letters = server.http.get("/v1/dead-letters").json()["dead_letters"]
        for number, (letter, (reason, bad)) in enumerate(zip(letters, BAD.items(), strict=True)):
            assert reason in letter["reason"]
            assert (letter["source"], letter["position"]) == ("memory", str(2 * number + 1))
            assert server.http.get(f"/v1/dead-letters/{letter['id']}").content == bad
        assert server.http.get("/v1/dead-letters/99").status_code == 404
        assert server.service.look_up("p1")["truth"] == "ann"
        assert f'source_dead_letters_total{{source="memory"}} {len(BAD)}' in server.http.get("/metrics").text
        memory.add(700, body(row("much later")))
        catch_up(server, memory)
        alerts = [(own["rule"], own["key"], own["state"], own["sequence"]) for own in client.alerts()]
    assert alerts == [
        ("bad_messages", "memory", "firing", 0),
        ("bad_messages", "memory", "resolved", len(BAD)),
    ]
    assert "subject-4711" not in caplog.text


def test_retention_deletes_dead_letters_but_not_their_count(tmp_path):
    memory = Memory()
    memory.add(0, b"bad")
    with reading(tmp_path, memory, store={"retention_seconds": 1e-6}) as server:
        catch_up(server, memory)
        server.service.store.flush()
        assert (server.service.store.inbox.dead_letters(0, 10), figures(server)["dead_letters"]) == ([], 1)


def test_a_held_message_that_new_limits_refuse_is_set_aside(tmp_path):
    memory = Memory()
    memory.add(0, body(row("p1", "face"), row("p2", "face")))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
    with reading(tmp_path, memory, pending_probes=1) as server:
        eventually(lambda: figures(server)["dead_letters"] == 1)
        assert list(server.service.store.inbox.held()) == []


def test_a_probe_is_stored_once_when_a_client_sends_it_too(tmp_path):
    memory = Memory()
    memory.add(0, body(row("theirs", "face")))
    with reading(tmp_path, memory) as server:
        catch_up(server, memory)
        assert server.http.post("/v1/probes", json=[row("theirs")]).status_code == 429
        receipt = submit(server, batch(["ours"], "face", context={"site": ["north"]}))
        eventually(lambda: server.service.traffic()["pending"])
        memory.add(1, body(row("clash", site=7)))
        memory.add(1, body(row("ours"), row("theirs", "iris")))
        eventually(lambda: figures(server)["dead_letters"])
        post(server, row("ours", "iris"))
        catch_up(server, memory)
        assert server.service.answer(receipt)["sequence"].to_pylist() == [0]
        assert post(server, row("theirs"))[0]["sequence"] == 1
        assert answered(server) == [("ours", False), ("theirs", False)]


def test_reading_stops_while_scoring_does(tmp_path, monkeypatch):
    monkeypatch.setattr(merge, "BUFFER_BYTES", 20 * merge.MESSAGE_OVERHEAD)
    memory, gate = Memory(), Gate()
    with reading(tmp_path, memory, gate) as server:
        gate.hold(server)
        for number in range(200):
            memory.add(number, body(row(f"p{number}")))
        eventually(lambda: memory.given > 10)
        time.sleep(0.2)
        given = memory.given
        gate.open.set()
        catch_up(server, memory)
        assert (given < 30, len(results(server))) == (True, 201)


def test_a_full_join_lets_its_oldest_probes_go(tmp_path):
    memory = Memory()
    for number in range(5):
        memory.add(number, body(row(f"p{number}", "face")))
    with reading(tmp_path, memory, pending_probes=3) as server:
        catch_up(server, memory)
        assert answered(server) == [("p0", True), ("p1", True)]


def troubled(seed):
    """Halves that are late, lost, repeated, contradicted or poisoned, with labels, on three partitions."""
    chance, memory, messages = random.Random(seed), Memory("0", "1", "2"), []
    for number in range(40):
        ids, start = [f"p{number}-{n}" for n in range(chance.randrange(1, 4))], 30 * number
        for matcher in MATCHERS:
            for part in filter(None, (ids[:1], ids[1:]) if chance.random() < 0.4 else [ids]):
                score = POISON if chance.random() < 0.05 else chance.random() + 0.2
                options = {"winner": chance.choice("ab"), "score": score}
                sent = body(*(row(own, matcher, **options) for own in part))
                if chance.random() < 0.3:
                    sent = write_stream(batch(part, matcher, **options))
                for _ in range(chance.choice([0, 1, 1, 1, 1, 1, 2])):
                    messages.append((start + chance.expovariate(1 / 50), sent))
        extras = [labels(**dict.fromkeys(ids, chance.choice("ab"))) for _ in range(3)]
        for extra in chance.sample([*extras, body(row(ids[0])), b"bad"], 2):
            messages.append((start + chance.uniform(40, 200), extra))
    for seconds, sent in sorted(messages):
        memory.add(seconds, sent, chance.choice("012"))
    memory.add(9000, body(row("last")))
    return memory


def outcome(server):
    with server.client("http") as client:
        summary = {key: own for key, own in client.summary().items() if key != "traffic"}
        logs = [
            [{**own, "time": None} for own in log]
            for log in (client.alerts(), server.http.get("/v1/dead-letters").json()["dead_letters"])
        ]
    for letter in logs[1]:  # of two matchers that conflict, it may name either
        letter["reason"] = letter["reason"].replace("iris", "face")
    return results(server), *logs, [summary[key] for key in ("probes", "labelled", "rank1")], figures(server)


def test_restarts_rounds_and_failed_commits_change_nothing(tmp_path, monkeypatch):
    memory, chance = troubled(1), random.Random(1)
    monkeypatch.setattr("streamfuse.service.streams.round.ROUND_SECONDS", 60)
    with reading(tmp_path / "calm", memory) as server:
        catch_up(server, memory)
        expected = outcome(server)
    assert {own["partial"] for own in expected[0]} == {True, False}
    assert len({own["probe_id"] for own in expected[0]}) == len(expected[0]) > 50
    assert any("cannot digest" in own["reason"] for own in expected[2])

    write, held = Inbox.write, 0

    def failing(*arguments):
        write(*arguments)
        if chance.random() < 0.1:
            raise StorageError("The disk is full.")

    monkeypatch.setattr(Inbox, "write", failing)
    monkeypatch.setattr(consumer, "RETRY_SECONDS", 0)
    monkeypatch.setattr("streamfuse.service.loop.RETRY_SECONDS", 0.02)
    for share in (0.2, 0.4, 0.6, 0.8):
        memory.limits = {name: int(share * len(log)) for name, log in memory.logs.items()}
        ends = min(log[memory.limits[name] - 1].time for name, log in memory.logs.items())
        due = sum(own.time <= ends for log in memory.logs.values() for own in log)
        monkeypatch.setattr(consumer, "ROUND_STEPS", chance.choice([1, 3, 10]))
        with reading(tmp_path / "rough", memory) as server:
            eventually(lambda server=server, due=due: figures(server)["messages"] == due)
            held += len(list(server.service.store.inbox.held()))
    memory.limits = {}
    with reading(tmp_path / "rough", memory) as server:
        catch_up(server, memory)
        assert held
        for found, wanted in zip(outcome(server), expected, strict=True):
            assert found == wanted
