"""Clients that connect and then send or read slowly."""

import json
import socket
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest

from stream_ecos.service.http import connections
from stream_ecos.service.http.connections import LARGE_BODIES, SMALL_BYTES
from tests.rig import wait_for
from tests.service.server import blobs

LIMIT = 2**20
ROW = b'{"features": [1, 0, 0]}'


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connected(server, sent=b""):
            host, port = server.url.removeprefix("http://").split(":")
            client = stack.enter_context(socket.create_connection((host, int(port)), timeout=30))
            client.sendall(sent)
            return client

        yield connected


def upload(length, sent):
    return b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length + b" " * sent


def has_ended(client):
    client.setblocking(False)
    with suppress(ConnectionError):
        try:
            client.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
    return True


def test_past_the_cap_the_longest_idle_connections_give_way(serve, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 20)
    server = serve().feed(*blobs(20))
    idle = [connect(server, b"GET /healthz HTTP/1.1\r\n") for _ in range(50)]
    assert [server.ask(path).status for path in ("/healthz", "/metrics", "/status")] == [200] * 3
    assert all(map(has_ended, idle[:30])) and not any(map(has_ended, idle[35:]))


def test_half_of_the_file_descriptors_are_left_for_the_rest_of_the_daemon(serve, connect, monkeypatch):
    monkeypatch.setattr(connections.resource, "getrlimit", lambda _: (20, 20))
    server = serve()
    idle = [connect(server) for _ in range(30)]
    assert server.ask("/healthz").status == 200
    assert sum(map(has_ended, idle)) == 21


def test_unfinished_uploads_share_one_budget_and_lose_it_once_they_are_slow(serve, connect, monkeypatch):
    monkeypatch.setattr(connections, "SLOW_SECONDS", 1000)
    server = serve(max_body_bytes=LIMIT).feed(*blobs(20))
    uploads = [connect(server, upload(LIMIT, SMALL_BYTES + 1)) for _ in range(LARGE_BODIES + 5)]
    wait_for(lambda: sum(map(has_ended, uploads)) == 5)
    assert server.ask("/predict", ROW).status == server.ask("/metrics").status == 200
    refused = server.ask("/predict", ROW.ljust(SMALL_BYTES + 1))
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    monkeypatch.setattr(connections, "SLOW_SECONDS", 0)
    assert server.ask("/predict", ROW.ljust(LIMIT)).status == 200
    assert sum(map(has_ended, uploads)) == 6


def test_a_finished_request_gives_its_room_back(serve, monkeypatch):
    monkeypatch.setattr(connections, "SLOW_SECONDS", 1000)
    server = serve(max_body_bytes=LIMIT).feed(*blobs(20))
    with ExitStack() as stack:
        for _ in range(LARGE_BODIES + 2):
            kept = stack.enter_context(closing(HTTPConnection(server.url.removeprefix("http://"))))
            kept.request("POST", "/predict", ROW.ljust(LIMIT))
            assert json.load(kept.getresponse())["prediction"] == "right"


def test_an_upload_without_the_token_is_refused_before_its_body(serve, connect):
    client = connect(serve(token="s3cret"), upload(LIMIT, 0))
    assert client.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize(("padding", "status"), [(100, b"200"), (5000, b"413")])
def test_a_chunked_body_has_the_same_limit(serve, connect, padding, status):
    server, body = serve(max_body_bytes=4000).feed(*blobs(20)), ROW.ljust(padding)
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert connect(server, head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)).recv(12)[-3:] == status


def test_endless_headers_end_the_connection(serve, connect):
    client = connect(serve(), b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * SMALL_BYTES)
    wait_for(lambda: has_ended(client))


def test_unknown_routes_and_methods_get_a_json_error(serve, connect):
    server = serve()
    assert (server.ask("/nothing").status, server.ask("/predict").status) == (404, 405)
    assert server.ask("/predict").json == {"error": "use POST"}
    head = connect(server, b"HEAD /healthz HTTP/1.0\r\n\r\n").makefile("rb").read()
    assert head.startswith(b"HTTP/1.1 200") and head.endswith(b"\r\n\r\n")
