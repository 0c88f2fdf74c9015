"""`streamfuse serve` as a real process."""

import resource
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pyarrow.parquet as pq
import pytest
from pyarrow import flight

from tests.support.actors import survivors
from tests.support.cli import STREAMFUSE
from tests.support.probes import MATCHERS, batch, post, row, traffic
from tests.support.serving import serving, serving_here
from tests.support.waiting import eventually


def refusal(out, *options):
    addresses = ["--http", "127.0.0.1:0", "--flight", "127.0.0.1:0", "--workers", "0"]
    command = [*STREAMFUSE, "serve", "--out", out, "--matchers", "face,iris", *addresses, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    return done.stderr


@contextmanager
def idle_stream(server):
    """A Flight client that sends the probe "early", and then neither goes on nor leaves."""
    with flight.connect(server.flight_url) as client:
        writer, reader = client.do_exchange(flight.FlightDescriptor.for_command(b""))
        writer.begin(batch([]).schema)
        writer.write_batch(batch(["early"]))
        reader.read_chunk()
        yield
        with suppress(flight.FlightError):
            writer.close()


def stored_ids(out):
    return pq.read_table(out / "results")["probe_id"].to_pylist()


def test_sigterm_answers_what_was_accepted_and_exits_0_on_ray(tmp_path):
    with (
        serving(tmp_path, MATCHERS, "--deadline", 600, workers=1) as server,
        ThreadPoolExecutor(2) as threads,
        idle_stream(server),
    ):
        family = psutil.Process(server.process.pid).children(recursive=True)
        completed, abandoned = (threads.submit(post, server, row(name, "face")) for name in ("p", "q"))
        eventually(lambda: traffic(server)["pending"] == 2)
        server.process.terminate()
        eventually(lambda: server.http.get("/readyz").status_code == 503)
        assert server.http.post("/v1/probes", json=[row("new")]).status_code == 503
        post(server, row("p", "iris"))
        assert [answer.result()[0]["partial"] for answer in (completed, abandoned)] == [False, True]
        assert server.process.wait(120) == 0, server.log
    assert stored_ids(tmp_path) == ["early", "p", "q"]
    assert not survivors(family)


def test_sigterm_does_not_wait_for_the_kernels_to_compile(tmp_path):
    endless = "from streamfuse.cli import app; from streamfuse.service import warming; import time\n"
    endless += "warming.SILENT_SECONDS, warming._batches = 0, lambda: time.sleep(600); app.main()"
    options = ["--matchers=face", "--http=0", "--flight=0", "--workers=0", "--out", tmp_path]
    with subprocess.Popen(
        [sys.executable, "-c", endless, "serve", *options], stderr=subprocess.PIPE
    ) as process:
        try:
            assert b"Compiling the kernels" in process.stderr.readline()
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_restart_continues_the_stream_and_its_quarantine(tmp_path):
    out = tmp_path / "out"
    with serving(out, MATCHERS) as server:
        first = post(
            server, *(row(f"subject-{n}", "face", winner=f"subject-{n}", iris=None) for n in range(200))
        )
        server.http.post("/v1/labels", json=[{"probe_id": "subject-0", "truth": "subject-0"}])
        server.http.get("/v1/probes/subject-0")
        server.http.post("/v1/probes", json=[row("subject-x", score="subject-y")])
        assert "Another streamfuse process" in refusal(out)
        assert not [path for path in (out, *out.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077]
        eventually(lambda: "FIRING matcher_failure (iris)" in server.log)
        server.stop(signal.SIGKILL)
        assert "subject" not in server.log
    with serving(out, MATCHERS, "--top", "1") as server:
        again, new = post(server, row("subject-0", "face", winner="subject-0", iris=None), row("new"))
        assert (again, new["sequence"], new["counted"]) == (first[0], 200, ["face"])
        assert (len(again["candidates"]), len(new["candidates"])) == (2, 1)
        assert server.http.get("/v1/summary").json()["labelled"] == 1
        assert server.stop(signal.SIGINT) == 0


def test_a_full_disk_refuses_new_work_and_loses_nothing(tmp_path):
    with serving(tmp_path, MATCHERS, "--fusion", "sum") as server:  # whose state fits in the limit
        acknowledged = [post(server, row("first"))[0]["probe_id"]]
        room = (tmp_path / "state.sqlite-wal").stat().st_size + 2**20
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        for number in range(1000):
            rows = [row(f"{number}-{place}") for place in range(50)]
            if (response := server.http.post("/v1/probes", json=rows)).status_code != 200:
                break
            acknowledged += [each["probe_id"] for each in rows]
        assert (response.status_code, "retry-after" in response.headers) == (503, True)
        assert server.http.get("/readyz").status_code == 503
        assert server.http.get("/v1/summary").json()["probes"] == len(acknowledged) > 1
        assert post(server, row("first"))[0]["sequence"] == 0

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        eventually(lambda: server.http.get("/readyz").status_code == 200)
        acknowledged += [result["probe_id"] for result in post(server, *rows)]
        assert server.stop() == 0
    assert stored_ids(tmp_path) == acknowledged


def test_a_stop_on_a_full_disk_says_so_and_the_next_start_writes_the_files(tmp_path):
    with serving(tmp_path, MATCHERS) as server, idle_stream(server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        assert (server.stop(), "Error: Cannot write" in server.log) == (2, True)
    with serving_here(tmp_path, MATCHERS):
        assert stored_ids(tmp_path) == ["early"]


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--deadline", "nan"], "above 0"), (["--tls-cert", "cert.pem"], "both --tls-cert and --tls-key")],
)
def test_wrong_options_leave_no_directory(tmp_path, options, words):
    assert words in refusal(tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()
