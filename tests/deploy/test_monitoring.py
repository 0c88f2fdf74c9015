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
from tests.support.programs import DEPLOY, alertmanager, eventually, program, prometheus
from tests.support.serving import serving

RULES = DEPLOY / "prometheus" / "rules.yml"


def load(path):
    return yaml.safe_load(path.read_text())


def test_promtool_passes_the_rule_tests_and_every_rule_has_one():
    tests = RULES.with_name("rules_test.yml")
    subprocess.run([program("promtool"), "test", "rules", tests], check=True)
    checks = [check for test in load(tests)["tests"] for check in test["alert_rule_test"]]
    fired = {check["alertname"] for check in checks if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in load(RULES)["groups"][0]["rules"]}


def test_the_guide_covers_every_rule():
    guide = (DEPLOY.parent / "docs" / "operations.md").read_text()
    assert [rule["alert"] for rule in load(RULES)["groups"][0]["rules"] if rule["alert"] not in guide] == []


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """The shipped configuration, but on loopback and in a hurry, with a fault open."""
    folder = tmp_path_factory.mktemp("monitoring")
    (folder / "token").write_text("sesame\n")
    (folder / "rules.yml").write_text(RULES.read_text().replace("for: 30s", "for: 0s"))
    with alertmanager(folder / "alertmanager") as manager, Nats(folder / "nats") as broker:
        flags = ["--notify", f"alertmanager:url={manager.base_url}"]
        for kind in ("source", "sink"):
            broker.add(kind)
            flags += [f"--{kind}", f"nats:url={broker.url},subject={kind}"]
        with serving(folder / "out", NAMES, *flags, token="sesame") as server:
            config = RULES.with_name("prometheus.yml").read_text()
            for shipped, local in {
                "streamfuse:8000": urlsplit(server.http_url).netloc,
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
                data(scraper, "streamfuse_probes_total == 300")
                feed.send(server, 200, "shuffled")
                data(scraper, "streamfuse_probes_total == 500")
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
    variable = next(each for each in dashboard["templating"]["list"] if each["name"] == "instance")
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    (instance,) = scraper.get(f"/api/v1/label/{label}/values", params={"match[]": selector}).json()["data"]
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(expressions) >= len(dashboard["panels"]) > 0
    for expression in expressions:
        found = data(scraper, expression.replace("$instance", instance).replace("$__rate_interval", "10m"))
        assert all(map(math.isfinite, found)), expression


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
        return {alert["labels"]["alertname"]: alert["status"]["state"] for alert in own}

    eventually(
        lambda: states() == {"StreamfuseMatcherFailure": "active", "StreamfuseAlertOpen": "suppressed"}
    )
    feed.send(server, 400)
    eventually(lambda: states() == {})
