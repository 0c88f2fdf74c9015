import pytest

from streamfuse import make_batch
from streamfuse.analysis.faults import Fault
from streamfuse.batch.build import dense_column
from streamfuse.batch.views import dense_rows
from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.programs import eventually
from tests.support.serving import serving_here

ROUTES = ["/", "/dashboard/main.js", "/dashboard/data", "/dashboard/explanation?probe_id=p", "/metrics"]


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("streamfuse.service.dashboard.samples.SAMPLE_SECONDS", 0.2)
    with serving_here(tmp_path, NAMES, token="sesame") as started:
        yield started


def view(server):
    return server.http.get("/dashboard/data").json()


def test_every_route_needs_the_token_and_none_is_in_the_public_api(server):
    public = server.http.get("/openapi.json").json()["paths"]
    for route in ROUTES:
        assert server.http.get(route).status_code == 200
        assert server.http.get(route, auth=("anyone", "wrong")).status_code == 401
        assert route.partition("?")[0] not in public
    assert view(server)["verdict"]["problems"] == []


def test_only_the_pages_own_files_are_served_and_under_its_policy(server):
    assert "default-src 'none'" in server.http.get("/").headers["content-security-policy"]
    for name in ("routes.py", "..%2Froutes.py"):
        assert server.http.get(f"/dashboard/{name}").status_code == 404


def test_a_new_page_has_the_history_and_it_matches_the_results(server):
    rows = Feed().send(server, 150)
    eventually(lambda: any(view(server)["series"]["throughput"]))
    figures = view(server)
    leaders = [[row["matchers"][name]["top_candidate"] for name in NAMES] for row in rows]
    for number, matcher in enumerate(figures["matchers"]):
        backing = sum(own[number] == row["candidates"][0] for own, row in zip(leaders, rows, strict=True))
        wscores = sum(row["matchers"][matcher["name"]]["top_wscore"] for row in rows)
        expected = {"backing": backing / 150, "failing": 0, "top_wscore": wscores / 150}
        assert matcher["now"] == pytest.approx(expected, abs=1e-5)
        assert [point for point in matcher["series"]["backing"] if point is not None] == [
            matcher["now"]["backing"]
        ]
        assert figures["agreement"][0][number] == sum(own[0] == own[number] for own in leaders) / 150


def test_agreement_forgets_the_healthy_past(server):
    feed = Feed()
    feed.send(server, 300)
    eventually(lambda: any(view(server)["series"]["throughput"]))
    feed.send(server, 200, "shuffled")
    eventually(lambda: view(server)["agreement"][0][NAMES.index(MARKUP)] < 0.05)


def test_a_silent_matcher_has_no_w_score_or_agreement_rather_than_zero(server):
    Feed().send(server, 10, "silent")
    figures, place = view(server), NAMES.index(MARKUP)
    assert figures["matchers"][place]["now"] == {"backing": 0, "failing": 1, "top_wscore": None}
    assert figures["agreement"][place] == [None] * 4


def test_a_probe_with_no_answer_and_an_awkward_id_is_explained(server):
    with server.client() as client:
        client.score(make_batch(["../a b#?"], {name: [{}] for name in NAMES}))
    lines = server.http.get("/dashboard/explanation", params={"probe_id": "../a b#? "}).json()["lines"]
    assert lines[0].startswith("There is no answer")
    assert view(server)["matchers"][0]["now"]["backing"] == 0


def test_drifts_warm_up_is_visible_until_it_ends(server):
    feed = Feed()
    feed.send(server, 1)
    assert view(server)["matchers"][0]["note"] == "drift warm-up: 1 of 200"
    feed.send(server, 300)
    assert view(server)["matchers"][0]["note"] == ""


def test_the_page_tells_how_to_accept_a_drift_and_that_works(server):
    def raised(batch):
        return batch.set_column(3, batch.field(3), dense_column(dense_rows(batch["face"]) + 1))

    feed = Feed()
    feed.send(server, 300)
    feed.send(server, 200, raised)
    (problem,) = view(server)["verdict"]["problems"]
    assert (problem["level"], problem["title"]) == ("warning", "face is drifting")
    server.http.post(problem["next_step"].partition("POST ")[2]).raise_for_status()
    assert view(server)["verdict"]["level"] == "healthy"


def test_matchers_in_conflict_are_not_called_healthy(tmp_path):
    names = NAMES[1:3]
    with serving_here(tmp_path, names) as server:
        Feed(labelled=False).send(
            server, 400, lambda batch: Fault("shuffled", MARKUP)(batch).select(["probe_id", *names])
        )
        figures = view(server)
    assert figures["verdict"]["headline"] == "Failing: The matchers contradict each other"
    assert [matcher["state"] for matcher in figures["matchers"]] == ["In conflict"] * 2
    assert figures["possible"] is None


def test_a_refused_request_is_a_warning(server):
    server.http.post("/v1/probes", json={"no": "probe"})
    assert view(server)["verdict"]["headline"] == "Warning: Requests were refused"


def test_the_live_summary_predicts_each_matchers_eer(server):
    Feed().send(server, 100)
    predicted = server.http.get("/v1/summary").json()["predicted_eer"]["matchers"]
    assert 0 < predicted["face"]["eer"] == view(server)["matchers"][0]["predicted_eer"] < 0.2
