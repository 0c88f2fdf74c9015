import json
import resource
import sqlite3
import stat
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, SettingsError
from streamfuse.errors import StorageError
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.sources.progress import DeadLetter, Held, Ledger, Progress, Received
from streamfuse.runtime.store import Store, StoreReader, exports, parts
from tests.support.stored import crash, feed, open_store, probes, stored
from tests.support.stores import Files, holders

FIRST_PART = f"results/{parts.part_name(0)}"


def test_a_new_directory_reads_as_an_empty_table(out):
    open_store(out).close()
    assert Files(out).table().select(["sequence", "candidates"]).num_rows == 0
    assert Files(out).read("alerts.jsonl") == b""


def test_committed_results_alerts_and_state_survive_a_crash(out):
    store = open_store(out)
    given = feed(store, probes(0, 5), probes(5, 8, mislabelled=True))
    crash(store)
    Files(out).write("alerts.jsonl", b'{"rule": "sys')
    with closing(open_store(out)) as store:
        given += feed(store, probes(13, 20))
    assert stored(out) == given
    alerts = Files(out).lines("alerts.jsonl")
    changes = [(alert["state"], alert["sequence"]) for alert in alerts if alert["rule"] == "system_error"]
    assert changes == [("firing", 9), ("resolved", 20)]
    assert json.loads(Files(out).read("summary.json"))["rank1"] == 25 / 33


def test_a_part_written_just_before_a_crash_is_not_duplicated(out, monkeypatch):
    store = open_store(out)
    given = feed(store, probes(0, 5))
    write_part = parts.write_part

    def write_then_fail(*arguments):
        write_part(*arguments)
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(parts, "write_part", write_then_fail)
        with pytest.raises(StorageError, match="No space"):
            store.flush()
    given += feed(store, probes(5, 5))
    store.close()
    assert stored(out) == given


def test_a_commit_that_does_not_fit_on_the_disk_changes_nothing(tmp_path):
    with closing(open_store(tmp_path, horizon=100)) as store:
        given = feed(store, probes(0, 5))
        store._database.query("PRAGMA max_page_count = 1")
        with pytest.raises(StorageError, match="full"):
            feed(store, probes(5, 500))
        assert store.snapshot.probes == 5
        assert store.sequences(["p4", "p5"]) == {"p4": 4}
        store._database.query("PRAGMA max_page_count = 100000")
        given += feed(store, probes(5, 3))
    assert stored(tmp_path) == given


def test_answers_are_found_in_parts_and_in_the_journal_within_the_horizon(out, monkeypatch):
    monkeypatch.setattr(parts, "ROW_GROUP_BYTES", 1)
    with closing(open_store(out, horizon=10)) as store:
        given = feed(store, probes(0, 4), probes(4, 4))
        store.flush()
        given += feed(store, probes(8, 4))
        assert store.sequences(["p1", "p2", "p11", "nobody"]) == {"p2": 2, "p11": 11}
        order = [11, 2, 7, 2, 8]
        assert store.results(order).to_pylist() == [given[sequence] for sequence in order]
        with closing(StoreReader.read(out)) as reader:
            assert reader.search("p1").to_pylist() == [given[1]]
            assert reader.search("p9").to_pylist() == [given[9]]


@pytest.mark.parametrize(
    "spoil", [Files.remove, lambda files, name: files.write(name, files.read(name)[:-9])]
)
def test_a_part_that_was_moved_or_cut_short_is_named(out, spoil):
    with closing(open_store(out)) as store:
        feed(store, probes(0, 4))
        store.flush()
        spoil(Files(out), FIRST_PART)
        for read in (lambda: store.results([2]), lambda: list(store.written(["probe_id"]))):
            with pytest.raises(StorageError, match=r"part-0+\.parquet is missing or damaged"):
                read()


def test_late_labels_reach_accuracy_once_and_survive_a_restart(out):
    def label(store, sequence, truth):
        partition = Partition(store)
        partition.label({f"p{sequence}": truth})
        return partition.summary()["labelled"], partition.summary()["rank1"]

    with closing(open_store(out, horizon=9)) as store:
        feed(store, probes(0, 4))
        assert label(store, 1, "3") == (4, 0.75)
    with closing(open_store(out, horizon=9)) as store:
        assert label(store, 1, "3") == (4, 0.75)
        assert label(store, 1, None) == (3, 1.0)
        assert label(store, 1, "7") == (4, 1.0)


def test_columns_that_appear_later_are_readable_and_a_change_of_type_is_refused(out):
    with closing(open_store(out)) as store:
        feed(store, probes(0, 1).append_column("gate", pa.nulls(1)))
        store.flush()
        feed(
            store,
            probes(1, 1).append_column("gate", pa.array(["north"])).append_column("lane", pa.array([4])),
        )
        with pytest.raises(InputError, match="'gate' holds int64, but held string"):
            feed(store, probes(2, 1).append_column("gate", pa.array([3])))
        with pytest.raises(InputError, match="Parquet cannot store"):
            feed(store, probes(2, 1).append_column("empty", pa.array([{}], pa.struct([]))))
    assert [(row["gate"], row["lane"]) for row in stored(out)] == [(None, None), ("north", 4)]


def test_a_second_writer_is_refused(tmp_path):
    with closing(open_store(tmp_path)), pytest.raises(StorageError, match="Another streamfuse process"):
        open_store(tmp_path)


def test_a_run_does_not_continue_a_live_stream(out):
    with closing(open_store(out)) as store:
        given = feed(store, probes(0, 3))

    with pytest.raises(SettingsError, match="belongs to `streamfuse serve`"):
        open_store(out, source="files")
    assert stored(out) == given


def test_a_live_stream_may_change_every_threshold_and_the_rejections_that_go_with_them(out):
    for first, level in [(0, 5.0), (3, 9.0)]:
        settings = {
            "threshold": level,
            "matchers": {"face": {"threshold_without": level + 1}},
            "rules": {"system_error": {"expected_rejections": level / 1000}},
        }
        with closing(open_store(out, settings=settings)) as store:
            feed(store, probes(first, 3))
    assert len(stored(out)) == 6


def test_a_plugin_that_has_changed_is_pointed_out_but_an_upgrade_is_not(out, caplog, monkeypatch):
    for first, (release, mine) in enumerate([("1", "a"), ("2", "a"), ("2", "b")]):
        monkeypatch.setattr("streamfuse.runtime.store.store.version", lambda _, release=release: release)
        plugins = [f"streamfuse_builtin (streamfuse {release})", f"mine.py (file {mine})"]
        monkeypatch.setattr(Registry, "origins", plugins)
        with closing(open_store(out)) as store:
            feed(store, probes(first, 1))
        assert len(caplog.messages) == (mine == "b")
    assert "mine.py (file a) has changed" in caplog.text


@pytest.mark.parametrize("name", ["__filename", "__fragment_index", "__batch_index", "__last_in_fragment"])
def test_a_column_named_like_one_of_pyarrows_own_leaves_the_folder_readable(out, name):
    with closing(open_store(out)) as store:
        feed(store, probes(0, 1).append_column(name, pa.array(["x"])))
    assert stored(out)[0][f"input_{name}"] == "x"


def test_each_answer_is_traced_to_the_settings_of_its_time(out):
    for first, threshold in [(0, 5.0), (3, 9.0)]:
        with closing(open_store(out, settings={"threshold": threshold})) as store:
            feed(store, probes(first, 3))
    with closing(StoreReader.read(out)) as reader:
        early, late = reader.audit(2), reader.audit(3)
    assert (early["settings"]["threshold"], late["settings"]["threshold"]) == (5.0, 9.0)
    assert early["time"] < late["time"]
    assert any(origin.startswith("streamfuse_builtin (streamfuse ") for origin in late["plugins"])


@pytest.mark.parametrize(("retention", "kept"), [(None, 6), (3600, 6), (0, 2)])
def test_only_retention_deletes_results(out, retention, kept):
    with closing(open_store(out, horizon=100, retention_seconds=retention)) as store:
        feed(store, probes(0, 4))
        store.flush()
        feed(store, probes(4, 2))
        store.flush()
        assert len(stored(out)) == len(store.sequences([f"p{number}" for number in range(6)])) == kept


def test_an_expired_id_is_in_none_of_the_files_of_a_running_stream(out, postgres):
    with closing(open_store(out, horizon=10_000, retention_seconds=0)) as store:
        feed(store, probes(0, 900).set_column(0, "probe_id", [f"mallory-{n}" for n in range(900)]))
        Partition(store).label({"mallory-1": "mallory"})
        store.flush()
        assert holders(out, b"mallory", postgres)
        feed(store, probes(900, 3))
        store.flush()

        assert holders(out, b"mallory", postgres) == []


def test_a_row_that_was_deleted_by_hand_is_not_answered_with_its_neighbour(out):
    with closing(open_store(out)) as store:
        given = feed(store, probes(0, 4))
        store.flush()
        files = Files(out)
        pq.write_table(
            files.table(FIRST_PART).take([0, 2, 3]), f"{files.root}/{FIRST_PART}", filesystem=files.filesystem
        )

        assert store.results([3, 2]).to_pylist() == [given[3], given[2]]
        with pytest.raises(StorageError, match="sequence 1 has been deleted"):
            store.results([1])


def test_only_the_owner_can_read_the_output(tmp_path):
    with closing(open_store(tmp_path / "out")) as store:
        feed(store, probes(0, 12, mislabelled=True))
        store.flush()
        paths = [tmp_path / "out", *(tmp_path / "out").rglob("*")]
        assert len(paths) > 6
        assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)


def test_a_newer_format_is_refused(tmp_path):
    open_store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="format 99"):
        open_store(tmp_path)


def test_any_text_serves_as_an_id_or_a_segment(out):
    long = np.random.default_rng(0).bytes(6000).hex()
    ids = ["a\x00b", "a\x01\x02b", "a", "'; --?%s", '{"NULL"}\\', "NULL", "é", long]
    batch = probes(0, len(ids)).set_column(0, "probe_id", ids).append_column("site", [ids[0]] * len(ids))
    with closing(open_store(out, settings={"by": "site"}, horizon=100)) as store:
        feed(store, batch)
        Partition(store).label({"a": "x\x00y"})
        store.flush()

        assert store.sequences(ids) == {probe_id: sequence for sequence, probe_id in enumerate(ids)}
        assert store.labelled_results([2])["truth"].to_pylist() == ["x\x00y"]
        assert sum(minute["probes"] for minute in store.history(0, 2**40, 60, ids[0])) == len(ids)


def test_messages_positions_and_digests_come_back_after_a_crash(out):
    message = Received("nats", "0", "41", 1.5, False, b"\x00body")
    progress = Progress(
        Ledger(clock=2.0), {("nats", "0"): "42"}, [Held(1, message), Held(2, message)], {1: ["p"]}
    )
    progress.dead_letters += [DeadLetter(message, "No.")] * 2
    store = open_store(out, horizon=10)
    partition = Partition(store)
    partition.digests = lambda probe_id: {"face": 2**63}
    list(partition.process([probes(0, 2)]))
    store.add_digests({"p1": {"face": 0, "iris": 5}, "nobody": {"iris": 1}})
    store.commit(Checkpoint(store.snapshot, progress=progress))
    store.commit(Checkpoint(store.snapshot, progress=Progress(progress.ledger, released=[2])))
    crash(store)

    with closing(open_store(out)) as store:
        assert list(store.inbox.held()) == [(Held(1, message), ["p"])]
        assert (store.inbox.positions(), store.inbox.ledger()) == (progress.positions, progress.ledger)
        assert [(own["id"], own["bytes"]) for own in store.inbox.dead_letters(1, 9)] == [(2, 5)]
        assert store.inbox.dead_letter_body(1) == message.body
        assert store.recent(["p1", "nobody"]) == {"p1": (1, {"face": 2**63, "iris": 5})}


def test_a_long_journal_becomes_several_parts_that_expire_apart(out, monkeypatch):
    monkeypatch.setattr(exports, "PART_BYTES", 1)
    with closing(open_store(out, retention_seconds=0)) as store:
        given = [
            row
            for own in Partition(store, None, 60).process([probes(0, 2), probes(2, 2)])
            for row in own.to_pylist()
        ]
        store.set_note("sink", {"done": 1})
        store.set_note("outbox", {"sink": "results"})
        store.flush()
        store.flush()

        assert stored(out) == given[2:]
        assert store.audit(2)["plan"]["version"] == 0


def test_sqlite_is_refused_without_a_write_ahead_log(tmp_path, monkeypatch):
    connect = sqlite3.connect
    # The file system layer that SQLite offers for network shares, which has no shared memory.
    monkeypatch.setattr(sqlite3, "connect", lambda path, **how: connect(f"{path}&vfs=unix-dotfile", **how))
    with pytest.raises(StorageError, match="needs a local disk"):
        open_store(tmp_path)


@pytest.mark.parametrize("stop", [Store.close, crash])
def test_a_restart_on_a_full_disk_reads_what_is_stored_and_commits_once_there_is_room(tmp_path, stop):
    store = open_store(tmp_path, horizon=10)
    given = feed(store, probes(0, 3))
    store.set_note("outbox", {})
    stop(store)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        store = open_store(tmp_path, settings={"top": 2}, horizon=10)
        store.set_note("outbox", {})
        found = store.results([store.sequences(["p1"])["p1"]]).to_pylist()
        with pytest.raises(StorageError):
            store.commit(Checkpoint(store.snapshot))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with closing(store):
        given += feed(store, probes(3, 1))
        assert store.audit(3)["change"]["changes"] == {"top": 2}
    assert (found, stored(tmp_path)) == (given[1:2], given)
