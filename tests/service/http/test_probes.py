import json

import pytest

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.settings.http import HttpSettings
from tests.rig import wait_for


def turn(monitor, good=0, **dead_letters):
    monitor.count("learned", good)
    for reason, n in dead_letters.items():
        for offset in range(n):
            monitor.dead_letter(reason, "a secret", 0, offset)
    monitor.beat()


def test_an_idle_topic_is_healthy_and_ready(serve):
    server = serve()
    assert server.ask("/healthz")[:2] == server.ask("/readyz")[:2] == (200, "ok\n")


@pytest.mark.parametrize(
    ("state", "why"),
    [
        ("starting", "starting"),
        ("connecting", "broker"),
        ("restoring", "checkpoint"),
        ("standby", "no partition"),
        ("stopping", "stopping"),
    ],
)
def test_a_daemon_that_is_not_running_is_healthy_but_not_ready(serve, state, why):
    server = serve()
    server.monitor.set_state(state)
    reply = server.ask("/readyz")
    assert reply.status == 503 and why in reply.text
    assert server.ask("/healthz").status == 200
    assert server.samples("ready") == {None: 0}


def test_a_silent_loop_fails_both_probes(serve):
    server = serve(stall_seconds=0.01)
    wait_for(lambda: server.ask("/healthz").status == 503)
    assert "has not turned" in server.ask("/readyz").text
    status = server.ask("/status").json
    assert (status["ready"], [problem["kind"] for problem in status["problems"]]) == (False, ["stalled"])


def test_probes_and_metrics_answer_while_the_loop_holds_the_models(serve):
    server = serve()
    server.add()
    with server.tuners.lock:
        assert [server.ask(path).status for path in ("/healthz", "/readyz", "/metrics", "/status")] == [
            200
        ] * 4


def test_readiness_fails_when_nearly_all_is_dead_lettered_and_then_recovers(serve):
    server = serve()
    turn(server.monitor, good=100_000, malformed=3000)
    for _ in range(10):
        turn(server.monitor, good=1, malformed=4, wrong_length=25)
    reply = server.ask("/readyz")
    assert reply.status == 503
    assert "wrong_length" in reply.text and "secret" not in reply.text
    assert server.ask("/healthz").status == 200
    turn(server.monitor, good=50)
    assert server.ask("/readyz").status == 200


@pytest.mark.parametrize(("good", "bad"), [(0, 3), (500, 500)])
def test_a_few_bad_records_or_half_of_them_leave_it_ready(serve, good, bad):
    server = serve()
    turn(server.monitor, good, malformed=bad)
    assert server.ask("/readyz").status == 200


def test_labels_that_found_no_row_leave_it_ready(serve):
    server = serve()
    turn(server.monitor, no_row=300)
    assert (server.ask("/readyz").status, server.ask("/status").json["problems"]) == (200, [])


def test_a_real_daemon_tells_a_missing_topic_from_an_empty_one(kafka, start_daemon):
    daemon = start_daemon(topic := "not-there-yet")

    def problems():
        status, text = daemon.get("/status")
        return status == 200 and [problem["kind"] for problem in json.loads(text)["problems"]]

    daemon.wait_for(lambda: problems() == ["missing_topic"])
    assert daemon.metric("problem", kind="missing_topic") == 1 and "broker" not in daemon.get("/readyz")[1]
    kafka.create_topic(name=topic)
    daemon.wait_for(lambda: problems() == ["empty_topic"])
    kafka.produce(topic, [{"features": [1], "label": "a"}])
    daemon.wait_for(lambda: problems() == [])


def test_a_taken_port_is_a_clear_error(serve):
    address = serve().url.removeprefix("http://")
    with pytest.raises(StreamEcosError, match=f"cannot listen on {address}: .*--listen"):
        serve(listen=address)


@pytest.mark.parametrize("listen", ["9464", ":9464", "localhost", "localhost:99999"])
def test_an_address_needs_a_host_and_a_port(listen):
    with pytest.raises(ValueError, match="HOST:PORT"):
        HttpSettings(listen=listen)
