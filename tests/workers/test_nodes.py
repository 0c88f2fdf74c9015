"""An existing cluster of a head and two worker nodes, joined by its address."""

import os
import signal
import socket
import subprocess
from importlib import import_module

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from ray._raylet import AuthenticationTokenLoader

from streamfuse import InputError, PluginError, Scorer, SettingsError, StreamfuseError
from streamfuse.connectors.files.source import open_source
from streamfuse.plugin.registry import Registry
from streamfuse_ray import RayScorer, cluster
from tests.support.cli import STREAMFUSE
from tests.support.engines import MATCHERS, assert_same, cut, opened, run, run_here, troubled_stream
from tests.support.nodes import HEALTH_CHECKS, three_nodes
from tests.support.waiting import eventually

PLUGIN = """
from streamfuse.plugin import Normalizer, hookimpl
{imports}
STREAMFUSE_API = 1

class Method(Normalizer):
    name = "{name}"
    def normalize(self, scores, rows):
        return {formula}

@hookimpl
def streamfuse_normalizers():
    return [Method]
"""

READER = """
import pyarrow as pa
from streamfuse.plugin import Reader, hookimpl

STREAMFUSE_API = 1

class Own(Reader):
    name = "own"
    def read(self, path):
        return pa.ipc.open_file(path).read_all().to_batches(max_chunksize=300)

@hookimpl
def streamfuse_readers():
    return [Own]
"""


def write_plugin(path, formula, imports=""):
    path.write_text(PLUGIN.format(name=path.stem, formula=formula, imports=imports))
    return path


def install(folder, package, version):
    """As pip would leave it."""
    write_plugin(folder / f"{package}.py", "scores / 2")
    (record := folder / f"{package}-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    (record / "entry_points.txt").write_text(f"[streamfuse]\n{package} = {package}\n")
    return folder


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """The nodes and this process have the plugin `halved`. This process has joined, as a caller might."""
    with pytest.MonkeyPatch.context() as patch:
        site = install(tmp_path_factory.mktemp("site"), "halved", "1.0")
        patch.syspath_prepend(site)
        # A killed node refuses connections, so it is noticed as quickly. A busy one is given more time.
        with three_nodes(cpus=2, settings={**HEALTH_CHECKS, "RAY_health_check_timeout_ms": "30000"}) as nodes:
            patch.setenv("RAY_AUTH_TOKEN", nodes.token)
            patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
            AuthenticationTokenLoader.instance().reset_cache()
            cluster._join(nodes.address)
            yield nodes
            ray.shutdown()
    AuthenticationTokenLoader.instance().reset_cache()


@pytest.fixture(autouse=True)
def _idle_cluster():
    """An earlier test's actors give their CPUs back a moment after they are closed."""
    if ray.is_initialized():
        eventually(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])


@pytest.fixture(scope="module")
def stream():
    return troubled_stream()


@pytest.fixture
def scores_file(stream, tmp_path):
    with pa.ipc.new_file(tmp_path / "scores.arrow", stream.schema) as file:
        file.write_batch(stream)
    return tmp_path / "scores.arrow"


@pytest.mark.parametrize("address", ["ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:port", "auto", ""])
def test_an_address_must_be_a_host_and_a_port(address):
    with pytest.raises(SettingsError, match="HOST:PORT"):
        cluster._reachable(address)


def test_an_address_where_nothing_listens_is_refused_at_once():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(StreamfuseError, match=r"^No Ray cluster answers at 127\.0\.0\.1:\d+: .*refused"):
            cluster._reachable(f"127.0.0.1:{deaf.getsockname()[1]}")


def test_plugins_of_every_origin_reach_the_actors(nodes, stream, tmp_path, monkeypatch):
    # Neither of these two modules can be imported on the nodes.
    (tmp_path / "loose_helper.py").write_text("def triple(scores): return 3 * scores")
    write_plugin(tmp_path / "loose.py", "triple(scores)", "from loose_helper import triple")
    monkeypatch.syspath_prepend(tmp_path)
    loose, file = import_module("loose"), write_plugin(tmp_path / "from_file.py", "scores + 1")
    chosen = zip(MATCHERS, ["halved", "from_file", "loose", loose.Method()], strict=True)
    settings = {"plugins": [file, loose], "matchers": {name: {"normalizer": how} for name, how in chosen}}
    with RayScorer(workers=1, **settings) as scorer:
        assert scorer.score(stream[:50]) == Scorer(**settings).score(stream[:50])
    assert ray.is_initialized()  # the connection was the caller's


def test_a_node_with_other_plugins_is_refused_by_name(nodes, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(install(install(tmp_path, "halved", "2.0"), "novel", "0.1"))
    with pytest.raises(PluginError) as refusal:
        opened(1, nodes.address)
    assert str(refusal.value) == (
        f"The Ray node {socket.gethostname()} (127.0.0.1) cannot be used. "
        "It lacks halved (halved 2.0), novel (novel 0.1). Only it has halved (halved 1.0). "
        "Install the same versions of streamfuse and its plugins on every node."
    )


def test_a_process_uses_one_cluster_at_a_time(nodes):
    with pytest.raises(SettingsError, match=f"connected to the Ray cluster at {nodes.address}"):
        RayScorer(address="127.0.0.1:1")


def test_the_command_line_joins_with_the_token_and_only_with_it(nodes, stream, scores_file, tmp_path):
    (tmp_path / "own.py").write_text(READER)
    command = [*STREAMFUSE, "run", scores_file, "--format=own", "--plugin", tmp_path / "own.py"]
    command += ["--address", nodes.address, "--workers=1", "--out", tmp_path / "out"]

    refused = subprocess.run(
        command, env={**os.environ, "RAY_AUTH_TOKEN": "no"}, capture_output=True, text=True
    )
    assert refused.returncode == 2
    assert f"Error: The Ray cluster at {nodes.address} needs its token" in refused.stderr
    assert "Traceback" not in refused.stderr

    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    found = pq.read_table(tmp_path / "out" / "results")
    assert found["scores"].to_pylist() == Scorer().score(stream)["scores"].to_pylist()


def test_a_node_killed_mid_stream_loses_nothing(nodes, stream, scores_file, tmp_path, caplog):
    """Last, because the cluster is smaller afterwards."""
    chunks = list(open_source([scores_file], Registry(), batch_size=50).chunks())

    def disturbed():
        yield from chunks[:15]
        nodes.signal(0, signal.SIGKILL)
        yield from chunks[15:]

    with opened(2, nodes.address) as engine:
        found = run(engine, disturbed())
        assert "A scoring actor died" in caplog.text
        assert found.results["sequence"].to_pylist() == list(range(len(stream)))
        assert_same(found, run_here(engine, cut(stream, 50)))

        scores_file.unlink()  # as on a node that never had it
        with pytest.raises(
            InputError, match=r"^The Ray node .* cannot read .*scores\.arrow.* same path on every"
        ):
            run(engine, chunks)
