"""Runs a stream's partitions and its coordinator as actors, which outlive the front door that starts them."""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from streamfuse.service.cluster.member import Member
from streamfuse.service.cluster.members import LostError

NAMESPACE = "streamfuse"
FIRST_NODE_SECONDS, OTHER_NODES_SECONDS = 10.0, 1.0


@dataclass(frozen=True)
class RayHost:
    """`stream` tells its actors from other streams'. With a `node`, they all stay on that one."""

    stream: str
    node: str | None = None

    @classmethod
    def of(cls, stream: str, here: bool) -> "RayHost":
        return cls(stream, ray.get_runtime_context().get_node_id() if here else None)

    def find(self, number: int | None) -> "_Handle | None":
        try:
            return _Handle(ray.get_actor(self._name(number), NAMESPACE))
        except (ValueError, RayError):
            return None

    def start(self, numbers: Sequence[int | None], occupied: Sequence[str], avoid: Collection[str]) -> None:
        """Each goes to the node with fewest partitions for its CPUs."""
        cpus, held = {self.node: 1.0} if self.node else _responding_nodes(), Counter(occupied)
        for number in numbers if cpus else ():
            node = min(cpus, key=lambda node: (node in avoid, (held[node] + 1) / cpus[node]))
            held[node] += number is not None
            # Ray's own restarts are off, as a frozen actor needs ours anyway. It reserves no CPU, so that the
            # nodes which are left always have room for it.
            ray.remote(PartitionActor).options(
                name=self._name(number),
                namespace=NAMESPACE,
                get_if_exists=True,
                lifetime="detached",
                max_concurrency=10**6,
                **_on(node),
            ).remote(number, self)

    def _name(self, number: int | None) -> str:
        return f"{self.stream}-{'coordinator' if number is None else number}"


class PartitionActor:
    def __init__(self, number: int | None, host: RayHost) -> None:
        node = ray.get_runtime_context().get_node_id()
        self._member = Member(number, host, node, ray.util.get_node_ip_address())
        logging.getLogger("streamfuse").addHandler(self._member.log)

    async def call(self, method: str, *arguments: Any) -> tuple[Any, Exception | None]:
        """An error comes back as a value, or Ray would wrap it in one of its own."""
        try:
            return await asyncio.wrap_future(self._member.call(method, *arguments)), None
        except Exception as error:
            return None, error


@dataclass(frozen=True)
class _Handle:
    actor: Any

    def call(self, method: str, *arguments: Any) -> "Future[Any]":
        outcome: Future[Any] = Future()

        def finish(done: "Future[tuple[Any, Exception | None]]") -> None:
            value, error = (None, LostError()) if done.exception() else done.result()
            if error:
                outcome.set_exception(error)
            else:
                outcome.set_result(value)

        self.actor.call.remote(method, *arguments).future().add_done_callback(finish)
        return outcome

    def kill(self) -> None:
        ray.kill(self.actor)


def _responding_nodes() -> dict[str, float]:
    """With their CPUs. Ray takes far longer to give up on a node, so each is asked to run something."""
    cpus = {own["NodeID"]: own["Resources"].get("CPU", 0) for own in ray.nodes() if own["Alive"]}
    trial = ray.remote(lambda: None)
    trials = {
        trial.options(max_retries=0, **_on(node)).remote().future(): node for node in cpus if cpus[node]
    }
    wait(trials, FIRST_NODE_SECONDS, FIRST_COMPLETED)
    done, _ = wait(trials, OTHER_NODES_SECONDS)
    return {trials[own]: cpus[trials[own]] for own in done if not own.exception()}


def _on(node: str) -> dict[str, Any]:
    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return {"scheduling_strategy": strategy, "num_cpus": 0, "enable_task_events": False}
