"""Runs the speed and memory benchmarks, or those named, each in a process of its own."""

import subprocess
import sys

BENCHMARKS = [
    "targets",
    "scoring",
    "single",
    "checks",
    "scaling",
    "startup",
    "memory",
    "workers",
    "service",
    "streams",
    "store",
    "soak",
    "stress",
    "failover",
    "partitions",
    "analysis",
]

for name in sys.argv[1:] or BENCHMARKS:
    print(f"## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=True)
