"""A private Ray cluster on this machine, which contacts nothing outside loopback.

It runs under a supervisor process, not under the caller. So the caller's environment stays as it is, a signal
sent to the caller's process group leaves the actors free to finish their work, and the cluster does not
die with the thread that started it.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streamfuse.errors import StreamfuseError
from streamfuse_ray import supervisor

# By default Ray finds its address by way of a public DNS server's, listens on every interface, reports
# usage, and uploads the working directory when it runs under uv.
LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}

# The path of a socket holds about 104 bytes, and about 85 of them come after this part.
LONGEST_TEMP_PATH = 16


@contextmanager
def local_cluster(cpus: int, token: str) -> Iterator[str]:
    """Yields the cluster's address."""
    usual = tempfile.gettempdir()
    folder = tempfile.mkdtemp(
        prefix="sf-", dir=usual if len(os.fsencode(usual)) <= LONGEST_TEMP_PATH else "/tmp"
    )
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        process = subprocess.Popen(
            [sys.executable, "-P", supervisor.__file__, folder, str(cpus), Path.home()],
            env=guarded_environment(Path(folder), token),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )
        stack.callback(supervisor.sweep, process.pid, folder)  # in case the supervisor itself was killed
        stack.enter_context(process)
        stack.callback(process.terminate)
        assert process.stdout is not None
        address = process.stdout.readline().strip()
        if not address:
            log.seek(0)
            reason = log.read().strip().rpartition("\n")[2]
            raise StreamfuseError(f"A local Ray cluster did not start: {reason or 'it was killed.'}")
        yield address


def guarded_environment(folder: Path, token: str) -> dict[str, str]:
    """The environment for a node that keeps to loopback, and to `folder`."""
    # A head that finds this file in its home does not ask cloud metadata addresses where it is.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    elsewhere = ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_GCS_SERVER_PORT", "RAY_AUTH_TOKEN_PATH")
    return {
        "RAY_worker_niceness": "0",  # as urgent as scoring in the caller's process would be
        # Or glibc hands each batch's working memory back, and the next batch pays to fault it in again.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**28),
        **{name: value for name, value in os.environ.items() if name not in elsewhere},
        **LOOPBACK_ONLY,
        "HOME": str(folder),
        "RAY_TMPDIR": str(folder),
        "RAY_AUTH_TOKEN": token,
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
    }
