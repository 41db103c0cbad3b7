import base64

import pytest

from stream_ecos.service.settings.http import HttpSettings
from tests.service.server import blobs

OPEN = ("/metrics", "/healthz", "/readyz")
EVERYWHERE = "0.0.0.0:0"


def private_statuses(server, **headers):
    replies = [server.ask(path, **headers) for path in ("/", "/page.js", "/status", "/model")]
    return {reply.status for reply in (*replies, server.ask("/predict", {"features": [0, 0, 0]}, **headers))}


def test_the_default_is_loopback_where_no_token_is_needed(serve):
    assert HttpSettings().listen.startswith("127.0.0.1:")
    server = serve().feed(*blobs(20))
    assert private_statuses(server) == private_statuses(server, Host="localhost:9464") == {200}


def test_off_loopback_without_a_token_only_metrics_and_probes_answer(serve):
    server = serve(listen=EVERYWHERE).feed(*blobs(20))
    assert private_statuses(server) == private_statuses(server, Authorization="Bearer ") == {403}
    assert "http.token" in server.ask("/").json["error"]
    assert {server.ask(path).status for path in OPEN} == {200}


@pytest.mark.parametrize("listen", [EVERYWHERE, "127.0.0.1:0"])
def test_a_token_once_set_is_needed_as_a_bearer_or_a_password(serve, listen):
    server = serve(listen=listen, token="s3:cret\n").feed(*blobs(20))
    basic = "Basic " + base64.b64encode(b"anyone:s3:cret").decode()
    for right in ("Bearer s3:cret", basic):
        assert private_statuses(server, Authorization=right) == {200}
    for wrong in ("", "Bearer s3", "Bearer é", "Basic é", "Basic x", "s3:cret"):
        assert private_statuses(server, Authorization=wrong) == {401}
    assert server.ask("/").headers["WWW-Authenticate"].startswith("Basic")
    assert {server.ask(path).status for path in OPEN} == {200}


def test_loopback_without_a_token_refuses_another_sites_name(serve):
    assert private_statuses(serve().feed(*blobs(20)), Host="site.example") == {403}


def test_an_empty_token_is_refused():
    with pytest.raises(ValueError, match="token is empty"):
        HttpSettings(token=" ")
