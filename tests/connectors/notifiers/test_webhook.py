import base64
import subprocess
import sys

import pytest

from streamfuse.errors import SettingsError
from streamfuse.plugin import Notifier
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.outbox.notices import read_notices
from tests.support.alerting import log_alert, receiver


def webhook(options):
    return Registry().make(Notifier, f"webhook:{options}")


@pytest.fixture
def notice(store):
    log_alert(store, "firing", cause="dead")
    return next(read_notices(store))


def test_the_body_is_the_alert_with_its_id_time_and_stream(hook, notice):
    webhook(f"url={hook.url}/in?key=a%2Fb&to=ops,stream=gates").send(notice)
    assert hook.requests[0][0] == "/in?key=a%2Fb&to=ops"
    assert hook.bodies[0].pop("time").endswith("+00:00")
    assert hook.bodies[0] == {
        "version": 1,
        "stream": "gates",
        "id": 1,
        "rule": "matcher_failure",
        "state": "firing",
        "severity": "critical",
        "matcher": "face",
        "segment": None,
        "key": None,
        "sequence": 7,
        "message": "It is firing.",
        "figures": {"cause": "dead"},
    }


def test_a_password_in_the_url_is_sent_as_basic(hook, notice):
    webhook(f"url={hook.url.replace('//', '//ops:p%40ss@')}").send(notice)
    assert hook.requests[0][1]["Authorization"] == f"Basic {base64.b64encode(b'ops:p@ss').decode()}"


def test_a_token_can_be_replaced_without_a_restart(hook, notice, tmp_path):
    path = tmp_path / "token"
    path.touch()
    notifier = webhook(f"url={hook.url},token_file={path}")
    for token in ("old\n", "\ufeffnew\r\n"):
        path.write_bytes(token.encode())
        notifier.send(notice)
    assert [headers["Authorization"] for _, headers in hook.requests] == ["Bearer old", "Bearer new"]
    path.write_text("s3cret\nmore")
    with pytest.raises(ValueError, match=r"must hold one line of ASCII$"):
        notifier.send(notice)


def test_a_redirect_is_a_failure_and_is_not_followed(hook, notice):
    hook.status = 307
    with pytest.raises(ConnectionError, match="307"):
        webhook(f"url={hook.url}/in").send(notice)
    assert [path for path, _ in hook.requests] == ["/in"]


def test_a_proxy_in_the_environment_is_not_used(hook, notice, monkeypatch):
    with receiver() as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        webhook(f"url={hook.url}").send(notice)
    assert (len(hook.bodies), proxy.requests) == (1, [])


@pytest.mark.parametrize("url", ["host/s3cret", "ftp://host/s3cret", "http:///s3cret", "http://h:x/s3cret"])
def test_a_bad_url_is_refused_at_start_without_being_repeated(url):
    with pytest.raises(SettingsError, match="url must look like") as refusal:
        webhook(f"url={url}")
    assert "s3cret" not in str(refusal.value)


def test_a_registry_that_needs_no_notifier_imports_no_http_client():
    code = "import sys, streamfuse.plugin.registry as r; r.Registry(); sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
