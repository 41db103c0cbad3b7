import json

from stream_ecos.service.operations import export_model, inspect_state
from tests.rbf.test_stream import blobs


def test_the_daemon_refits_in_the_background_and_resumes_after_a_kill(kafka, start_daemon):
    topic, (rows, labels) = kafka.create_topic(), blobs(3000)
    records = [{"features": row, "label": label} for row, label in zip(rows.tolist(), labels, strict=True)]
    settings = {"model__learner": "ga-rbf", "checkpoint__every_seconds": 0.2}
    settings |= {"optimiser__window_rows": 200, "optimiser__trial_rows": 100}
    settings["kafka__session_timeout_seconds"] = 3  # the restart waits this long for the killed member
    daemon, sent = start_daemon(topic, **settings), 0

    def feed_until_a_verdict():
        nonlocal sent
        kafka.produce(topic, [records[n % len(records)] for n in range(sent, sent + 200)])
        sent += 200
        return sum(daemon.metric("optimisations_total", result=result) for result in ("promoted", "rejected"))

    daemon.wait_until_ready().wait_for(feed_until_a_verdict, "a refit's verdict")
    assert daemon.metric("optimisations_total", result="failed") == 0
    assert json.loads(daemon.get("/model")[1])["map"]["x"]
    daemon.kill()
    assert inspect_state(str(daemon.state))["models"][0]["learned"] > 0
    kafka.produce(topic, records[:300])
    state = str(start_daemon(topic, "--until-end", **settings).finish().state)

    assert inspect_state(state)["models"][0]["learned"] == sent + 300
    model = export_model(state)
    assert model.parameters["refit_every"] is None
    assert model.predict_one(dict(enumerate([0, 6, 0, 0, 0, 0]))) == 1
