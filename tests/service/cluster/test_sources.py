"""Each partition reads its share of a real broker."""

import json

from tests.support.brokers import Nats
from tests.support.probes import row
from tests.support.waiting import eventually


def test_each_reads_its_own_subjects_and_all_the_labels(start, tmp_path):
    with Nats(tmp_path / "nats") as broker:
        broker.add("in", "in.*")
        broker.add("out")
        url = f"nats:url={broker.url},subject="
        labels = [{"probe_id": each, "truth": "ann"} for each in ("p0", "p4", "nobody")]
        broker.publish_all(
            [
                *((f"in.{number % 6}", json.dumps(row(f"p{number}")).encode()) for number in range(12)),
                ("in.5", b"{broken"),
                ("in.labels", json.dumps(labels).encode()),
                ("in.labels", b"{broken"),
            ]
        )
        server = start(
            sources=(f"{url}in,subjects=6", f"{url}in.labels,carries=labels"), sinks=(f"{url}out",)
        )

        def counts():
            sources = server.service.summary()["traffic"]["sources"].values()
            return [
                [own[key] for key in ("messages", "dead_letters", "labels", "labels_found")]
                for own in sources
            ]

        eventually(lambda: counts() == [[13, 1, 0, 0], [2, 1, 3, 2]] and broker.count("out") == 12)
        results = [json.loads(body) for _, body in broker.stored("out")]
        assert {own["probe_id"]: own["partition"] for own in results} == {f"p{n}": n % 3 for n in range(12)}
        with server.client() as client:
            assert client.summary()["labelled"] == 2
            assert [len(client.dead_letters(partition=number)) for number in range(3)] == [1, 0, 1]
            eventually(lambda: {own["key"] for own in client.alerts()} == {"nats:in", "nats:in.labels"})
        server.service.close()
