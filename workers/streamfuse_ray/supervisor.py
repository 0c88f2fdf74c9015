"""The program that runs a local cluster's one node, and clears up after it.

`local.py` starts it in a session of its own. It prints the cluster's address, and stops on SIGTERM or when
its standard input closes, which happens however the driver ends. It imports nothing of streamfuse, to
start quickly.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress
from typing import Any

import psutil


def sweep(session: int, folder: str) -> None:
    """End the other processes of a supervisor's session, and remove their files.

    Ray's own shutdown leaves agents and frozen actors behind, and nothing in a private cluster needs saving.
    """
    while members := [process for process in psutil.process_iter() if _belongs(process, session)]:
        for process in members:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(members, timeout=0.02)
    shutil.rmtree(folder, ignore_errors=True)


def _belongs(process: psutil.Process, session: int) -> bool:
    try:
        inside = process.pid != session and os.getsid(process.pid) == session
        return inside and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


def _start_node(folder: str, cpus: int, home: str) -> Any:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class QuietNode(Node):  # type: ignore[misc]
        def start_api_server(self, **options: Any) -> None:
            """Even with the dashboard off, this server would ask which cloud it is on."""

    options = RayParams(
        node_ip_address="127.0.0.1",
        temp_dir=f"{folder}/r",  # not the private folder itself, which Ray would open to everyone
        num_cpus=cpus,
        num_gpus=0,
        resources={"TPU": 0},  # or Ray may look for one through a metadata address
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        env_vars={"HOME": home},  # for the actors: plugins and numba's cache need the real one
    )
    return QuietNode(options, head=True, shutdown_at_exit=False, spawn_reaper=True)


def main(folder: str, cpus: str, home: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        node = _start_node(folder, int(cpus), home)
        print(node.gcs_address, flush=True)
        sys.stdin.read()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sweep(os.getpid(), folder)
    os._exit(0)  # Ray's threads would otherwise wait for the node that has just gone


if __name__ == "__main__":
    main(*sys.argv[1:])
