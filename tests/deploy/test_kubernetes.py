"""The chart on a real API server, with Kubernetes' own controllers. No pod runs: there is no node."""

import json
import shlex
import subprocess
from contextlib import ExitStack

import httpx
import pytest
import yaml

from tests.deploy.manifests import CLUSTER, LEAST, MOST, helm
from tests.support.programs import DEPLOY, free_address, program
from tests.support.waiting import eventually

RELEASE = "ec9ec16"
CONTROLLERS = "deployment,replicaset,statefulset,serviceaccount,persistentvolume-binder,garbagecollector"


def kubectl(*arguments, given=None):
    command = [program("kubectl"), *arguments]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def api(data, tmp_path_factory):
    """A client of it. kubectl and helm reach it too."""
    etcd, server, manager = map(program, ("etcd", "kube-apiserver", "kube-controller-manager"))
    folder = tmp_path_factory.mktemp("kubernetes")
    database, peers, address = f"http://{free_address()}", f"http://{free_address()}", free_address()
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    (folder / "tokens").write_text("sesame,admin,admin,system:masters\n")
    config = {
        "clusters": [
            {"name": "own", "cluster": {"server": f"https://{address}", "insecure-skip-tls-verify": True}}
        ],
        "users": [{"name": "own", "user": {"token": "sesame"}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    }
    (folder / "config").write_text(yaml.dump(config))
    with ExitStack() as stack:

        def start(command, flags):
            log = stack.enter_context((folder / "log").open("a"))
            process = subprocess.Popen([command, *flags.split()], cwd=folder, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)

        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("KUBECONFIG", str(folder / "config"))
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        start(
            etcd,
            f"--data-dir=etcd --listen-client-urls={database} --advertise-client-urls={database} "
            f"--listen-peer-urls={peers}",
        )
        start(
            server,
            f"--etcd-servers={database} --bind-address=127.0.0.1 --secure-port={address.split(':')[1]} "
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. "
            "--token-auth-file=tokens --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=own "
            "--service-account-key-file=key --service-account-signing-key-file=key",
        )
        headers = {"Authorization": "Bearer sesame"}
        client = httpx.Client(base_url=f"https://{address}", headers=headers, verify=False, trust_env=False)
        stack.enter_context(client)
        eventually(lambda: client.get("/readyz").is_success, 180)
        kubectl("create", "--validate=false", "--filename", data / "kuberay" / "ray.io_rayclusters.yaml")
        eventually(lambda: client.get("/apis/ray.io/v1/rayclusters").is_success)
        start(
            manager, f"--kubeconfig=config --secure-port=0 --leader-elect=false --controllers={CONTROLLERS}"
        )
        yield client


class Release:
    """`gate`, in a namespace of its own that admits only the most restricted pods."""

    def __init__(self, api, namespace):
        self._api, self.namespace = api, namespace
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.post(
            "/api/v1/namespaces", json={"metadata": {"name": namespace, "labels": labels}}
        ).raise_for_status()

    def attempt(self, values, *flags, **chart):
        return helm(
            "upgrade", "--install", f"--namespace={self.namespace}", *flags, "gate", values=values, **chart
        )

    def apply(self, values, *flags, **chart):
        done = self.attempt(values, *flags, **chart)
        assert (done.returncode, done.stderr) == (0, "")

    def all(self, kind):
        return self._api.get(f"/api/v1/namespaces/{self.namespace}/{kind}").json()["items"]

    def await_pods(self, count, flag):
        """Until there are so many, each started with this flag."""

        def started():
            return [flag in pod["spec"]["containers"][0]["args"] for pod in self.all("pods")]

        eventually(lambda: started() == [True] * count)

    @property
    def claim(self):
        (claim,) = self.all("persistentvolumeclaims")
        return claim


@pytest.fixture(scope="module")
def released_chart(tmp_path_factory):
    archive = subprocess.run([program("git"), "archive", RELEASE, "helm"], cwd=DEPLOY, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy lacks the history of the repository")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder / "helm" / "streamfuse"


def test_a_new_cluster_gets_two_doors(api):
    release = Release(api, "new")
    release.apply(MOST | CLUSTER)
    release.await_pods(2, "--partitions=4")
    assert release.all("persistentvolumeclaims") == []


def test_the_released_chart_is_upgraded_and_changes_shape_and_keeps_its_volume(api, released_chart):
    release = Release(api, "old")
    release.apply(LEAST, chart=released_chart)
    release.await_pods(1, "--out=/data/stream")
    claim, (service,) = release.claim["metadata"]["uid"], release.all("services")

    release.apply({}, "--reuse-values")
    release.await_pods(1, "--name=gate.old")
    release.apply(LEAST | CLUSTER)
    release.await_pods(2, "--partitions=4")
    release.apply(LEAST)
    release.await_pods(1, "--out=/data/stream")
    assert release.claim["metadata"]["uid"] == claim
    assert [own["spec"]["clusterIP"] for own in release.all("services")] == [service["spec"]["clusterIP"]]


def test_a_volume_is_enlarged_by_the_command_that_the_refusal_gives(api):
    def sized(size):
        return LEAST | {"driver": {"storage": {"className": "growing", "size": size}}}

    kind = {"metadata": {"name": "growing"}, "provisioner": "none", "allowVolumeExpansion": True}
    api.post("/apis/storage.k8s.io/v1/storageclasses", json=kind).raise_for_status()
    volume = {
        "storageClassName": "growing",
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/unused"},
    }
    api.post(
        "/api/v1/persistentvolumes", json={"metadata": {"name": "own"}, "spec": volume}
    ).raise_for_status()
    release = Release(api, "growing")
    release.apply(sized("1024Mi"))
    eventually(lambda: "Bound" in json.dumps(release.all("persistentvolumeclaims")))

    # Kubernetes respells both sizes, so the chart cannot compare them as text.
    refusal = release.attempt(sized("0.5Ti"))
    assert refusal.returncode
    kubectl(*shlex.split(refusal.stderr.partition("Enlarge it first: kubectl")[2].splitlines()[0]))
    release.apply(sized("0.5Ti"))
    assert release.claim["spec"]["resources"]["requests"]["storage"] == "512Gi"
