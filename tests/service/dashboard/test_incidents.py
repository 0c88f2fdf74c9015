"""The reading of alerts and corrections as incidents, over logs that a test writes."""

import csv
import random
from datetime import UTC, datetime, timedelta

import pytest

from streamfuse.service.incidents import log
from streamfuse.service.incidents.corrections import read_runs
from streamfuse.service.incidents.log import IncidentLog
from streamfuse.service.incidents.spreadsheet import corrections_csv
from tests.service.dashboard.traffic import from_sites
from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.serving import serving_here


class Logs:
    """As much of a stream as incidents need. Each entry is a commit of its own."""

    def __init__(self):
        self.logged, self.corrected, self.rows_read = [], [], 0
        self.now = datetime(2026, 1, 1, tzinfo=UTC)

    def alert(self, state, sequence, segment=None, minutes_later=0, **figures):
        self.now += timedelta(minutes=minutes_later)
        about = {"rule": "matcher_failure", "matcher": "iris", "segment": segment, "key": None}
        return {**about, "state": state, "sequence": sequence, "message": state, "figures": figures}

    def log(self, *arguments, **options):
        alert = self.alert(*arguments, **options)
        self.logged.append({**alert, "id": len(self.logged) + 1, "time": self._commit()})
        return alert

    def correct(self, alert, count):
        first, time = len(self.corrected) + 1, self._commit()
        self.corrected += [
            {"id": number, "time": time, "alert": alert} for number in range(first, first + count)
        ]
        return list(range(first, first + count))

    def alerts(self, after, limit):
        return self.logged[after:][:limit]

    def corrections(self, after, limit):
        page = [own for own in self.corrected if own["id"] > after][:limit]
        self.rows_read += len(page)
        return page

    def incidents(self):
        return IncidentLog(self).incidents()

    def ids(self, incident):
        return [own["id"] for own in read_runs(self, incident.runs)]

    def _commit(self):
        self.now += timedelta(seconds=1)
        return self.now.isoformat()


@pytest.fixture
def logs():
    return Logs()


def test_a_spreading_fault_is_one_incident_and_a_later_one_is_another(logs):
    logs.log("firing", 20, "north", cause="dead", onset=9)
    logs.log("firing", 25, "south", cause="dead", onset=5)
    logs.log("firing", 30, "north", cause="stuck", onset=9)
    logs.log("firing", 90, "east", minutes_later=60)
    logs.log("resolved", 95, "north")
    assert logs.incidents()[0].resolved is None
    logs.log("resolved", 99, "south")
    first, second = (own.as_json(None) for own in logs.incidents())
    assert (first["segments"], first["cause"]) == (["north", "south"], "stuck")
    assert [first[key]["sequence"] for key in ("onset", "fired", "resolved")] == [5, 20, 99]
    assert (second["id"], second["onset"], second["resolved"]) == (4, None, None)


def test_many_corrections_are_counted_from_few(logs):
    for sequence, count in enumerate([30_000, 1, 7_777]):
        logs.correct(logs.log("firing", 10 * sequence), count)
        logs.log("resolved", 10 * sequence + 5)
    assert [own.as_json(None)["corrections"] for own in logs.incidents()] == [30_000, 1, 7_777]
    assert logs.rows_read < 200


@pytest.mark.parametrize("seed", range(5))
def test_erased_corrections_are_gone_and_no_others_take_their_place(logs, seed):
    chance, expected = random.Random(seed), []
    for sequence in range(0, 80, 10):
        expected.append(logs.correct(logs.log("firing", sequence), chance.randrange(60)))
        logs.log("resolved", sequence + 5)
    before = logs.incidents()
    logs.corrected = [own for own in logs.corrected if chance.random() < 0.5]
    kept = {own["id"] for own in logs.corrected}
    for incidents in (before, logs.incidents()):
        assert list(map(logs.ids, incidents)) == [[own for own in ids if own in kept] for ids in expected]


def test_partitions_corrections_find_their_incident_though_they_take_turns_and_come_late(logs):
    first = logs.log("firing", 500, partition=0)
    joined, other = logs.alert("firing", 7, partition=1), logs.log("firing", 9, "north", 60, partition=2)
    logs.log("resolved", 40, partition=1)
    turns = [logs.correct(*own) for own in [(first, 100), (other, 2), (joined, 3), (first, 100)]]
    assert list(map(logs.ids, logs.incidents())) == [turns[0] + turns[2] + turns[3], turns[1]]


def test_old_incidents_are_forgotten_with_their_corrections_unless_they_are_open(logs, monkeypatch):
    monkeypatch.setattr(log, "KEPT_EPISODES", 3)
    logs.log("firing", 0, "north")
    for sequence in range(10, 60, 10):
        logs.correct(logs.log("firing", sequence, minutes_later=60), 1)
        logs.log("resolved", sequence + 5)
    assert [(own.fired.sequence, logs.ids(own)) for own in logs.incidents()] == [
        (0, []),
        (40, [4]),
        (50, [5]),
    ]


def cell(text):
    fields = dict.fromkeys(("sequence", "was", "now", "was_match", "now_match", "time"))
    correction = {**fields, "probe_id": text, "alert": {"matcher": "m", "segment": None, "figures": {}}}
    return list(csv.reader("".join(corrections_csv([correction])).splitlines(keepends=True)))[1][0]


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\uff1d1", "007", "1e5", "TRUE", "SEPT2", "March 1", "'a", '"'],
)
def test_what_a_spreadsheet_would_convert_gets_an_apostrophe(text):
    assert cell(text) == f"'{text}"


def test_plain_text_is_unchanged_and_no_other_separator_begins_a_formula():
    plain = ["ann", "person-007", 'Zoë, "Z"', "mary1", "a;b", "a\nb"]
    assert list(map(cell, plain)) == plain
    assert [cell("a;=1"), cell("a\t@b")] == ["a;'=1", "a\t'@b"]


def test_a_long_run_of_separators_is_passed_in_one_go():
    text = "a" + "\t" * 10**5  # minutes, if each looked at all that follow it
    assert cell(f"{text}=1") == f"{text}'=1"


def test_the_route_pages_and_dates_each_onset_by_its_probe(tmp_path):
    with serving_here(tmp_path, NAMES, settings={"by": "site"}) as server:
        feed = Feed()
        for faults in ({}, {"silent": ("face", "a")}, {"shuffled": (MARKUP, "b")}):
            feed.send(server, 300, from_sites(["a", "b"], **faults))
        first, second = server.http.get("/v1/incidents").json()["incidents"]
        assert [(own["matcher"], own["segments"]) for own in (first, second)] == [
            ("face", ["a"]),
            (MARKUP, ["b"]),
        ]
        began = server.http.get(f"/v1/probes/probe-{first['onset']['sequence']}").json()["audit"]["time"]
        assert first["onset"]["time"] == began <= first["fired"]["time"]
        (mark,) = (
            own
            for own in server.http.get("/dashboard/history").json()["marks"]
            if own.get("incident") == first["id"]
        )
        assert mark["from"] == datetime.fromisoformat(began).timestamp()
        for query, expected in [("limit=1", [first]), (f"after={first['id']}", [second])]:
            assert server.http.get(f"/v1/incidents?{query}").json()["incidents"] == expected
        assert server.http.get("/v1/incidents?limit=101").status_code == 400
        assert server.http.get("/v1/incidents/99/corrections.csv").status_code == 404
        assert "/v1/incidents" in server.http.get("/openapi.json").json()["paths"]
