"""Seeded, generated and damaged requests are answered or refused, and never crash anything.

For a longer search, set STREAMFUSE_FUZZ to a number. It is the seed, and multiplies the rounds.
"""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import flight

from streamfuse import InputError, SettingsError
from streamfuse.analysis.simulate import MATCHERS, Simulation
from streamfuse.plugin import AlertRule, Fuser, Normalizer, Notifier, Sink, Source
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.erasure.messages import Messages
from streamfuse.runtime.sources.progress import Received
from streamfuse.scoring.settings import MatcherSettings, Settings
from streamfuse.service.access import Access, Address
from streamfuse.service.codecs.arrow import read_stream, write_stream
from streamfuse.service.codecs.json import read_change, read_labels, read_probes, result_rows, write_json
from streamfuse.service.streams.decoding import decode
from tests.support.probes import batch, post, row, submit

ROUNDS = 500
FUZZ = int(os.environ.get("STREAMFUSE_FUZZ") or 1)

ODD = [
    None,
    True,
    0,
    -1,
    2**70,
    1e308,
    float("nan"),
    "",
    "\x00",
    "\ud800",
    "id",
    [],
    {},
    [[]],
    [None],
    {"id": None},
]

NUMBERS = [1, 2, 0.5, 1e-300, 1 - 1e-16, 10**4, 10**9, 2**63, 1e300, -1e300]


def damaged_bytes(body, chance):
    body = bytearray(body)
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(body))
        body[place : place + 1] = chance.choice([b"\x00", b"\xff", b"\x7f", b"\x01", chance.randbytes(1)])
    return bytes(body[: chance.randrange(len(body))] if chance.random() < 0.05 else body)


def damaged_json(value, chance):
    if chance.random() < 0.03:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {key: damaged_json(item, chance) for key, item in value.items() if chance.random() > 0.03}
    return [damaged_json(item, chance) for item in value] if isinstance(value, list) else value


def outcomes(attempt, rounds=ROUNDS):
    chance, counts = random.Random(4 + FUZZ), Counter()
    for number in range(rounds * FUZZ):
        try:
            attempt(number, chance)
            counts["answered"] += 1
        except (InputError, SettingsError):
            counts["refused"] += 1
    assert min(counts["answered"], counts["refused"]) > rounds / 50, counts


@pytest.mark.parametrize(("shortlist", "compression"), [(None, None), (3, None), (3, "zstd")])
def test_damaged_arrow(start, shortlist, compression):
    server = start(deadline=0.001, request_bytes=2**20, store={"horizon": 0})
    simulation = Simulation(gallery=6, matchers=(MATCHERS[0], MATCHERS[2]), shortlist=shortlist)
    probes = simulation.batch(0, 3).append_column("site", pa.array(["a", "b", "a"]).dictionary_encode())
    probes = probes.append_column("time", pa.array([1, 2, 3], pa.timestamp("s", "UTC")))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, probes.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as writer:
        writer.write_batch(probes)
    body = sink.getvalue().to_pybytes()

    def attempt(number, chance):
        receipt = submit(server, read_stream(damaged_bytes(body, chance), 2**20))
        write_json(result_rows(server.service.answer(receipt)))

    outcomes(attempt)


def test_damaged_json(start):
    service = start(deadline=0.001).service

    def attempt(number, chance):
        rows = [
            row(
                f"p{number}", face=[0.5, 2], truth="ann", enrolled=True, time="2026-05-01T09:30:00Z", site="a"
            ),
            row(number, face=[1, 0.1], iris={"ann": 3}, quality=0.5),
        ]
        body = json.dumps(damaged_json({"probes": rows, "gallery": ["ann", 7]}, chance)).encode()
        body = damaged_bytes(body, chance) if number % 4 == 0 else body
        probes, given = read_probes(body, service.plan.names, service.store.schema, service.limits)
        write_json(
            result_rows(service.answer(service.submit(service.validator(probes.schema).check(probes, given))))
        )
        labels = json.dumps(damaged_json({"labels": [{"probe_id": number, "truth": "ann"}]}, chance))
        service.label(read_labels(labels.encode(), service.limits)).result(60)

    outcomes(attempt)


@pytest.mark.parametrize("form", ["json", "arrow"])
def test_a_damaged_message_is_set_aside_or_can_be_erased_from(start, form):
    service, erasing = start().service, Messages(Erasure(["mallory"]))
    rows, probes = [row("p", winner="mallory", truth="mallory", note="a")], batch(["p"], winner="mallory")

    def decoded(body):
        return decode(
            Received("s", "0", "0", 0.0, False, body), service.plan, service.columns, service.limits
        )

    def attempt(number, chance):
        body = write_stream(probes) if form == "arrow" else json.dumps(damaged_json(rows, chance)).encode()
        body = damaged_bytes(body, chance) if form == "arrow" or number % 3 == 0 else body
        erasing.may_hold(body)
        decoded(body)
        try:
            assert "'mallory'" not in repr(decoded(erasing.erased(body)).submission.batch.to_pylist())
        except InputError as error:
            raise AssertionError("erasing spoiled a valid message") from error

    outcomes(attempt)


def test_damaged_addresses_and_credentials():
    access = Access(Address("127.0.0.1", 0), Address("127.0.0.1", 0), "secret")

    def attempt(number, chance):
        header = damaged_bytes(chance.choice([b"Bearer secret", b"Basic OnNlY3JldA=="]), chance)
        assert (
            not access.admits(header.decode("latin-1")) or b"secret" in header or b"Basic" in header.title()
        )
        text = damaged_bytes(chance.choice([b"localhost:8000", b"[::1]:80", b"8000"]), chance)
        address = Address.parse(text.decode(errors="surrogateescape"))
        assert 0 <= address.port < 2**16

    outcomes(attempt)


def odd_method(registry, kind, chance):
    """A table with a real name and real options, whose values are extreme or of the wrong type."""
    name, entry = chance.choice(sorted(registry.entries(kind).items()))
    options = chance.sample(
        sorted(entry.method.model_fields), min(chance.randint(0, 2), len(entry.method.model_fields))
    )
    return {"name": name, **{option: chance.choice([*ODD, *NUMBERS * 3]) for option in options}}


def test_damaged_method_specs():
    registry = Registry()

    def attempt(number, chance):
        kind = chance.choice([Normalizer, Fuser, Notifier, Source, Sink])
        table = odd_method(registry, kind, chance)
        text = f"{table.pop('name')}:" + ",".join(f"{key}={value}" for key, value in table.items())
        damaged = damaged_bytes(text.encode(errors="replace"), chance).decode(errors="surrogateescape")
        registry.make(kind, damaged if number % 3 == 0 else text)

    outcomes(attempt)


def test_a_damaged_patch_is_refused_or_leaves_a_stream_that_answers(start):
    server, registry = start(), Registry()
    service, reset = server.service, dict.fromkeys(Settings.model_fields.keys() - {"matchers"})
    reset["matchers"] = {"face": dict.fromkeys(MatcherSettings.model_fields)}

    def attempt(number, chance):
        values, rule = (
            [*ODD, *NUMBERS * 3, "off", "site", "distance"],
            odd_method(registry, AlertRule, chance),
        )
        choices = [
            {chance.choice([*Settings.model_fields, "model", "reason"]): chance.choice(values)},
            {"matchers": {"face": {chance.choice([*MatcherSettings.model_fields]): chance.choice(values)}}},
            {"normalizer": odd_method(registry, Normalizer, chance)},
            {"fusion": odd_method(registry, Fuser, chance)},
            {"rules": {rule.pop("name"): rule}},
            {
                "thresholds": damaged_json(
                    [{"matchers": ["face"], "threshold": chance.choice(values)}], chance
                )
            },
            {"model": damaged_json(model, chance)},
        ]
        service.configure(*read_change(json.dumps(chance.choice(choices)).encode())).result(600)
        service.answer(submit(server, batch([f"{number}-{n}" for n in range(3)], truth=["ann"] * 3)))
        write_json([service.summary(), service.settings(), service.changes()[-1]])
        service.configure({**reset, "model": None}).result(600)

    model = json.loads(write_json(service.model()))
    outcomes(attempt, 150)


def test_damaged_tickets_and_actions(start):
    server = start()
    post(server, row("p"))
    server.service.awaits_results = lambda *_: False  # or each `wait` would be sat out
    actions = ["alerts", "corrections", "dead_letters", "model", "accept", "labels"]

    def attempt(number, chance):
        ticket = {
            key: chance.choice([1, 1, *NUMBERS, *ODD])
            for key in chance.sample(["after", "limit", "wait", "partition"], 1)
        }
        body = json.dumps(ticket if number % 5 else chance.choice([*ODD, *NUMBERS])).encode()
        body = damaged_bytes(body, chance) if number % 3 == 0 else body
        try:
            if number % 2:
                client.do_get(flight.Ticket(body)).read_all()
            else:
                list(client.do_action((chance.choice(actions), body)))
        except flight.FlightServerError as error:
            raise InputError from error

    with flight.connect(server.flight_url) as client:
        outcomes(attempt, 200)
    assert set(server.service.traffic()["refusals"]) == {"400"}


def test_schemathesis_finds_no_server_error(start, tmp_path):
    server = start(deadline=0.001, token="secret")
    server.service.awaits_results = lambda *_: False  # or each generated `wait` would be sat out
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.http_url}/openapi.json"),
        *(
            "--header",
            "Authorization: Bearer secret",
            "--checks",
            checks,
            "--phases",
            "examples,coverage,fuzzing",
        ),
        *("--max-examples", "25", "--seed", "1", "--suppress-health-check", "all", "--no-color"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    traffic = server.service.traffic()
    assert traffic["probes"] > 0
    assert "400" in traffic["refusals"]
    assert "500" not in traffic["refusals"]
