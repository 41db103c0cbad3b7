import base64

import pytest

from stream_ecos.service.settings.http import HttpSettings
from tests.service.watch.conftest import blobs

OPEN = ("/metrics", "/healthz", "/readyz")
EVERYWHERE = "0.0.0.0:0"


def private_statuses(watched, **headers):
    replies = [watched.ask(path, **headers) for path in ("/", "/page.js", "/status", "/model")]
    return {reply.status for reply in (*replies, watched.ask("/predict", {"features": [0, 0, 0]}, **headers))}


def test_the_default_is_loopback_where_no_token_is_needed(watch):
    assert HttpSettings().listen.startswith("127.0.0.1:")
    watched = watch().feed(*blobs(20))
    assert private_statuses(watched) == private_statuses(watched, Host="localhost:9464") == {200}


def test_off_loopback_without_a_token_only_metrics_and_probes_answer(watch):
    watched = watch(listen=EVERYWHERE).feed(*blobs(20))
    assert private_statuses(watched) == private_statuses(watched, Authorization="Bearer ") == {403}
    assert "http.token" in watched.ask("/").json["error"]
    assert {watched.ask(path).status for path in OPEN} == {200}


@pytest.mark.parametrize("listen", [EVERYWHERE, "127.0.0.1:0"])
def test_a_token_once_set_is_needed_as_a_bearer_or_a_password(watch, listen):
    watched = watch(listen=listen, token="s3:cret\n").feed(*blobs(20))
    basic = "Basic " + base64.b64encode(b"anyone:s3:cret").decode()
    for right in ("Bearer s3:cret", basic):
        assert private_statuses(watched, Authorization=right) == {200}
    for wrong in ("", "Bearer s3", "Bearer é", "Basic é", "Basic x", "s3:cret"):
        assert private_statuses(watched, Authorization=wrong) == {401}
    assert watched.ask("/").headers["WWW-Authenticate"].startswith("Basic")
    assert {watched.ask(path).status for path in OPEN} == {200}


def test_loopback_without_a_token_refuses_another_sites_name(watch):
    assert private_statuses(watch().feed(*blobs(20)), Host="site.example") == {403}


def test_an_empty_token_is_refused():
    with pytest.raises(ValueError, match="token is empty"):
        HttpSettings(token=" ")
