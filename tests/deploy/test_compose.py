"""The Compose file as Compose itself reads it, checked against the programs that it starts."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import ray.scripts.scripts
import yaml

from streamfuse.plugin import Sink, Source
from streamfuse.plugin.registry import Registry
from tests.deploy.manifests import parsed, served
from tests.support.brokers import Nats
from tests.support.programs import DEPLOY, program

VARIABLES = {
    "STREAM": "gate",
    "MATCHERS": "face,finger",
    "STREAMFUSE_TOKEN": "5e5a3e",
    "RAY_AUTH_TOKEN": "7a7",
    "STORE_PASSWORD": "pa55",
}


def config(variables):
    command = [program("docker-compose"), f"--file={DEPLOY / 'compose.yaml'}", "config", "--format=json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def compose():
    done = config(VARIABLES | {"PARTITIONS": "3"})
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def options(compose):
    return served(compose["services"]["streamfuse"]["command"])


@pytest.mark.parametrize("missing", VARIABLES)
def test_no_name_or_secret_has_a_default(missing):
    done = config({name: value for name, value in VARIABLES.items() if name != missing})
    assert done.returncode
    assert f"Set {missing} to" in done.stderr


def test_the_doors_are_alike_and_meet_the_ray_nodes_and_the_database(compose, options):
    services = compose["services"]
    assert services["streamfuse"] | {"ports": None} == services["streamfuse-2"] | {"ports": None}
    assert services["streamfuse"]["image"] == f"streamfuse:{version('streamfuse')}"
    head, worker = (
        parsed(ray.scripts.scripts.start, services[name]["command"][2:])
        for name in ("ray-head", "ray-worker")
    )
    assert options["address"] == worker["address"] == f"ray-head:{head['port']}"
    assert (head["num_cpus"], worker["num_cpus"], options["partitions"]) == (0, 1, 3)

    store = urlsplit(services["streamfuse"]["environment"]["STREAMFUSE_STORE"])
    login = services[store.hostname]["environment"]
    assert (store.username, store.password) == (login["POSTGRES_USER"], login["POSTGRES_PASSWORD"])


def test_the_partitions_nodes_have_the_object_stores_login_and_the_doors_files(compose):
    door, worker = compose["services"]["streamfuse"], compose["services"]["ray-worker"]
    server = compose["services"][urlsplit(worker["environment"]["AWS_ENDPOINT_URL"]).hostname]
    assert server["environment"].items() < worker["environment"].items()
    assert worker["secrets"] == door["secrets"]


def test_prometheus_scrapes_every_door_under_the_streams_name(compose, options):
    (job,) = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    assert job["authorization"]["credentials_file"] == str(options["token_file"])
    (given,) = compose["services"]["prometheus"]["configs"]
    assert job["file_sd_configs"] == [{"files": [f"/{given['source']}"]}]
    doors = [name for name, own in compose["services"].items() if "serve-on-ray" in (own["command"] or ())]
    assert yaml.safe_load(compose["configs"][given["source"]]["content"]) == [
        {
            "targets": [options["http"].replace("0.0.0.0", door) for door in doors],
            "labels": {"stream": "gate"},
        }
    ]
    assert options["name"] == "gate"


def test_ports_are_published_on_loopback_alone(compose):
    ports = [port for service in compose["services"].values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_nats_gets_streams_for_the_source_and_the_sink_and_keeps_them_at_the_next_start(
    compose, options, tmp_path
):
    token, settings = tmp_path / "token", tmp_path / "nats.conf"
    token.write_text(VARIABLES["STREAMFUSE_TOKEN"])
    settings.write_text(compose["configs"]["nats.conf"]["content"].replace("store_dir: /data", ""))
    source, sink = (
        Registry().make(kind, options[flag][0].replace(str(options["token_file"]), str(token)))
        for kind, flag in ((Source, "source"), (Sink, "sink"))
    )
    script = DEPLOY / Path(compose["services"]["nats-streams"]["command"][1]).relative_to("/")
    with Nats(tmp_path / "nats", "--config", settings, token=token.read_text()) as broker:
        for _ in range(2):
            subprocess.run([sys.executable, script, broker.url, token], check=True)
            for subject in [sink.subject, *(f"{source.subject}.{own}" for own in source.partitions())]:
                broker.publish(subject, b"{}")
        assert (broker.count("probes"), broker.count("results")) == (6, 2)
