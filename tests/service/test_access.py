import re
import socket
import subprocess

import httpx
import pytest
from pyarrow import flight

from streamfuse import Client, SettingsError
from streamfuse.service.access import Access, Address, Tls, read_token
from streamfuse.service.http.app import make_app
from streamfuse.service.server import check_access
from tests.support.probes import batch, row
from tests.support.programs import program

LOOPBACK = Address("127.0.0.1", 0)


@pytest.fixture
def tls(tmp_path):
    files = Tls(tmp_path / "cert.pem", tmp_path / "key.pem")
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files.certificate, "-keyout", files.key]
    subprocess.run([program("openssl"), *command.split(), *options], check=True, capture_output=True)
    return files


@pytest.mark.parametrize("text", ["0.0.0.0:80", "[::]:80", "10.1.2.3:80", "localhost.example:80"])
def test_any_address_but_loopback_needs_a_token(text):
    for addresses in ((Address.parse(text), LOOPBACK), (LOOPBACK, Address.parse(text))):
        with pytest.raises(SettingsError, match="needs a token"):
            Access(*addresses)
        assert "secret" not in repr(Access(*addresses, "secret"))


@pytest.mark.parametrize("text", ["80", ":80", "localhost:80", "[::1]:80", "127.0.0.2:80"])
def test_loopback_needs_none(text):
    assert Access(Address.parse(text), LOOPBACK).http.port == 80


@pytest.mark.parametrize("text", ["localhost", "http://localhost:80", "a:99999", "::1:80", ""])
def test_a_malformed_address_is_refused(text):
    with pytest.raises(SettingsError, match="HOST:PORT"):
        Address.parse(text)


def test_a_token_file_comes_first_and_must_not_be_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_TOKEN", "from-environment")
    (path := tmp_path / "token").write_text("from-file\r\n")
    assert (read_token(path), read_token(None)) == ("from-file", "from-environment")
    path.write_text("\n")
    with pytest.raises(SettingsError, match="one word"):
        read_token(path)


def test_every_route_but_the_health_checks_needs_the_token(start):
    server = start(token="secret")
    described = make_app(server.service, Access(LOOPBACK, LOOPBACK)).openapi()["paths"]
    routes = [
        (method, re.sub("{.*}", "x", path)) for path, methods in described.items() for method in methods
    ]
    routes += [("get", path) for path in ("/", "/metrics", "/openapi.json", "/nowhere", "/healthz/")]
    with httpx.Client(base_url=server.http_url, trust_env=False) as stranger:
        for header in (b"", b"Bearer wrong", b"secret", b"Bearer secre", b"Basic !", b"Bearer \xe9"):
            answers = {
                path: stranger.request(method, path, headers={"authorization": header})
                for method, path in routes
            }
            assert {path for path, answer in answers.items() if answer.status_code != 401} == {
                "/healthz",
                "/readyz",
            }
        assert stranger.head("/healthz").status_code == stranger.head("/readyz").status_code == 200
        assert 'Basic realm="streamfuse"' in answers["/"].headers.get_list("www-authenticate")
        assert stranger.get("/v1/summary", auth=("anyone", "secret")).status_code == 200


def test_every_flight_call_needs_the_token(start):
    with flight.connect(start(token="secret").flight_url) as stranger:
        for call in (stranger.list_actions, lambda: list(stranger.do_action("summary"))):
            with pytest.raises(flight.FlightUnauthenticatedError):
                call()


def test_the_client_does_not_retry_a_wrong_token(start, protocol):
    server = start(token="secret")
    with server.client(protocol) as client:
        assert len(client.score(batch(["p"]))) == 1
    server.token = "wrong"
    with server.client(protocol) as client, pytest.raises(PermissionError, match="token"):
        client.score(batch(["q"]))
    assert server.service.summary()["probes"] == 1


def test_web_pages_cannot_use_a_server_without_a_token(start):
    http = start().http
    assert http.get("/v1/summary", headers={"host": "rebound.example:8000"}).status_code == 403
    assert http.get("/v1/summary", headers={"host": "localhost:8000"}).headers["cache-control"] == "no-store"
    for origin, status in (("https://other.example", 403), ("null", 403), (str(http.base_url), 200)):
        assert http.post("/v1/matchers/face/accept", headers={"origin": origin}).status_code == status
        assert http.post("/v1/probes", json=[row("p")], headers={"origin": origin}).status_code == status


def test_tls_covers_both_protocols(start, protocol, tls):
    server = start(tls=tls, token="secret")
    with server.client(protocol, ca_file=tls.certificate) as client:
        assert len(client.score(batch(["p"]))) == 1
    url = server.flight_url if protocol == "flight" else server.http_url
    for untrusting_or_plain in (url, url.replace("+tls", "").replace("https", "http")):
        with (
            Client(untrusting_or_plain, token="secret", retry_seconds=0) as client,
            pytest.raises(ConnectionError),
        ):
            client.summary()


def test_https_trusts_what_the_system_does(start, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.certificate))
    with start(tls=tls).client("http", retry_seconds=0) as client:
        assert client.summary()["probes"] == 0


def test_a_wrong_key_is_found_before_the_start(tls):
    with pytest.raises(SettingsError, match="not a PEM certificate"):
        check_access(Access(LOOPBACK, LOOPBACK, tls=Tls(tls.certificate, tls.certificate)))


def test_a_port_in_use_is_refused_even_if_its_owner_would_share_it():
    with socket.create_server(LOOPBACK, reuse_port=True) as owner:
        taken = Address(*owner.getsockname())
        for addresses in ((taken, LOOPBACK), (LOOPBACK, taken)):
            with pytest.raises(SettingsError, match=f"{taken}: Address already in use"):
                check_access(Access(*addresses))
