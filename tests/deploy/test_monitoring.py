"""The files for Prometheus, Alertmanager and Grafana, with the real programs where there are any."""

import json
import math
import re
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.brokers import Nats
from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.programs import DEPLOY, alertmanager, program, prometheus
from tests.support.serving import serving
from tests.support.waiting import eventually

RULES = DEPLOY / "prometheus" / "rules.yml"


def load(path):
    return yaml.safe_load(path.read_text())


def test_promtool_passes_the_rule_tests_and_every_rule_has_one():
    tests = RULES.with_name("rules_test.yml")
    subprocess.run([program("promtool"), "test", "rules", tests], check=True)
    checks = [check for test in load(tests)["tests"] for check in test["alert_rule_test"]]
    fired = {check["alertname"] for check in checks if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in load(RULES)["groups"][0]["rules"]}


def test_two_doors_raise_each_alert_once_and_two_streams_raise_it_apart(tmp_path):
    """Every test of the rules again, with each series from two doors of each of two streams."""
    text = RULES.with_name("rules_test.yml").read_text()
    suite = yaml.load(text, yaml.BaseLoader) | {"rule_files": [str(RULES)]}  # 0x15 is not a number
    suite["tests"] = [test for test in suite["tests"] if not re.search('stream=|"other"', str(test))]
    assert suite["tests"]
    for test in suite["tests"]:
        test["input_series"] = [
            own | {"series": f'{name}{{stream="{stream}", instance="{door}", pod="{door}", {labels or "}"}'}
            for own in test["input_series"]
            for name, _, labels in [own["series"].partition("{")]
            for stream, door in ("a1", "a2", "b3", "b4")
        ]
        for check in test["alert_rule_test"]:
            check["exp_alerts"] = [
                alert | {"exp_labels": alert["exp_labels"] | {"stream": stream}}
                for alert in check["exp_alerts"]
                for stream in "ab"
            ]
    (tmp_path / "tests.yml").write_text(yaml.dump(suite))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "tests.yml"], check=True)


def test_the_guide_covers_every_rule():
    guide = "".join(
        (DEPLOY.parent / "docs" / name).read_text() for name in ("operations.md", "deployment.md")
    )
    assert [rule["alert"] for rule in load(RULES)["groups"][0]["rules"] if rule["alert"] not in guide] == []


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """The shipped configuration, but on loopback and in a hurry, with a fault open.

    The service is scraped under two names, as two front doors would be.
    """
    folder = tmp_path_factory.mktemp("monitoring")
    (folder / "token").write_text("sesame\n")
    (folder / "rules.yml").write_text(RULES.read_text().replace("for: 30s", "for: 0s"))
    with alertmanager(folder / "alertmanager") as manager, Nats(folder / "nats") as broker:
        flags = ["--name", "gate", "--notify", f"alertmanager:url={manager.base_url}"]
        for kind in ("source", "sink"):
            broker.add(kind)
            flags += [f"--{kind}", f"nats:url={broker.url},subject={kind}"]
        with serving(folder / "out", NAMES, *flags, token="sesame") as server:
            doors = [f"{host}:{urlsplit(server.http_url).port}" for host in ("127.0.0.1", "localhost")]
            (folder / "targets.yml").write_text(yaml.dump([{"targets": doors, "labels": {"stream": "gate"}}]))
            config = RULES.with_name("prometheus.yml").read_text()
            for shipped, local in {
                "/targets.yml": str(folder / "targets.yml"),
                "alertmanager:9093": manager.base_url.netloc.decode(),
                "/run/secrets/streamfuse_token": str(folder / "token"),
                "15s": "1s",
            }.items():
                assert shipped in config
                config = config.replace(shipped, local)
            (folder / "prometheus.yml").write_text(config)
            with prometheus(folder / "prometheus.yml", folder / "prometheus") as scraper:
                feed = Feed()
                feed.send(server, 300)
                data(scraper, "count(streamfuse_probes_total == 300) == 2")
                feed.send(server, 200, "shuffled")
                data(scraper, "count(streamfuse_probes_total == 500) == 2")
                yield server, feed, scraper, manager


def query(scraper, expression):
    answer = scraper.get("/api/v1/query", params={"query": expression}).json()
    assert answer["status"] == "success", answer
    return [float(series["value"][1]) for series in answer["data"]["result"]]


def data(scraper, expression):
    """Waits, because on a busy machine a scrape may time out and leave a gap."""
    print(expression)
    return eventually(lambda: query(scraper, expression))


def test_every_grafana_query_returns_data(stack):
    scraper = stack[2]
    dashboard = json.loads((DEPLOY / "grafana" / "streamfuse.json").read_text())
    variable = next(each for each in dashboard["templating"]["list"] if each["name"] == "stream")
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    (stream,) = scraper.get(f"/api/v1/label/{label}/values", params={"match[]": selector}).json()["data"]
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(expressions) >= len(dashboard["panels"]) > 0
    for expression in expressions:
        found = data(scraper, expression.replace("$stream", stream).replace("$__rate_interval", "10m"))
        assert all(map(math.isfinite, found)), expression
    (throughput,) = [own for own in expressions if "(streamfuse_probes_total" in own]
    assert len(data(scraper, throughput.replace("$stream", stream).replace("$__rate_interval", "10m"))) == 1


def test_every_metric_in_the_rules_is_scraped(stack):
    expressions = " ".join(rule["expr"] for rule in load(RULES)["groups"][0]["rules"])
    selectors = set(re.findall(r"streamfuse_\w+(?:\{.*?\})?", expressions))
    assert selectors
    for selector in selectors:
        assert data(stack[2], selector)


def test_a_fault_that_comes_by_both_ways_pages_once_and_resolves(stack):
    server, feed, _, manager = stack

    def states():
        alerts = manager.get("/api/v2/alerts").json()
        own = [alert for alert in alerts if alert["labels"].get("matcher") == MARKUP]
        return sorted((alert["labels"]["alertname"], alert["status"]["state"]) for alert in own)

    eventually(
        lambda: states() == [("StreamfuseAlertOpen", "suppressed"), ("StreamfuseMatcherFailure", "active")]
    )
    feed.send(server, 400)
    eventually(lambda: states() == [])
