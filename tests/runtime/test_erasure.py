import base64
import gzip
import json
import shutil
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import InputError, Scorer, make_batch
from streamfuse.errors import StorageError
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.erasure.messages import Messages
from streamfuse.runtime.outbox.results import read_page
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.sources.progress import DeadLetter, Held, Ledger, Progress, Received
from streamfuse.runtime.store import Location, Store, StoreReader, erasing, parts
from streamfuse.runtime.store.exports import Exports
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.service.cluster.alerts import in_partition
from streamfuse.service.codecs.arrow import write_stream
from tests.support.brokers import Memory
from tests.support.cli import cli
from tests.support.engines import configured
from tests.support.scripted import NAMES, SETTINGS, Plugin
from tests.support.serving import serving_here
from tests.support.stored import crash, feed, query, stored
from tests.support.stores import Files, holders
from tests.support.waiting import eventually

PERSON, PROBE, GONE = "mallory", "visit-of-trudy", "[erased]"
GALLERY = [PERSON, *(f"person-{number}" for number in range(1, 30))]


def probes(first, size):
    """Mallory runs high with every matcher, so she is a hub."""
    numbers = range(first, first + size)
    scores = np.random.default_rng(first).normal(size=(3, size, 30))
    scores[:, :, 0] += 1.0
    ids = [PROBE if number == 50 else f"p{number}" for number in numbers]
    truth = [GALLERY[number % 30] if number % 2 == 0 else None for number in numbers]
    batch = make_batch(ids, dict(zip(NAMES, scores, strict=True)), gallery=GALLERY, truth=truth)
    batch = batch.append_column("site", [("north", "south")[number % 2] for number in numbers])
    return batch.append_column("photo", [f"faces/{GALLERY[number % 7]}_left.jpg" for number in numbers])


def opened(out, **options):
    return Store(out, configured(NAMES, [Plugin()], **SETTINGS), NAMES, horizon=1000, **options)


def expected(row):
    """By a plain definition."""
    row = {**row, "photo": None if PERSON in row["photo"] else row["photo"]}
    if row["probe_id"] == PROBE:
        empty = {"candidates": [], "scores": [], "counted": [], "matchers": dict.fromkeys(NAMES)}
        kept = {name: row[name] for name in ("sequence", "plan", "partition") if name in row}
        return dict.fromkeys(row) | empty | kept | {"probe_id": GONE, "partial": False}
    return json.loads(json.dumps(row).replace(PERSON, GONE))


def filled(store):
    given = feed(store, probes(0, 60))
    store.flush()
    given += feed(store, probes(60, 40))
    Partition(store).label({"p3": PERSON, PROBE: "person-4", "p5": "person-5"})
    Partition(store).configure({"quarantine": False}, f"Asked for by {PERSON}.")
    return given


def nowhere(out, postgres):
    return [holders(out, secret.encode(), postgres) for secret in (PERSON, PROBE)] == [[], []]


def hashes():
    """As the bytes of each form in which state holds an id."""
    (key,) = id_keys(pa.array([PERSON])).tolist()
    return [(own % 2**32).to_bytes(4, "little") for own in (key, key >> 32 | 1, key ^ key >> 32)]


def test_erased_ids_are_in_no_file_of_a_running_stream_and_the_rest_is_intact(out, postgres):
    with closing(opened(out)) as store:
        given = filled(store)
        before = [own.correction for own in store.corrections()]
        assert any(own.was == PERSON for own in before)
        assert not nowhere(out, postgres)

        counts = Partition(store).erase([PERSON, PROBE])

        assert nowhere(out, postgres)
        assert stored(out) == read_page(store, 0, 999).to_pylist() == list(map(expected, given))
        assert store.sequences([PROBE, "p51"]) == {"p51": 51}
        assert store.labelled_results([3, 5, 50])["truth"].to_pylist() == [GONE, "person-5", None]
        kept = [
            [GONE if name == PERSON else name for name in (own.probe_id, own.was, own.now)]
            for own in before
            if own.probe_id != PROBE
        ]
        lines = Files(out).lines("corrections.jsonl")
        assert [[own["probe_id"], own["was"], own["now"]] for own in lines] == kept
        changed = sum(expected(row) != row for row in given)
        assert (counts["probes"], counts["answers"], counts["labels"]) == (1, changed - 1, 2)
        ((record,),) = query(store, "SELECT counts FROM erasures")
        assert json.loads(record) == {"ids": 2, **counts}
        assert feed(store, probes(100, 1))[0]["sequence"] == 100


@pytest.mark.parametrize("out", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize(
    "step", [(parts, "write_part"), (erasing, "erase_from_tables"), (Exports, "rewrite_corrections")]
)
def test_a_repeat_finishes_an_erasure_that_a_crash_cut_short(out, postgres, monkeypatch, step):
    def fail(*_):
        raise OSError("Killed")

    store = opened(out)
    given = filled(store)
    store.flush()
    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        with pytest.raises(StorageError, match="Killed"):
            Partition(store).erase([PERSON, PROBE])
    crash(store)
    with closing(opened(out)) as store:
        Partition(store).erase([PERSON, PROBE])

        assert nowhere(out, postgres)
        assert store.labelled_results([50]).to_pylist() == [expected(given[50])]
    assert stored(out) == list(map(expected, given))


def test_what_is_committed_after_an_erasure_began_is_erased_too(tmp_path):
    with closing(opened(tmp_path)) as store:
        given = feed(store, probes(0, 60))
        erasure = store.begin_erasure([PERSON, PROBE])
        given += feed(store, probes(60, 10))
        assert Partition(store).erase(erasure)["probes"] == 1
    assert stored(tmp_path) == list(map(expected, given))


def test_what_was_learned_of_a_person_goes_and_the_stream_continues(out, postgres):
    with closing(Store(out, configured(NAMES), NAMES)) as store:
        feed(store, probes(0, 300))
        hubs = store.plan.fuser.hubs
        assert all(holders(out, own, postgres) for own in hashes()[:2])

        Partition(store).erase([PERSON])

        assert not any(holders(out, own, postgres) for own in hashes())
        assert len(store.plan.fuser.hubs) == len(hubs) - 1
        feed(store, probes(300, 100))


def test_a_model_loses_the_person_and_a_restart_with_its_file_does_not_bring_her_back(tmp_path):
    def stored_hubs():
        with closing(StoreReader.read(tmp_path)) as reader:
            layers = [reader.audit(0)["settings"], reader.plan_in_force(flags.registry)[0].describe()]
        return b"".join(base64.b64decode(own["fusion"]["hubs"]["base64"]) for own in layers)

    scorer = Scorer()
    scorer.score(probes(0, 300))
    flags = Configuration.of(model=(model := scorer.model()))
    with closing(Store(tmp_path, flags, NAMES)) as store:
        feed(store, probes(0, 5))
    assert hashes()[1] in stored_hubs()

    assert cli("erase", tmp_path, PERSON, "--json").json()["learned"]
    Store(tmp_path, flags, NAMES).close()

    assert hashes()[1] not in stored_hubs()
    assert not holders(Location(str(tmp_path)), model["settings"]["fusion"]["hubs"]["base64"].encode())


def test_the_command_erases_a_stopped_partitioned_stream_and_refuses_a_running_one(out, postgres):
    def erase():
        return cli("erase", out.out, PERSON, PROBE, "--store", out.database or "", "--json")

    flags = configured(NAMES, **SETTINGS)
    with closing(Store(out, flags, NAMES, partitions=2)) as own:
        own.summary, given = lambda: {"probes": 200}, []
        for number in range(2):
            with closing(Store(out.of_partition(number), flags, NAMES, partitions=2)) as store:
                given += feed(store, probes(100 * number, 100))
                own.add_columns(store.schema)
        own.commit(Checkpoint(own.snapshot, corrections=corrections()))
        assert "Another streamfuse process" in erase().err
        own.set_note("still", "mine")
    if out.database:
        eventually(
            lambda: (
                not postgres.query(f"SELECT 1 FROM pg_stat_activity WHERE application_name = '{out.schema}'")
            )
        )

    counts = erase().json()

    assert (counts["probes"], counts["corrections"]) == (1, 2)
    assert nowhere(out, postgres)
    assert stored(out) == list(map(expected, given))
    assert [line["was"] for line in Files(out).lines("corrections.jsonl")] == [GONE, "ann"]
    assert json.loads(Files(out).read("summary.json")) == {"probes": 200}


def corrections():
    scorer = Scorer(**SETTINGS, plugins=[Plugin()])
    scorer.score(probes(0, 100))
    first = scorer.corrections[0]
    plain = replace(first, probe_id="p1", was="ann", now="bo", alert=in_partition(first.alert, 0))
    return [replace(plain, probe_id=PROBE), replace(plain, was=PERSON), plain]


def test_corrections_of_a_partitioned_stream_expire_with_their_probes_once_delivered(out, postgres):
    with closing(Store(out, configured(NAMES), NAMES, partitions=2, retention_seconds=10**6)) as own:
        *named, plain = corrections()
        later = replace(plain, sequence=plain.sequence + 1)
        elsewhere = replace(plain, alert=in_partition(plain.alert, 1))
        own.commit(Checkpoint(own.snapshot, corrections=[*named, later, elsewhere, plain]))
        own.set_note("sink", {"done": 4})
        own.set_note("outbox", {"sink": "corrections"})
        own.set_note("kept", [later.sequence, 0])
        own.flush()

        assert [each.id for each in own.corrections()] == [3, 4, 5]


def test_a_directory_of_format_1_is_erased(tmp_path):
    out = shutil.copytree(Path(__file__).parent / "stored/v1-killed/out", tmp_path / "out")
    assert holders(Location(str(out)), b"probe-57")

    assert cli("erase", out, "probe-57", "--json").json()["probes"] == 1
    assert not holders(Location(str(out)), b"probe-57")
    assert [row["sequence"] for row in stored(out)] == list(range(100))


def waiting_bodies(kind):
    scores = {PERSON: 3.0, "ann": 9.0, "bo": 1.0}
    if kind == "json":
        rows = [{"probe_id": own, "face": scores, "photo": f"{PERSON}.jpg"} for own in (PROBE, "p1")]
        return json.dumps(rows).encode()
    if kind == "shortlists":
        return write_stream(make_batch([PROBE, "p1"], {"face": [scores] * 2}, truth=[PERSON] * 2))
    batch = make_batch([PROBE, "p1"], {"face": np.array([[3.0, 9.0, 1.0]] * 2)}, gallery=list(scores))
    with pa.ipc.new_stream(
        sink := pa.BufferOutputStream(), batch.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


@pytest.mark.parametrize("kind", ["json", "shortlists", "dense"])
def test_a_message_that_waits_in_the_join_keeps_its_other_probes(tmp_path, kind):
    memory, names = Memory(), ["face", "iris"]
    message = Received("memory", "9", "0", 1e9, False, waiting_bodies(kind))
    progress = Progress(Ledger(), {("memory", "9"): "0"}, [Held(1, message)], {1: [PROBE, "p1"]})
    with closing(Store(tmp_path, Configuration.of(), names)) as store:
        store.commit(Checkpoint(store.snapshot, progress=progress))

    assert cli("erase", tmp_path, PERSON, PROBE, "--json").json()["messages"] == 1

    assert nowhere(Location(str(tmp_path)), None)
    memory.add(1, json.dumps([{"probe_id": "p1", "iris": {"ann": 2.0, "bo": 1.0}}]).encode())
    with serving_here(tmp_path, names, plugins=[memory], sources=["memory"]) as server:
        eventually(lambda: server.service.store.snapshot.probes)
    (answer,) = stored(tmp_path)
    assert (answer["probe_id"], answer["candidates"][0], answer["counted"]) == ("p1", "ann", names)
    assert nowhere(Location(str(tmp_path)), None)


def test_dead_letters_that_may_hold_an_id_are_emptied(out, postgres):
    bodies = [
        b'{"probe_id": "mallor\\u0079"}',
        b"not json: mallory",
        *map(waiting_bodies, ["shortlists", "dense"]),
        b"{",
    ]
    letters = [DeadLetter(Received("s", "0", "0", 0.0, False, body), "Bad.") for body in bodies]
    with closing(opened(out)) as store:
        store.commit(Checkpoint(store.snapshot, progress=Progress(Ledger(), dead_letters=letters)))

        assert Partition(store).erase([PERSON, PROBE])["dead_letters"] == 4
        assert [store.inbox.dead_letter_body(number) for number in range(1, 6)] == [b""] * 4 + [b"{"]
        assert nowhere(out, postgres)


@pytest.mark.parametrize(
    ("person", "body"),
    [
        ("José", json.dumps({"face": {"José": 1}}).encode()[:-1]),
        ("8841", b'{"probe_id": 8841, "face": {'),
        ("8841", b'{"probe_id": "p", "face": [[8841, 0.9]]}'),
        ("mallory", gzip.compress(b"mallory " * 9)),
        ("mallory", "mallory".encode("utf-16-le")),
    ],
)
def test_an_id_is_found_in_a_dead_letter_however_it_is_written(person, body):
    assert Messages(Erasure([person])).may_hold(body)


@pytest.mark.parametrize("form", ["json", "arrow"])
def test_a_small_number_leaves_only_the_waiting_rows_that_name_the_person(form):
    lists, messages = [{"8841": 0.9}, {"ann": 123456}], Messages(Erasure([8841, 123456]))
    if form == "json":
        body = json.dumps([{"probe_id": "p", "face": own, "subject": 8841} for own in lists]).encode()
        rows = json.loads(messages.erased(body))
    else:
        batch = make_batch(["p", "q"], {"face": lists}, context={"subject": [8841, 8841]})
        rows = pa.ipc.open_stream(messages.erased(write_stream(batch))).read_all().to_pylist()
    assert [row["subject"] for row in rows] == [None, 8841]
    assert ("8841" in str(rows[0]), "123456" in str(rows[1])) == (False, True)


def test_a_scorer_erases_what_it_keeps_and_saves(tmp_path):
    scorer = Scorer(**SETTINGS, plugins=[Plugin()])
    scorer.score(probes(0, 100))
    scorer.label({"p3": PERSON, PROBE: "person-4"})

    counts = scorer.erase([PERSON, PROBE])
    scorer.save(tmp_path / "saved")

    with zipfile.ZipFile(tmp_path / "saved") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert [secret.encode() in content for secret in (PERSON, PROBE, "person-4")] == [False, False, True]
    assert (counts["probes"], counts["labels"]) == (1, 2)
    assert scorer.label({PROBE: "ann", "p7": "person-7"}) == {
        "applied": 1,
        "unchanged": 0,
        "unknown": [PROBE],
    }


def test_ids_are_found_in_passed_through_columns_of_any_type(tmp_path):
    long, columns = 987654321, {}
    columns["number"] = pa.array([long, 5])
    columns["bytes"] = pa.array([b"\xff\x00zo\xc3\xab", b"x"])
    columns["list"] = pa.array([["a", "zoë"], ["zoëy"]])
    columns["pair"] = pa.array([[str(long), "a"], ["a", "b"]], pa.list_(pa.string(), 2))
    columns["struct"] = pa.array([{"who": "see zoë."}, {"who": None}])
    columns["map"] = pa.array([{"zoë": 1}, {"a": 1}], pa.map_(pa.string(), pa.int8()))
    batch = probes(1, 2).drop_columns("photo")
    for name, values in {**columns, "lane": pa.array([7, 7])}.items():
        batch = batch.append_column(name, values)
    with closing(opened(tmp_path)) as store:
        given = feed(store, batch)
        Partition(store).erase(["zoë", long, 7])
    assert stored(tmp_path) == [given[0] | dict.fromkeys(columns), given[1]]


def test_what_is_out_of_reach_is_said(tmp_path):
    with closing(Store(tmp_path, configured(NAMES, **SETTINGS), NAMES)) as store:
        feed(store, probes(0, 5))
    (tmp_path / "results" / parts.part_name(0)).unlink()

    said = cli("erase", tmp_path, "north").out
    assert "may still hold the ids: 1" in said
    assert "keep that name: 1" in said


@pytest.mark.parametrize("ids", ["ann", [], [""], [None], [True], [["a"]], ["\ud800"], range(10**12), 7])
def test_bad_ids_are_refused(ids):
    with pytest.raises(InputError):
        Scorer().erase(ids)


def test_an_erased_probe_is_served_as_an_empty_answer(tmp_path):
    with closing(Store(tmp_path, Configuration.of(), NAMES, horizon=100)) as store:
        feed(store, probes(49, 3))
        Partition(store).erase([PERSON, PROBE])

    assert "holds no probe" in cli("explain", tmp_path, PROBE).err
    assert "Nothing is left" in cli("explain", tmp_path, GONE).err
    with serving_here(tmp_path, NAMES) as server:
        rows = server.http.get("/v1/results").json()["results"]
        assert [row["probe_id"] for row in rows] == ["p49", GONE, "p51"]
        assert server.http.get(f"/v1/probes/{PROBE}").status_code == 404


@pytest.mark.parametrize("door", ["http_url", "flight_url"])
def test_the_command_erases_from_a_running_service(tmp_path, door):
    with closing(Store(tmp_path, Configuration.of(), NAMES, horizon=100)) as store:
        feed(store, probes(49, 3))
    with serving_here(tmp_path, NAMES) as server:
        assert "Probes erased: 1" in cli("erase", getattr(server, door), PERSON, PROBE).out
        assert nowhere(Location(str(tmp_path)), None)
