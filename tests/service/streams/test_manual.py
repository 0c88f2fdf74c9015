"""The first example of docs/streams.md, against a real NATS server."""

import json
import re
from pathlib import Path

from tests.support.brokers import Nats
from tests.support.serving import serving_here
from tests.support.waiting import eventually

MANUAL = (Path(__file__).parents[3] / "docs" / "streams.md").read_text()


def test_the_examples_work(tmp_path, capsys):
    messages, following = (
        re.search(rf"```{own}\n(.*?)```", MANUAL, re.DOTALL)[1] for own in ("json", "python")
    )
    with Nats(tmp_path / "nats") as broker:
        broker.add("probes")
        broker.add("results")
        text = MANUAL.replace("nats://127.0.0.1:4222", broker.url)
        specs = {f"{kind}s": re.findall(rf"--{kind} (nats:\S+)", text) for kind in ("source", "sink")}
        with serving_here(tmp_path / "live", ["face", "finger"], **specs) as server:
            broker.publish("probes", *messages.encode().splitlines())
            ((_, body),) = eventually(lambda: broker.stored("results"))
            following = following.replace("grpc://127.0.0.1:8815", server.flight_url)
            exec("import streamfuse\n" + following.replace("after=41, follow=True", ""), {})
    result = json.loads(body)
    assert (result["probe_id"], result["candidates"][0], result["partial"]) == ("p1", "ann", False)
    assert '"p1"' in capsys.readouterr().out
