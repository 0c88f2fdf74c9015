"""A stream in PostgreSQL, while owners, the database and S3 come and go."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import psutil
import psycopg
import pytest

from streamfuse.errors import FencedError, SettingsError, StorageError
from streamfuse.runtime.store import Location, StoreReader
from streamfuse.runtime.store.connection import Connection
from streamfuse.runtime.store.filesystems import open_filesystem
from tests.support.cli import cli
from tests.support.programs import free_address
from tests.support.serving import serving_here
from tests.support.stored import crash, feed, open_store, probes, stored
from tests.support.stores import PASSWORD, Files, holders
from tests.support.waiting import eventually

SWITCH = "AWS_EC2_METADATA_DISABLED"

on_both = pytest.mark.parametrize("out", ["postgres", "postgres-s3"], indirect=True)
on_disk = pytest.mark.parametrize("out", ["postgres"], indirect=True)
on_s3 = pytest.mark.parametrize("out", ["postgres-s3"], indirect=True)


@pytest.fixture(scope="module")
def former(s3):
    command = [sys.executable, "-m", "tests.runtime.former_owner"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


@on_both
@pytest.mark.parametrize(
    "step",
    [("commit", ""), ("draft", "part"), ("move", "part"), ("move", "alerts"), ("move", "summary")],
    ids="-".join,
)
def test_a_frozen_owner_keeps_nobody_out_and_spoils_nothing_when_it_wakes(out, former, step):
    print(json.dumps([out.out, out.database, *step]), file=former.stdin, flush=True)
    eventually(lambda: psutil.Process(former.pid).status() == psutil.STATUS_STOPPED)
    files = Files(out)
    try:
        with closing(open_store(out)) as store:
            feed(store, probes(12, 20))
        before = {name: files.read(name) for name in files.names()}
    finally:
        former.send_signal(signal.SIGCONT)

    assert json.loads(former.stdout.readline()) == ["FencedError", True]
    assert {name: files.read(name) for name in files.names()} == before
    assert [row["probe_id"] for row in stored(out)] == [f"p{number}" for number in range(32)]
    assert json.loads(before["summary.json"])["probes"] == 32
    states = [alert["state"] for alert in files.lines("alerts.jsonl") if alert["rule"] == "system_error"]
    assert states == ["firing", "resolved"]


@on_disk
@pytest.mark.parametrize(
    "write",
    [
        lambda store: feed(store, probes(9, 1)),
        lambda store: store.set_note("a", 1),
        lambda store: store.flush(),
    ],
)
def test_every_write_of_a_former_owner_is_refused(out, write):
    with closing(open_store(out)) as old:
        given = feed(old, probes(0, 2))
        with closing(open_store(out)) as new:
            with pytest.raises(FencedError):
                write(old)
            assert (old.fenced, new.fenced, new.note("a")) == (True, False, None)
    assert stored(out) == given


@on_disk
def test_a_start_that_is_refused_shuts_nobody_out(out):
    with closing(open_store(out)) as store:
        feed(store, probes(0, 2))
        with pytest.raises(SettingsError):
            open_store(out, partitions=2)
        feed(store, probes(2, 2))


@on_disk
def test_calls_fail_while_the_database_is_down_and_work_again_after(out, postgres):
    with closing(open_store(out, horizon=10)) as store:
        given = feed(store, probes(0, 2))
        postgres.kill()
        try:
            for call in (lambda: feed(store, probes(2, 2)), store.flush, lambda: store.sequences(["p0"])):
                with pytest.raises(StorageError, match="Cannot use the database"):
                    call()
        finally:
            postgres.start()
        given += feed(store, probes(2, 2))
        postgres.restart()  # unnoticed, this time
        given += feed(store, probes(4, 2))
    assert stored(out) == given


@on_disk
def test_a_frozen_database_does_not_hang_a_commit(out, postgres, monkeypatch):
    with closing(open_store(out)) as store:
        with monkeypatch.context() as patch, postgres.frozen():
            patch.setattr(Connection, "patience", 0.3)
            with pytest.raises(StorageError, match="does not answer"):
                feed(store, probes(0, 2))
        given = feed(store, probes(2, 2))
    assert stored(out) == given


@on_disk
@pytest.mark.parametrize("arrived", [False, True])
def test_memory_and_database_never_disagree_after_a_commit_is_cut_off(out, monkeypatch, arrived):
    send = Connection.send

    def cut_off(self, statements):
        if statements[-1].text != "COMMIT":
            return send(self, statements)
        if arrived:
            send(self, statements)
        self.close()
        raise psycopg.OperationalError("lost")

    with closing(open_store(out)) as store:
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "send", cut_off)
            with pytest.raises(StorageError):
                feed(store, probes(0, 2))
        assert store.fenced == arrived
        if not arrived:
            feed(store, probes(0, 2))
    with closing(open_store(out)) as store:
        feed(store, probes(2, 1))
    assert [row["probe_id"] for row in stored(out)] == ["p0", "p1", "p2"]


@on_disk
def test_a_commit_takes_two_round_trips(out, monkeypatch):
    send, trips = Connection.send, []
    with closing(open_store(out, horizon=100)) as store:
        monkeypatch.setattr(Connection, "send", lambda *given: trips.append(1) or send(*given))
        feed(store, probes(0, 50))
        assert len(trips) == 2


@on_s3
def test_commits_and_a_restart_go_on_while_s3_is_away(out, s3):
    store = open_store(out)
    given = feed(store, probes(0, 2))
    s3.kill()
    try:
        with pytest.raises(StorageError, match="Cannot write"):
            store.flush()
        given += feed(store, probes(2, 2))
        crash(store)
        store = open_store(out)
        given += feed(store, probes(4, 2))
    finally:
        s3.start()
    store.close()
    assert stored(out) == given


@on_disk
def test_every_spelling_of_a_folder_finds_its_stream(out, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(out.local)
    monkeypatch.chdir(tmp_path)
    for first, spelling in enumerate([out.out, "./out/", "link", out.local.as_uri()]):
        with closing(open_store(replace(out, out=spelling))) as store:
            feed(store, probes(first, 1))
    assert len(stored(out)) == 4


@on_s3
def test_credentials_in_an_address_are_never_stored_or_shown(out, postgres, s3, monkeypatch, caplog):
    with closing(open_store(out)) as store:
        feed(store, probes(0, 1))
    with monkeypatch.context() as patch:
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        patch.setenv("AWS_ENDPOINT_URL", f"http://{s3.address}")
        spelled = replace(out, out=f"{out.root.replace('//', f'//streamfuse:{PASSWORD}@')}/")
        with closing(open_store(spelled)) as store:
            feed(store, probes(1, 1))
        assert "holds no probe" in (said := cli("explain", spelled.out, "x", "--store", out.database).err)

    assert len(stored(out)) == 2
    assert holders(out, PASSWORD.encode(), postgres) == []
    assert PASSWORD not in said + caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@{}/db",
        "postgresql://me:a@s3cret@{}/db",
        "postgresql://me:s3cret/x@{}/db",
        "postgresql://me:s3cret%zz@{}/db",
        "mysql://me:s3cret@{}/db",
    ],
)
def test_no_error_quotes_a_password(tmp_path, url):
    outcome = cli("explain", tmp_path, "p", "--store", url.format(free_address()))
    assert outcome.status == 2
    assert "s3cret" not in outcome.err


@on_disk
def test_files_of_another_stream_are_left_alone(out, tmp_path):
    with closing(open_store(out)) as store:
        given = feed(store, probes(0, 1))
    open_store(tmp_path / "sqlite").close()
    shutil.copytree(out.local, tmp_path / "copy")

    for place, complaint in [
        (out.local, "kept in PostgreSQL"),
        (replace(out, out=str(tmp_path / "copy")), "began with another database or another --out"),
        (replace(out, out=str(tmp_path / "sqlite")), "holds state.sqlite"),
    ]:
        with pytest.raises(StorageError, match=complaint):
            open_store(place)
    with pytest.raises(StorageError, match="holds no stream"):
        StoreReader.read(replace(out, out=str(tmp_path / "copy")))
    assert stored(out) == given
    shutil.rmtree(out.local)
    with pytest.raises(StorageError, match=f"drop the schema {out.schema}"):
        open_store(out)


def test_a_remote_out_needs_a_database():
    with pytest.raises(SettingsError, match="SQLite needs a local disk"):
        open_store(Location(f"s3://bucket/gates?endpoint_override={free_address()}"))


@pytest.mark.parametrize(("consent", "disabled"), [("", "true"), ("true", None)])
def test_the_metadata_address_is_switched_off_before_a_client_is_made(monkeypatch, consent, disabled):
    seen = []
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", lambda **_: seen.append(os.environ.get(SWITCH)))
    monkeypatch.setattr(os, "environ", {"STREAMFUSE_CLOUD_METADATA": consent})
    open_filesystem(Location("s3://bucket/gates"))
    assert seen == [disabled]


@pytest.mark.parametrize("uri", ["gs://bucket/gates", "abfs://gates@account.dfs.core.windows.net/"])
def test_other_clouds_need_consent_to_ask_theirs(monkeypatch, uri):
    monkeypatch.setattr("pyarrow.fs.FileSystem", None)
    monkeypatch.setattr(os, "environ", {})
    with pytest.raises(SettingsError, match="STREAMFUSE_CLOUD_METADATA"):
        open_filesystem(Location(uri))


@on_disk
def test_an_idle_service_is_not_ready_while_its_database_is_down(out, postgres, caplog):
    with serving_here(out, ["face"]) as server:
        postgres.kill()
        try:
            eventually(lambda: server.http.get("/readyz").status_code == 503)
        finally:
            postgres.start()
        eventually(lambda: server.http.get("/readyz").status_code == 200)
    assert "New work is refused" in caplog.text
