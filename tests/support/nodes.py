"""A Ray cluster of a head and two worker nodes, on loopback, under the product's own guards."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# As in the Helm chart, for a lone driver.
HEALTH_CHECKS = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
}


@dataclass
class Nodes:
    address: str
    token: str
    workers: list  # the pid of each worker node's raylet
    process: subprocess.Popen

    def processes(self, worker):
        raylet = psutil.Process(self.workers[worker])
        return [raylet, *raylet.children(recursive=True)]

    def signal(self, worker, number):
        """Send a signal to every process of one worker node, as when its machine fails."""
        for process in self.processes(worker):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def lives(self, worker):
        return psutil.Process(self.workers[worker]).status() != psutil.STATUS_ZOMBIE

    def renew(self, worker):
        """A new node in the place of one that has gone."""
        print(file=self.process.stdin, flush=True)
        self.workers[worker] = int(self.process.stdout.readline())


@contextmanager
def three_nodes(cpus, settings=None):
    """`cpus` is for each worker node. The nodes can import what this process can now."""
    from streamfuse_ray.local import guarded_environment
    from streamfuse_ray.supervisor import sweep

    folder, token = tempfile.mkdtemp(prefix="sf-", dir="/tmp"), secrets.token_hex(32)
    with subprocess.Popen(
        [sys.executable, "-P", __file__, folder, str(cpus)],
        env={**guarded_environment(Path(folder), token), **(settings or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            address, workers = json.loads(process.stdout.readline())
            yield Nodes(address, token, workers, process)
        finally:
            process.kill()
            sweep(process.pid, folder)


def _serve(folder, cpus):
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    local = {"node_ip_address": "127.0.0.1", "resources": {"TPU": 0}, "include_log_monitor": False}
    cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True, **local)

    def add():
        node = cluster.add_node(num_cpus=int(cpus), wait=False, **local)
        return node.all_processes["raylet"][0].process.pid

    workers = [add(), add()]
    cluster.wait_for_nodes()
    print(json.dumps([cluster.address, workers]), flush=True)
    for _ in sys.stdin:
        print(add(), flush=True)


if __name__ == "__main__":
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0", "start this through three_nodes"
    _serve(*sys.argv[1:])
