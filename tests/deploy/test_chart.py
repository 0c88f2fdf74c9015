"""The Helm chart, checked against KubeRay's schema and the programs that it starts."""

import re
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.deploy.manifests import CHART, CLUSTER, LEAST, MOST, helm, served
from tests.support.nodes import HEALTH_CHECKS
from tests.support.programs import DEPLOY, program

every = pytest.mark.parametrize(
    "values", [LEAST, MOST, LEAST | CLUSTER, MOST | CLUSTER], ids=["least", "most", "cluster", "most-cluster"]
)


def rendered(values, namespace="east"):
    """By kind, but for the Service without an address, which is `doors`."""
    done = helm("template", "gate", f"--namespace={namespace}", values=values)
    assert done.returncode == 0, done.stderr
    return {
        "doors" if own["metadata"]["name"] == "gate-doors" else own["kind"]: own
        for own in yaml.safe_load_all(done.stdout)
    }


def server(manifests):
    """The template of the driver's pod, or of a front door's."""
    (owner,) = manifests.keys() & {"StatefulSet", "Deployment"}
    return manifests[owner]["spec"]["template"]


def pods(manifests):
    """The server's, the head's and the workers'."""
    cluster = manifests["RayCluster"]["spec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [server(manifests)["spec"], *(group["template"]["spec"] for group in groups)]


def options_of(manifests):
    return served(server(manifests)["spec"]["containers"][0]["args"])


def mounted(pod):
    """The volume at each path."""
    volumes = {volume["name"]: volume for volume in [{"name": "data"}, *pod["volumes"]]}
    return {mount["mountPath"]: volumes[mount["name"]] for mount in pod["containers"][0]["volumeMounts"]}


def closed(schema):
    """Kubernetes drops an unknown field in silence, so a misspelt one has to fail here."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False, **inner}
        if schema.get("type") == "object" and "properties" in schema
        else inner
    )


@pytest.fixture(scope="module")
def cluster_schema(data):
    definition = yaml.load((data / "kuberay" / "ray.io_rayclusters.yaml").read_text(), yaml.CSafeLoader)
    (served,) = [entry for entry in definition["spec"]["versions"] if entry["name"] == "v1"]
    return closed(served["schema"]["openAPIV3Schema"])


@every
def test_the_chart_passes_lint(values):
    done = helm("lint", "--strict", values=values)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({}, "Name the matchers"),
        ({**LEAST, "worker": {}}, "worker"),
        ({"matchers": ["a,b"]}, "matchers"),
        ({**LEAST, "cluster": {"secretName": "stores"}}, "needs both"),
        ({**LEAST, "cluster": {"out": "s3://bucket/gate"}}, "needs both"),
        ({**LEAST, "cluster": {"secretName": "stores", "out": "/data"}}, "every pod can reach"),
        ({**LEAST, "cluster": {"secretName": "stores", "out": "file:///data"}}, "every pod can reach"),
    ],
)
def test_wrong_values_are_refused(values, complaint):
    done = helm("template", "gate", values=values)
    assert done.returncode
    assert complaint in done.stderr


@every
def test_the_cluster_and_the_servers_pod_fit_kuberays_schema(values, cluster_schema):
    validator, manifests = jsonschema.Draft4Validator(cluster_schema), rendered(values)
    cluster = manifests["RayCluster"]
    validator.validate(cluster)
    assert cluster["spec"]["authOptions"]["mode"] == "token"
    assert cluster["spec"]["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]

    # The schema holds Kubernetes' own for a pod.
    cluster["spec"]["headGroupSpec"]["template"] = pod = server(manifests)
    validator.validate(cluster)
    pod["spec"]["containers"][0]["readynessProbe"] = {}
    assert not validator.is_valid(cluster)


@every
def test_the_servers_flags_are_real_and_its_files_are_mounted(values):
    manifests = rendered(values)
    options, pod = options_of(manifests), pods(manifests)[0]
    assert options["matchers"].split(",") == values["matchers"]
    assert options["address"] == manifests["RayCluster"]["metadata"]["name"] + "-head-svc:6379"
    for port in pod["containers"][0]["ports"]:
        assert options[port["name"]] == f"0.0.0.0:{port['containerPort']}"

    secrets = [options[name] for name in ("token_file", "tls_cert", "tls_key") if options[name]]
    assert {str(Path(path).parent) for path in secrets} <= set(mounted(pod))
    settings = manifests["ConfigMap"]["data"]
    assert {str(path) for path in [options["config"], *(options["plugin"] or ())]} == {
        f"/settings/{name}" for name in settings
    }
    assert tomllib.loads(settings["streamfuse.toml"]) == tomllib.loads(values.get("config", ""))


def test_a_stream_is_named_for_its_release_and_namespace_unless_told_otherwise():
    assert options_of(rendered(LEAST, "east"))["name"] == "gate.east"
    assert options_of(rendered(LEAST | CLUSTER, "west"))["name"] == "gate.west"
    assert options_of(rendered(MOST))["name"] == MOST["name"]


def test_a_driver_writes_to_its_volume_has_an_actor_for_each_cpu_and_is_reached_ready_or_not():
    manifests = rendered(MOST)
    options = options_of(manifests)
    assert mounted(pods(manifests)[0])[str(Path(options["out"]).parent)] == {"name": "data"}
    (group,) = manifests["RayCluster"]["spec"]["workerGroupSpecs"]
    assert options["workers"] == group["replicas"] * int(group["rayStartParams"]["num-cpus"])
    assert options["partitions"] is None
    assert manifests["Service"]["spec"]["publishNotReadyAddresses"]


def test_partitions_have_the_doors_files_and_logins_and_the_head_has_neither():
    manifests = rendered(MOST | CLUSTER)
    options, (door, head, worker) = options_of(manifests), pods(manifests)
    assert (options["out"], options["partitions"]) == (CLUSTER["cluster"]["out"], 4)
    for name in ("token_file", "tls_cert", "tls_key"):
        folder = str(Path(options[name]).parent)
        assert mounted(worker)[folder] == mounted(door)[folder]
    assert worker["containers"][0]["envFrom"] == [{"secretRef": {"name": "stores"}}]
    assert "stores" not in yaml.dump(head)
    assert list(mounted(head)) == ["/plugins"]


def test_only_a_lone_driver_gets_aggressive_health_checks():
    for values, expected in [(LEAST, HEALTH_CHECKS), (LEAST | CLUSTER, {})]:
        (head,) = rendered(values)["RayCluster"]["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
        assert {own["name"]: own["value"] for own in head["env"] if "health" in own["name"]} == expected


def test_doors_stay_in_the_service_while_a_partition_is_away_and_leave_it_one_at_a_time():
    manifests = rendered(LEAST | CLUSTER)
    door = server(manifests)
    assert door["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"] == "/healthz"
    assert not manifests["Service"]["spec"]["publishNotReadyAddresses"]
    budget = manifests["PodDisruptionBudget"]["spec"]
    assert manifests["Deployment"]["spec"]["replicas"] > budget["maxUnavailable"] > 0

    (spread,) = door["spec"]["topologySpreadConstraints"]
    selectors = [budget["selector"]["matchLabels"], spread["labelSelector"]["matchLabels"]]
    selectors += [manifests[name]["spec"]["selector"] for name in ("Service", "doors")]
    assert all(selector == door["metadata"]["labels"] for selector in selectors)


@pytest.mark.parametrize("values", [MOST, MOST | CLUSTER], ids=["driver", "cluster"])
def test_every_node_gets_the_same_image_and_plugins_and_none_is_root(values):
    for pod in pods(rendered(values)):
        (installer,), (container,) = pod["initContainers"], pod["containers"]
        assert installer["args"][-2:] == ["--target=/plugins", "own-plugin==1.2"]
        assert installer["image"] == container["image"] == "own/streamfuse:7"
        assert {"name": "PYTHONPATH", "value": "/plugins"} in container["env"]
        assert installer["volumeMounts"][0] in container["volumeMounts"]
        assert pod["securityContext"]["runAsNonRoot"]


def test_the_manuals_scrape_job_reaches_every_door_under_the_streams_name(tmp_path):
    manual = (DEPLOY.parent / "docs/deployment.md").read_text()
    example = tmp_path / "prometheus.yml"
    example.write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    subprocess.run([program("promtool"), "check", "config", "--syntax-only", example], check=True)
    (job,) = yaml.safe_load(example.read_text())["scrape_configs"]
    manifests = rendered(LEAST | CLUSTER, "default")
    (doors,), (service,) = job["dns_sd_configs"], job["static_configs"]
    port = manifests["doors"]["spec"]["ports"][0]["port"]
    assert (doors["names"], doors["port"]) == (["gate-doors.default.svc.cluster.local"], port)
    assert service["targets"] == [f"{manifests['Service']['metadata']['name']}.default.svc:{port}"]
    labels = {own["target_label"]: own["replacement"] for own in job["relabel_configs"]}
    assert labels["stream"] == options_of(manifests)["name"]
    assert set(re.findall(r'job="(.*?)"', (DEPLOY / "prometheus/rules.yml").read_text())) == {labels["job"]}


def test_the_chart_names_this_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("streamfuse")
