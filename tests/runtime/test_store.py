import json
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, SettingsError, make_batch
from streamfuse.errors import StorageError
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store, StoreReader, parts


def open_store(directory, names=("face",), settings=None, **options):
    configuration = Configuration.of({"rules": {"system_error": {"window": 10}}}, settings or {})
    return Store(directory, configuration, names, **options)


def probes(first, size, mislabelled=False):
    scores = np.random.default_rng(first).normal(size=(size, 40))
    scores[:, 7] = 50
    ids = [f"p{number}" for number in range(first, first + size)]
    return make_batch(ids, {"face": scores}, truth=["8" if mislabelled else "7"] * size)


def feed(store, *batches):
    return [row for results in Partition(store).process(batches) for row in results.to_pylist()]


def crash(store):
    store._opened.close()


def stored(directory):
    return pq.read_table(directory / "results").to_pylist()


def test_a_new_directory_reads_as_an_empty_table(tmp_path):
    open_store(tmp_path).close()
    assert pq.read_table(tmp_path / "results").select(["sequence", "candidates"]).num_rows == 0
    assert (tmp_path / "alerts.jsonl").read_text() == ""


def test_committed_results_alerts_and_state_survive_a_crash(tmp_path):
    store = open_store(tmp_path)
    given = feed(store, probes(0, 5), probes(5, 8, mislabelled=True))
    crash(store)
    (tmp_path / "alerts.jsonl").write_text('{"rule": "sys')
    with closing(open_store(tmp_path)) as store:
        given += feed(store, probes(13, 20))
    assert stored(tmp_path) == given
    alerts = [json.loads(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()]
    changes = [(alert["state"], alert["sequence"]) for alert in alerts if alert["rule"] == "system_error"]
    assert changes == [("firing", 9), ("resolved", 20)]
    assert json.loads((tmp_path / "summary.json").read_text())["rank1"] == 25 / 33


def test_a_part_written_just_before_a_crash_is_not_duplicated(tmp_path, monkeypatch):
    store = open_store(tmp_path)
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
    assert stored(tmp_path) == given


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


def test_answers_are_found_in_parts_and_in_the_journal_within_the_horizon(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "ROW_GROUP_BYTES", 1)
    with closing(open_store(tmp_path, horizon=10)) as store:
        given = feed(store, probes(0, 4), probes(4, 4))
        store.flush()
        given += feed(store, probes(8, 4))
        assert store.sequences(["p1", "p2", "p11", "nobody"]) == {"p2": 2, "p11": 11}
        order = [11, 2, 7, 2, 8]
        assert store.results(order).to_pylist() == [given[sequence] for sequence in order]
        with closing(StoreReader.read(tmp_path)) as reader:
            assert reader.search("p1").to_pylist() == [given[1]]
            assert reader.search("p9").to_pylist() == [given[9]]


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_part_that_was_moved_or_cut_short_is_named(tmp_path, spoil):
    with closing(open_store(tmp_path)) as store:
        feed(store, probes(0, 4))
        store.flush()
        spoil(parts.part_path(tmp_path / "results", 0))
        for read in (lambda: store.results([2]), lambda: list(store.written(["probe_id"]))):
            with pytest.raises(StorageError, match=r"part-0+\.parquet is missing or damaged"):
                read()


def test_late_labels_reach_accuracy_once_and_survive_a_restart(tmp_path):
    def label(store, sequence, truth):
        partition = Partition(store)
        partition.label({f"p{sequence}": truth})
        return partition.summary()["labelled"], partition.summary()["rank1"]

    with closing(open_store(tmp_path, horizon=9)) as store:
        feed(store, probes(0, 4))
        assert label(store, 1, "3") == (4, 0.75)
    with closing(open_store(tmp_path, horizon=9)) as store:
        assert label(store, 1, "3") == (4, 0.75)
        assert label(store, 1, None) == (3, 1.0)
        assert label(store, 1, "7") == (4, 1.0)


def test_columns_that_appear_later_are_readable_and_a_change_of_type_is_refused(tmp_path):
    with closing(open_store(tmp_path)) as store:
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
    assert [(row["gate"], row["lane"]) for row in stored(tmp_path)] == [(None, None), ("north", 4)]


def test_a_second_writer_is_refused(tmp_path):
    with closing(open_store(tmp_path)), pytest.raises(StorageError, match="Another streamfuse process"):
        open_store(tmp_path)


def test_a_run_does_not_continue_a_live_stream(tmp_path):
    with closing(open_store(tmp_path)) as store:
        given = feed(store, probes(0, 3))

    with pytest.raises(SettingsError, match="belongs to `streamfuse serve`"):
        open_store(tmp_path, source="files")
    assert stored(tmp_path) == given


def test_a_live_stream_may_change_every_threshold_and_the_rejections_that_go_with_them(tmp_path):
    for first, level in [(0, 5.0), (3, 9.0)]:
        settings = {
            "threshold": level,
            "matchers": {"face": {"threshold_without": level + 1}},
            "rules": {"system_error": {"expected_rejections": level / 1000}},
        }
        with closing(open_store(tmp_path, settings=settings)) as store:
            feed(store, probes(first, 3))
    assert len(stored(tmp_path)) == 6


def test_a_plugin_that_has_changed_is_pointed_out_but_an_upgrade_is_not(tmp_path, caplog, monkeypatch):
    for first, (release, mine) in enumerate([("1", "a"), ("2", "a"), ("2", "b")]):
        monkeypatch.setattr("streamfuse.runtime.store.store.version", lambda _, release=release: release)
        plugins = [f"streamfuse_builtin (streamfuse {release})", f"mine.py (file {mine})"]
        monkeypatch.setattr(Registry, "origins", plugins)
        with closing(open_store(tmp_path)) as store:
            feed(store, probes(first, 1))
        assert len(caplog.messages) == (mine == "b")
    assert "mine.py (file a) has changed" in caplog.text


@pytest.mark.parametrize("name", ["__filename", "__fragment_index", "__batch_index", "__last_in_fragment"])
def test_a_column_named_like_one_of_pyarrows_own_leaves_the_folder_readable(tmp_path, name):
    with closing(open_store(tmp_path)) as store:
        feed(store, probes(0, 1).append_column(name, pa.array(["x"])))
    assert stored(tmp_path)[0][f"input_{name}"] == "x"


def test_each_answer_is_traced_to_the_settings_of_its_time(tmp_path):
    for first, threshold in [(0, 5.0), (3, 9.0)]:
        with closing(open_store(tmp_path, settings={"threshold": threshold})) as store:
            feed(store, probes(first, 3))
    with closing(StoreReader.read(tmp_path)) as reader:
        early, late = reader.audit(2), reader.audit(3)
    assert (early["settings"]["threshold"], late["settings"]["threshold"]) == (5.0, 9.0)
    assert early["time"] < late["time"]
    assert any(origin.startswith("streamfuse_builtin (streamfuse ") for origin in late["plugins"])


@pytest.mark.parametrize(("retention", "kept"), [(None, 6), (3600, 6), (0, 2)])
def test_only_retention_deletes_results(tmp_path, retention, kept):
    with closing(open_store(tmp_path, horizon=100, retention_seconds=retention)) as store:
        feed(store, probes(0, 4))
        store.flush()
        feed(store, probes(4, 2))
        store.flush()
        assert len(stored(tmp_path)) == len(store.sequences([f"p{number}" for number in range(6)])) == kept


def test_an_expired_id_is_in_none_of_the_files_of_a_running_stream(tmp_path):
    def holders():
        return [
            path.name for path in tmp_path.rglob("*") if path.is_file() and b"mallory" in path.read_bytes()
        ]

    with closing(open_store(tmp_path, horizon=10_000, retention_seconds=0)) as store:
        feed(store, probes(0, 900).set_column(0, "probe_id", [f"mallory-{n}" for n in range(900)]))
        Partition(store).label({"mallory-1": "mallory"})
        store.flush()
        assert holders()
        feed(store, probes(900, 3))
        store.flush()

        assert holders() == []


def test_a_row_that_was_deleted_by_hand_is_not_answered_with_its_neighbour(tmp_path):
    with closing(open_store(tmp_path)) as store:
        given = feed(store, probes(0, 4))
        store.flush()
        path = parts.part_path(tmp_path / "results", 0)
        pq.write_table(pq.read_table(path).take([0, 2, 3]), path)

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
