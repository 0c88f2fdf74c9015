"""What runs on the cluster. An actor holds nothing that the driver could not send again."""

import pickle
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import ray

from streamfuse.errors import InputError, PluginError
from streamfuse.plugin.registry import PluginFile, Registry
from streamfuse.runtime.deadline import timed
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.score import score
from streamfuse_ray.serialization import PackedScored, PackedWork, pack_scored, unpack_work


@dataclass(frozen=True)
class WorkerConfig:
    """The plugins that an actor must have before it is sent a plan that names them."""

    files: tuple[PluginFile, ...]
    origins: frozenset[str]

    @classmethod
    def of(cls, registry: Registry) -> "WorkerConfig":
        # Objects with hooks have done their job, which is to register classes. Those travel in the plan.
        files = tuple(plugin for plugin in registry.extra if isinstance(plugin, PluginFile))
        return cls(
            files, frozenset(origin for origin in registry.origins if not origin.endswith(" (Python)"))
        )


class ScoringActor:
    def start(self, config: WorkerConfig) -> None:
        with _on_this_node():
            _check_plugins(config)

    def ping(self) -> None:
        pass

    def score(self, packed: PackedWork, packed_plan: bytes, seconds: float) -> PackedScored:
        """Only the actor can tell a hang from compiling. So it ends itself after `seconds`, unless 0."""
        work, plan = unpack_work(packed), _unpack_plan(packed_plan)
        try:
            # SIGALRM ends the process even if a plugin never lets go of the interpreter.
            with timed(lambda running: seconds and signal.setitimer(signal.ITIMER_REAL, seconds * running)):
                return pack_scored(score(work, plan))
        except InputError as error:
            cause = _unreadable(error)
            if cause is None or isinstance(work, pa.RecordBatch):
                raise
            raise InputError(
                f"{_this_node()} cannot read {work.place}: {cause.strerror}. "
                "Input files must be readable at the same path on every node."
            ) from error


@lru_cache(maxsize=1)
def _unpack_plan(packed: bytes) -> Plan:
    with _on_this_node():
        plan: Plan = pickle.loads(packed)
    return plan


@contextmanager
def _on_this_node() -> Iterator[None]:
    try:
        yield
    except (PluginError, ImportError, AttributeError) as error:
        raise PluginError(f"{_this_node()} cannot be used. {error}") from error


def _check_plugins(config: WorkerConfig) -> None:
    """An origin holds its package's version, and streamfuse's own methods are plugins too."""
    registry = Registry(config.files)
    found = set(registry.origins)
    if found == config.origins:
        return
    differences = {
        "It lacks": config.origins - found,
        "Only it has": found - config.origins,
        "Loading failed for": {f"{origin}: {why}" for origin, why in registry.failures.items()},
    }
    listed = " ".join(f"{how} {', '.join(sorted(which))}." for how, which in differences.items() if which)
    raise PluginError(f"{listed} Install the same versions of streamfuse and its plugins on every node.")


def _unreadable(error: BaseException | None) -> OSError | None:
    while error is not None and not isinstance(error, FileNotFoundError | PermissionError):
        error = error.__cause__
    return error


def _this_node() -> str:
    return f"The Ray node {socket.gethostname()} ({ray.util.get_node_ip_address()})"
