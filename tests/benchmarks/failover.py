"""How long a stream stands still when an actor or a whole node fails. The answers are checked each time."""

import os
import signal
import time
from itertools import pairwise
from unittest import mock

from ray._raylet import AuthenticationTokenLoader

from tests.benchmarks.timing import table
from tests.support.actors import SCORING, actor_pids
from tests.support.engines import assert_same, cut, opened, run, run_here, troubled_stream
from tests.support.nodes import HEALTH_CHECKS, three_nodes

DEADLINE = 20


def pause(engine, strike):
    """The longest wait for room for another batch, once `strike` has been called in mid-stream."""
    batches, times = cut(troubled_stream(), 20), []
    expected = run(engine, batches)  # warms every actor
    assert_same(expected, run_here(engine, batches))

    def disturbed():
        for number, batch in enumerate(batches):
            if number >= 10:
                times.append(time.perf_counter())
            if number == 10:
                strike()
            yield batch

    assert_same(run(engine, disturbed()), expected)
    return f"{max(later - earlier for earlier, later in pairwise(times)):.2f} s"


def actor_fails(kind, blow):
    with opened(2) as engine:
        return pause(engine, lambda: os.kill(actor_pids(os.getpid(), kind)[0], blow))


def node_fails(blow, settings):
    with three_nodes(1, settings) as nodes, mock.patch.dict(os.environ, RAY_AUTH_TOKEN=nodes.token):
        AuthenticationTokenLoader.instance().reset_cache()
        with opened(2, nodes.address) as engine:
            return pause(engine, lambda: nodes.signal(0, blow))


def main():
    with mock.patch.dict(os.environ, STREAMFUSE_ACTOR_DEADLINE=str(DEADLINE)):
        rows = [
            ["A scoring actor is killed", actor_fails(SCORING, signal.SIGKILL)],
            ["A scoring actor freezes", actor_fails(SCORING, signal.SIGSTOP)],
            ["A node is killed", node_fails(signal.SIGKILL, {})],
            ["A node freezes", node_fails(signal.SIGSTOP, {})],
            ["A node is killed, with aggressive health checks", node_fails(signal.SIGKILL, HEALTH_CHECKS)],
            ["A node freezes, with aggressive health checks", node_fails(signal.SIGSTOP, HEALTH_CHECKS)],
        ]
    table([f"Fault, with a deadline of {DEADLINE} s", "Scoring resumes after"], rows)


if __name__ == "__main__":
    main()
