"""The daemon against Apache Kafka, when nothing goes wrong."""

import json

import msgspec
import numpy as np
import pytest
from kafka import KafkaProducer, TopicPartition

from stream_ecos import SECoSClassifier
from stream_ecos.service.check import check
from tests.service.audit import fingerprints, learned
from tests.service.samples import fingerprint, labelled, settings_for


def test_a_restart_resumes_where_it_stopped(kafka, start_daemon):
    topic, records = kafka.create_topic(), labelled(600)
    kafka.produce(topic, records[:400])
    first = start_daemon(topic, optimiser__enabled=False).wait_until_ready()
    first.wait_for(lambda: first.metric("records_total") == 400)
    assert first.get("/healthz")[0] == 200
    first.stop()
    kafka.produce(topic, records[400:])
    second = start_daemon(topic, "--until-end", optimiser__enabled=False).finish()

    model = SECoSClassifier()
    expected = model.serve(np.array([r["features"] for r in records]), [r["label"] for r in records])
    published = kafka.read(f"{topic}.predictions")
    assert [answer["id"] for answer in published] == [record["id"] for record in records]
    assert [answer["prediction"] for answer in published] == expected.predictions
    assert fingerprints(second.state) == {None: fingerprint(model)}
    assert all(json.loads(line)["level"] == "info" for line in second.log.splitlines())
    with kafka.admin() as admin:
        group = f"stream-ecos.{topic}"
        assert admin.list_group_offsets(group)[group][TopicPartition(topic, 0)].offset == 600


def test_a_dead_letter_keeps_its_bytes_unless_they_would_not_fit(kafka, run_to_end):
    topic = kafka.create_topic()
    kafka.create_topic(name=f"{topic}.dead-letters", **{"max.message.bytes": "20000"})
    values = [b"\xff{", *labelled(5), None, b"x" * 50_000, *labelled(5, seed=1)]
    kafka.produce(topic, values, keys=[b"\x00\xfe"] * len(values))
    assert learned(run_to_end(topic)) == 10
    small, large = kafka.records(f"{topic}.dead-letters")
    assert (small.key, small.value) == (b"\x00\xfe", b"\xff{")
    assert {"reason": b"malformed", "topic": topic.encode(), "offset": b"0"}.items() < dict(
        small.headers
    ).items()
    assert large.value.strip(b"x") == b"" != large.value
    assert dict(large.headers)["cut_from_bytes"] == b"50002"


def test_every_codec_is_read_and_an_aborted_transaction_is_not(kafka, run_to_end):
    topic = kafka.create_topic()
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        kafka.produce(topic, labelled(50), compression_type=codec)
    with KafkaProducer(bootstrap_servers=kafka.address, transactional_id=topic) as producer:
        producer.init_transactions()
        for end in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.send(topic, json.dumps(labelled(1)[0]).encode()).get()
            end()
    assert learned(run_to_end(topic)) == 201


def test_one_model_learns_from_all_partitions_and_a_second_topic_of_labels(kafka, run_to_end):
    topic, labels, records = kafka.create_topic(3), kafka.create_topic(2), labelled(300)
    kafka.produce(topic, [{"id": r["id"], "features": r["features"]} for r in records[:200]])
    kafka.produce(labels, [{"id": r["id"], "label": r["label"]} for r in records[100:]])
    assert learned(run_to_end(topic, kafka__labels_topic=labels)) == 100
    with kafka.admin() as admin:
        admin.create_partitions({topic: 4})
    kafka.produce(topic, [{"id": r["id"], "features": r["features"]} for r in records[200:]], partition=3)
    kafka.produce(labels, [{"id": r["id"], "label": r["label"]} for r in records])
    assert learned(run_to_end(topic, kafka__labels_topic=labels)) == 300


def test_packed_batches_are_answered_in_messagepack(kafka, run_to_end):
    topic, matrix = kafka.create_topic(), np.eye(4, dtype="<f4")
    batch = {"features": matrix.tobytes(), "width": 4, "labels": [0, 1, 2, 3]}
    kafka.produce(topic, [msgspec.msgpack.encode(batch)] * 2)
    assert learned(run_to_end(topic, records__format="msgpack")) == 8
    last = msgspec.msgpack.decode(kafka.records(f"{topic}.predictions")[-1].value)
    assert (last["predictions"], last["offset"]) == ([0, 1, 2, 3], 1)


@pytest.mark.parametrize("learner", ["secos-regressor", "ga-rbf"])
def test_the_other_learners_are_served_and_resume(kafka, run_to_end, learner):
    topic = kafka.create_topic()
    records = [{**r, "label": 10 * "abc".index(r["label"])} for r in labelled(400, noise=0.1)]
    for half in (records[:200], records[200:]):
        kafka.produce(topic, half)
        state = run_to_end(topic, model__learner=learner)
    assert learned(state) == 400
    pairs = zip(kafka.read(f"{topic}.predictions"), records, strict=True)
    assert np.mean([abs(answer["prediction"] - r["label"]) for answer, r in list(pairs)[200:]]) < 2


def test_it_waits_for_its_topic_and_is_not_ready_while_all_is_dead_lettered(kafka, start_daemon):
    daemon = start_daemon("comes-later")
    daemon.wait_for(lambda: "topic comes-later does not exist" in daemon.log)
    assert (daemon.get("/healthz")[0], daemon.get("/readyz")[0]) == (200, 503)
    kafka.create_topic(name="comes-later")
    daemon.wait_until_ready()
    kafka.produce("comes-later", [b"\x00\x00\x00\x00\x01avro"] * 500)
    daemon.wait_for(lambda: daemon.metric("records_total", outcome="dead_letter") == 500)
    daemon.wait_for(lambda: "schema_registry" in daemon.get("/readyz")[1])
    assert daemon.log.count("Dead letter") < 20


def test_check_reports_on_each_part_and_creates_nothing(kafka, tmp_path):
    topic, where = (
        kafka.create_topic(2),
        {"kafka__brokers": kafka.address, "checkpoint__state": f"{tmp_path}/s"},
    )
    findings = check(settings_for(kafka__topic=topic, **where))
    assert all(finding.ok for finding in findings)
    assert f"topic {topic}.predictions will be created" in [finding.text for finding in findings]
    assert not list(tmp_path.iterdir())
    failures = [f.text for f in check(settings_for(kafka__topic="no-such", **where)) if not f.ok]
    assert failures == ["topic no-such does not exist"]
