"""Small probes for the service's tests, and a normalizer that stalls or raises on cue."""

import threading

import numpy as np

from streamfuse import make_batch
from streamfuse.plugin import Normalizer, hookimpl

MATCHERS = ("face", "iris")
POISON = 666.0


def row(probe_id, *matchers, winner="ann", score=0.9, **more):
    shortlist = [{"id": winner, "score": score}, {"id": "zed", "score": 0.1}]
    return {"probe_id": probe_id, **dict.fromkeys(matchers or MATCHERS, shortlist), **more}


def batch(probe_ids, *matchers, winner="ann", score=0.9, **options):
    shortlists = [{winner: score, "zed": 0.1}] * len(probe_ids)
    return make_batch(probe_ids, dict.fromkeys(matchers or MATCHERS, shortlists), **options)


def post(server, *rows):
    response = server.http.post("/v1/probes", json=list(rows))
    assert response.status_code == 200, response.text
    return response.json()["results"]


def submit(server, probes):
    """Straight to a server on threads, so that a test decides the order of arrival."""
    return server.service.submit(server.service.validator(probes.schema).check(probes))


def traffic(server):
    return server.http.get("/v1/summary").json()["traffic"]


class Gate:
    """A plugin. Scoring waits while `open` is clear, and raises on a score of POISON."""

    STREAMFUSE_API = 2

    def __init__(self):
        self.open, self.reached, self.sizes = threading.Event(), threading.Event(), []
        self.open.set()
        self.options = {"plugins": [self], "settings": {"normalizer": "gated"}}

    @hookimpl
    def streamfuse_normalizers(self):
        gate = self

        class Gated(Normalizer):
            name = "gated"

            def normalize(self, scores, rows):
                gate.sizes.append(len(scores))
                gate.reached.set()
                assert gate.open.wait(60)
                if np.any(scores == POISON):
                    raise ValueError("cannot digest subject-4711")
                return scores

        return [Gated]

    def hold(self, server):
        """Stall the scoring thread on a probe of its own."""
        self.open.clear()
        self.reached.clear()
        submit(server, batch(["held"]))
        assert self.reached.wait(60)
