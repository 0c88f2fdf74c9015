"""What runs on the cluster. Neither actor holds anything that the driver could not send again."""

import pickle
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import ray

from streamfuse.errors import InputError, PluginError
from streamfuse.monitor.fold import Folded
from streamfuse.plugin import State
from streamfuse.plugin.registry import PluginFile, Registry
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.score import score
from streamfuse_ray.serialization import PackedScored, PackedWork, pack, pack_code, pack_scored, unpack_work

T = TypeVar("T")


@dataclass(frozen=True)
class WorkerConfig:
    """The plan stays packed until the plugins that it names are known to be there."""

    files: tuple[PluginFile, ...]
    origins: frozenset[str]
    plan: bytes

    @classmethod
    def of(cls, plan: Plan, registry: Registry) -> "WorkerConfig":
        # Objects with hooks have done their job, which is to register classes. Those travel in the plan.
        files = tuple(plugin for plugin in registry.extra if isinstance(plugin, PluginFile))
        origins = frozenset(origin for origin in registry.origins if not origin.endswith(" (Python)"))
        return cls(files, origins, pack_code(plan))


class _Actor:
    plan: Plan

    def start(self, config: WorkerConfig) -> None:
        try:
            _check_plugins(config)
            self.plan = pickle.loads(config.plan)
        except (PluginError, ImportError, AttributeError) as error:
            raise PluginError(f"{_this_node()} cannot be used. {error}") from error

    def ping(self) -> None:
        pass


class ScoringActor(_Actor):
    def score(self, packed: PackedWork, quarantined: bytes) -> PackedScored:
        work = unpack_work(packed)
        try:
            return pack_scored(score(work, self.plan, pickle.loads(quarantined)))
        except InputError as error:
            cause = _unreadable(error)
            if cause is None or isinstance(work, pa.RecordBatch):
                raise
            raise InputError(
                f"{_this_node()} cannot read {work.place}: {cause.strerror}. "
                "Input files must be readable at the same path on every node."
            ) from error


class MonitorActor(_Actor):
    state: State

    def apply(self, operation: Callable[[Plan, State, T], Folded], state: bytes | None, argument: T) -> bytes:
        """Without a state, the operation applies to the one that this actor returned last."""
        folded = operation(self.plan, self.state if state is None else pickle.loads(state), argument)
        self.state = folded.state
        return pack(folded)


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
