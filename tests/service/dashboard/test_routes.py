import pytest

from streamfuse import InputError, make_batch
from streamfuse.analysis.faults import Fault
from tests.service.dashboard.traffic import from_sites
from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.serving import serving_here
from tests.support.waiting import eventually

ROUTES = ["/", "/dashboard/main.js", "/dashboard/data", "/dashboard/explain?sequence=0", "/metrics"]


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
    place = server.http.get("/dashboard/place", params={"probe_id": "../a b#? "}).json()
    lines = server.http.get(f"/dashboard/explain?sequence={place['sequence']}").json()["answer"]["lines"]
    assert lines[0].startswith("There is no answer")
    assert view(server)["matchers"][0]["now"]["backing"] == 0


def test_drifts_warm_up_is_visible_until_it_ends(server):
    feed = Feed()
    feed.send(server, 1)
    assert view(server)["matchers"][0]["note"] == "drift warm-up: 1 of 200"
    feed.send(server, 300)
    assert view(server)["matchers"][0]["note"] == ""


def test_refused_probes_are_a_warning_and_an_operators_mistakes_are_not(server):
    mistakes = [
        server.http.post("/v1/matchers/fcae/accept"),
        server.http.patch("/v1/settings", json={"tpo": 1}),
        server.http.get("/v1/history?step=1"),
        server.http.get("/dashboard/incident?id=x"),
    ]
    assert {response.status_code for response in mistakes} == {400}
    with server.client() as client, pytest.raises(InputError):
        client.accept("fcae")
    assert view(server)["verdict"]["problems"] == []
    server.http.post("/v1/probes", json={"no": "probe"})
    (problem,) = view(server)["verdict"]["problems"]
    assert (problem["title"], problem["message"][:4]) == ("Requests were refused", "1 in")


@pytest.mark.parametrize(("site", "status"), [("cross-site", 403), ("same-site", 403), ("same-origin", 200)])
def test_the_browsers_word_on_where_a_request_began_is_heeded(server, site, status):
    assert server.http.patch("/v1/settings", json={}, headers={"sec-fetch-site": site}).status_code == status


def test_an_acceptance_and_any_change_are_on_record_in_words(server):
    server.http.post("/v1/matchers/face/accept")
    server.http.patch("/v1/settings", json={"top": 3, "matchers": {"finger": {"weight": 2}}})
    latest, accepted, start = (
        own["title"] for own in server.http.get("/dashboard/matchers").json()["changes"]
    )
    assert set(latest.split("; ")) == {"Set top to 3", "Set matchers.finger.weight to 2.0"}
    assert (accepted, start) == ("Accepted the present scores of face as normal", "The stream began")


def test_the_gaussian_models_eer_is_in_the_summary(server):
    Feed().send(server, 100)
    assert 0 < server.http.get("/v1/summary").json()["predicted_eer"]["matchers"]["face"]["eer"] < 0.2


def test_every_view_outlasts_a_matcher_that_is_retired_and_one_that_is_new(server):
    server.http.patch("/v1/settings", json={"by": "site"}).raise_for_status()
    Feed().send(server, 50, from_sites(["a", "b"]))
    server.http.patch(
        "/v1/settings", json={"matchers": {"face": {"mode": "off"}, "new": {}}}
    ).raise_for_status()
    for route in (
        "data",
        "incidents",
        "sites",
        "history",
        "history?site=a",
        "matchers",
        "system",
        "explain?sequence=1",
    ):
        assert "error" not in server.http.get(f"/dashboard/{route}").raise_for_status().json()


def test_what_is_erased_leaves_every_view_and_the_download(server):
    feed = Feed(unenrolled=0.5)
    feed.send(server, 400)
    feed.send(server, 100, Fault("shuffled", "finger"))
    first, second, *_ = server.service.corrections()
    ids = first["probe_id"], second["now"]
    routes = [f"/dashboard/explain?sequence={own['sequence']}" for own in (first, second)]
    routes += ["/dashboard/incident?id=1", "/v1/incidents/1/corrections.csv"]

    def shown():
        return [any(own in server.http.get(route).raise_for_status().text for own in ids) for route in routes]

    assert shown() == [True] * 4
    server.http.post("/v1/erase", json={"ids": ids}).raise_for_status()
    assert shown() == [False] * 4
    assert "has been erased" in server.http.get(routes[0]).json()["missing"]
