import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import msgspec
import pytest

from stream_ecos.service.http import queue
from stream_ecos.service.http.queue import MAX_WAITING, RequestQueue
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.settings.http import HttpSettings
from stream_ecos.storage.archive import pack
from tests.service.samples import labelled, settings_for
from tests.service.server import blobs

ROW = {"features": [1, 0, 0]}


def test_one_row_gets_the_models_own_answer(serve):
    server = serve().feed(*blobs(200))
    reply = server.ask("/predict", {"id": "a1", "features": [0.55, 0, 0]}).json
    tuner = server.tuners[None]
    shares = tuner.model.predict_proba_one({0: 0.55, 1: 0, 2: 0})
    assert reply == {
        "id": "a1",
        "prediction": max(shares, key=shares.get),
        "confidence": pytest.approx(max(shares.values())),
        "probabilities": pytest.approx({label: share for label, share in shares.items() if share}),
        "model": server.settings.model_name,
        "model_version": tuner.version,
    }


@pytest.mark.parametrize("n", [1, 3, 500])
def test_a_batch_is_answered_by_a_batch(serve, n):
    server = serve().feed(*blobs(200))
    rows, _ = blobs(n, seed=1)
    reply = server.ask("/predict", {"features": rows.tolist(), "ids": list(range(n))}).json
    assert reply["predictions"] == server.tuners[None].model.serve(rows, [None] * n).predictions
    assert (reply["ids"], len(reply["confidences"])) == (list(range(n)), n)


def test_labels_keep_their_type(serve):
    reply = serve().feed(*blobs(100, (True, False))).ask("/predict", ROW).json
    assert reply["prediction"] is False and "false" in reply["probabilities"]


def test_a_regressor_answers_with_a_number(serve):
    reply = serve(regression=True).feed(*blobs(300, (0.0, 10.0))).ask("/predict", ROW).json
    assert (reply["prediction"], reply["confidence"]) == (pytest.approx(10, abs=1), None)


@pytest.mark.parametrize("regression", [False, True])
def test_before_any_label_the_prediction_is_null(serve, regression):
    server = serve(regression=regression)
    server.add()
    reply = server.ask("/predict?explain=true", ROW).json
    assert (reply["prediction"], reply["confidence"]) == (None, None)


def test_an_envelope_gets_the_answer_that_it_gets_on_the_topic(serve_bench):
    settings = {"records__root": "payload.after", "answers__positive": "b", "answers__threshold": 0.2}
    bench, server = serve_bench(**settings)

    def event(record, **label):
        row = {"id": record["id"], "size": dict(zip("wxyz", map(str, record["features"]), strict=True))}
        return {"payload": {"op": "c", "after": row | label}}

    asked = [event(record) for record in labelled(20, seed=1)]
    bench.feed([event(record, label=record["label"]) for record in labelled(200)]).feed(asked)
    for request, published in zip(asked, map(json.loads, bench.answers[-20:]), strict=True):
        del published["partition"], published["offset"]
        assert (
            "probability" in published and published.items() <= server.ask("/predict", request).json.items()
        )
    assert server.ask("/predict", asked).json["predictions"] == bench.predictions[-20:]


def test_messagepack_is_read_when_the_request_says_so(serve):
    server, headers = serve().feed(*blobs(50)), {"Content-Type": "application/msgpack"}
    assert (
        server.ask("/predict", msgspec.msgpack.encode(ROW), **headers).json
        == server.ask("/predict", ROW).json
    )


def test_a_row_that_shares_no_name_with_the_model_gets_400_and_the_nearest_name(serve):
    server = serve().feed([{"length": 1.0, "colour": "red"}, {"length": 2.0}], ["a", "b"])
    reply = server.ask("/predict", {"features": [{"length": 1}, {"Length": 1}]})
    assert reply.status == 400 and "row 1" in reply.json["error"] and "'length'" in reply.json["error"]
    assert server.ask("/predict", ROW).status == 400
    assert server.ask("/predict", {"features": {"length": 1, "new": 2}}).status == 200


def test_explanations_come_on_request(serve):
    server = serve().feed(*blobs(200))
    expected = server.tuners[None].model.explain_one({0: 1.0, 1: 0.0, 2: 0.0})
    one = server.ask("/predict?explain=true", ROW).json["explanation"]
    assert one.keys() == expected.keys()
    both = server.ask("/predict", {"features": [[0, 0, 0], [1, 0, 0]], "explain": True}).json["explanations"]
    assert both[0] != both[1] == one


def test_it_changes_nothing(serve):
    server = serve().feed(*blobs(200))
    before = pack(server.tuners[None].to_state()), server.samples("records_total")
    for body in (
        {"features": [1e30, float("nan"), 0], "label": "new"},
        {"features": {"0": 1, "unseen": "x"}},
    ):
        assert server.ask("/predict?explain=true", body).status == 200
    assert (pack(server.tuners[None].to_state()), server.samples("records_total")) == before


@pytest.mark.parametrize("n", [50, 2000])
def test_a_batch_sees_one_state_of_a_model_that_is_learning(serve, n):
    server, stop = serve().feed(*blobs(50)), threading.Event()

    def learn():
        while not stop.is_set():
            server.feed(*blobs(20, ("left", "right"))).feed(*blobs(20, ("right", "left")))

    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(learn)
        try:
            replies = [server.ask("/predict", {"features": [[0.5, 0, 0]] * n}).json for _ in range(10)]
        finally:
            stop.set()
        learning.result()
    assert all(len(set(reply["confidences"])) == 1 for reply in replies)


def test_each_key_has_its_own_model(serve):
    server = serve(per_key=True).feed(*blobs(50), "é".encode()).feed(*blobs(50, ("x", "y")), b"\xff\x00")
    assert server.ask("/predict?key=%C3%A9", ROW).json["prediction"] == "right"
    assert server.ask("/predict", {**ROW, "key": "é"}).json["prediction"] == "right"
    assert server.ask("/predict?key=%FF%00", ROW).json["prediction"] == "y"
    assert server.ask("/predict?key=nobody", ROW).status == 404
    assert "?key=" in server.ask("/predict", ROW).json["error"]


def test_a_standby_says_that_it_has_no_model(serve):
    server = serve()
    server.monitor.set_state("standby")
    reply = server.ask("/predict", ROW)
    assert reply.status == 503 and "standing by" in reply.json["error"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b'{"features": [1,',
        b"\xff\xfe\xfd",
        b"42",
        b"[" * 10_000,
        {**ROW, "explain": "yes"},
        {**ROW, "key": 1},
        {"features": [1, 0]},
    ],
    ids=lambda body: repr(body)[:30],
)
def test_a_bad_body_gets_400_and_a_reason(serve, body):
    reply = serve().feed(*blobs(20)).ask("/predict", body)
    assert reply.status == 400 and reply.json["error"]


def test_requests_past_a_limit_get_413(serve):
    server = serve(max_rows=200, max_body_bytes=5000).feed(*blobs(20))
    assert server.ask("/predict", {"features": [[0, 0, 0]] * 200}).status == 200
    reply = server.ask("/predict", {"features": [[0, 0, 0]] * 201})
    assert reply.status == 413 and "http.max_rows" in reply.json["error"]
    assert server.ask("/predict?explain=true", {"features": [[0, 0, 0]] * 101}).status == 413
    assert server.ask("/predict", b'{"features": [0, 0, 0]}'.ljust(5000)).status == 200
    assert server.ask("/predict", b"", **{"Content-Length": "5001"}).status == 413


def test_a_full_queue_turns_requests_away_and_leaves_the_probes_answering(serve):
    server = serve().feed(*blobs(20))
    with ThreadPoolExecutor(MAX_WAITING + 1) as pool:
        with server.tuners.lock:
            asked = [pool.submit(server.ask, "/predict", ROW) for _ in range(MAX_WAITING + 1)]
            assert next(as_completed(asked)).result().status == 429
            assert server.ask("/healthz").status == 200
        assert [future.result().status for future in asked].count(200) == MAX_WAITING


@pytest.mark.parametrize(("latency", "share"), [(0.01, 1), (5, 0.2)])
def test_requests_get_only_their_share_while_learning_is_behind(monkeypatch, latency, share):
    class Clock:
        now = 1.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

        thread_time = monotonic

    monkeypatch.setattr(queue, "time", clock := Clock())
    monitor = Monitor(settings_for())
    requests = RequestQueue(HttpSettings().predict_share, lambda: monitor.behind)
    for _ in range(100):
        monitor.latency(latency)
        asyncio.run(requests.run(lambda: clock.sleep(1)))
    requests.close()
    assert 100 / clock.now == pytest.approx(share, rel=0.02)


@pytest.mark.parametrize("lag", [0, 500])
def test_learning_is_behind_until_a_turn_finds_nothing_left(lag):
    monitor = Monitor(settings_for())
    monitor.count("learned")
    monitor.latency(5)
    monitor.set(lag=lag)
    monitor.beat()
    assert monitor.behind
    monitor.beat()
    assert monitor.behind == bool(lag)
