"""A partitioned stream on threads of this process, in place of Ray's actors."""

import pickle
from concurrent.futures import Future
from contextlib import contextmanager

from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.store import Location
from streamfuse.service.access import Access, Address
from streamfuse.service.cluster.door import FrontDoor
from streamfuse.service.cluster.member import Member
from streamfuse.service.cluster.members import LostError
from streamfuse.service.cluster.spec import StreamSpec
from streamfuse.service.limits import Limits
from streamfuse.service.server import serving
from tests.support.serving import Server, http_client


def sent(value):
    return pickle.loads(pickle.dumps(value))


class Process:
    def __init__(self, host, number):
        self._host, self._number, self.member = host, number, Member(number, host, "node", "127.0.0.1")
        self.ended = False

    def call(self, method, *arguments):
        outcome = Future()

        def finish(done):
            if self.ended:
                outcome.set_exception(LostError())
            elif done.exception():
                outcome.set_exception(sent(done.exception()))
            else:
                outcome.set_result(sent(done.result()))

        if self.ended:
            finish(None)
        else:
            self.member.call(method, *sent(arguments)).add_done_callback(finish)
        return outcome

    def kill(self):
        if not self.ended:
            self.ended = True
            del self._host.processes[self._number]
            self.member.close()


class ThreadHost:
    """While `full`, it starts nothing."""

    def __init__(self):
        self.processes, self.full = {}, False

    def find(self, number):
        return self.processes.get(number)

    def start(self, numbers, occupied, avoid):
        for number in () if self.full else numbers:
            self.processes.setdefault(number, Process(self, number))


@contextmanager
def front_door(
    host,
    out,
    matchers,
    partitions=3,
    *,
    settings=None,
    deadline=60.0,
    token=None,
    tls=None,
    store=None,
    model=None,
    **flags,
):
    access = Access(Address("127.0.0.1", 0), Address("127.0.0.1", 0), token, tls)
    spec = StreamSpec.of(
        Location(str(out)),
        Configuration.of(settings or {}, model=model, registry=Registry()),
        access,
        partitions=partitions,
        matchers=matchers and list(matchers),
        limits=Limits(deadline=deadline, pending_probes=50_000, request_bytes=2**26),
        store_options={"horizon": 10**6, **(store or {})},
        **flags,
    )
    with serving(FrontDoor(host, spec), access) as server, http_client(server.http, token) as http:
        yield Server(out, server.http, server.flight, http, token, service=server.service)
