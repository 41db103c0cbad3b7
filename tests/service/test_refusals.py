"""Never silently a different model: each cause stops the daemon, and names the flag that overrides it."""

import shutil

import pytest
from kafka import TopicPartition

from stream_ecos.service.check import check
from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.closing import NothingUsable
from stream_ecos.service.operations import export_model
from stream_ecos.service.settings import StateConflict
from tests.rig import wait_for
from tests.service.audit import learned
from tests.service.samples import labelled, settings_for

KEYS = [b"%d" % i for i in range(50)]


def test_group_offsets_without_state(kafka, run_to_end, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, labelled(50))
    shutil.rmtree(run_to_end(topic))
    given = {"kafka__brokers": kafka.address, "kafka__topic": topic, "checkpoint__state": str(tmp_path)}
    assert any("--accept missing-state" in finding.text for finding in check(settings_for(**given)))
    with pytest.raises(StateConflict, match=r"no checkpoint.*--accept missing-state"):
        run_to_end(topic)
    assert learned(run_to_end(topic, ["missing-state"])) == 50


def test_state_of_another_topic_or_mode(kafka, run_to_end):
    topic = kafka.create_topic()
    run_to_end(topic)
    with pytest.raises(StateConflict, match=f"made with kafka.topic '{topic}'"):
        run_to_end("another")
    with pytest.raises(StateConflict, match=r"made with model\.per 'topic'"):
        run_to_end(topic, model__per="key")


def test_offsets_lost_to_retention(kafka, run_to_end):
    topic = kafka.create_topic()
    kafka.produce(topic, labelled(50))
    run_to_end(topic)
    kafka.produce(topic, labelled(50))
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 70})
    with pytest.raises(StateConflict, match=r"offsets 50 to 69 .* deleted.*--accept lost-offsets"):
        run_to_end(topic)
    assert learned(run_to_end(topic, ["lost-offsets"])) == 80


def test_a_topic_that_was_created_again(kafka, run_to_end):
    topic = kafka.create_topic()
    kafka.produce(topic, labelled(50))
    run_to_end(topic)
    with kafka.admin() as admin:
        admin.delete_topics([topic])
        wait_for(lambda: topic not in admin.list_topics())
    kafka.produce(kafka.create_topic(name=topic), labelled(70))
    with pytest.raises(StateConflict, match=r"created again.*--accept new-topic"):
        run_to_end(topic)
    assert learned(run_to_end(topic, ["new-topic"])) == 120


def test_more_partitions_under_a_model_per_key(kafka, start_daemon, run_to_end):
    topic = kafka.create_topic(2)
    kafka.produce(topic, labelled(50), KEYS)
    daemon = start_daemon(topic, model__per="key")
    daemon.wait_for(lambda: daemon.metric("records_total") == 50)
    with kafka.admin() as admin:
        admin.create_partitions({topic: 3})
    assert daemon.wait() == 1
    assert "had 2 partitions and now has 3" in daemon.log
    kafka.produce(topic, labelled(50), KEYS)
    with pytest.raises(StateConflict, match="--accept changed-partitions"):
        run_to_end(topic, model__per="key")
    kafka.produce(topic, labelled(50), KEYS)
    state = run_to_end(topic, ["changed-partitions"], model__per="key")
    assert learned(state) == 150
    assert {export_model(state, str(key)).n_learned for key in range(10)} == {2, 3}


def test_a_labels_topic_that_is_not_partitioned_alike(kafka, run_to_end):
    topic = kafka.create_topic(2)
    with pytest.raises(StateConflict, match="as many partitions"):
        run_to_end(topic, model__per="key", kafka__labels_topic=kafka.create_topic(3))
    labels, settings = kafka.create_topic(2), {"model__per": "key"}
    kafka.produce(topic, labelled(5), [b"key"] * 5, partition=0)
    run_to_end(topic, **settings)
    kafka.produce(labels, [{"id": "0-0", "label": "a"}], [b"key"], partition=1)
    kafka.produce(topic, labelled(1), [b"key"], partition=1)
    with pytest.raises(NothingUsable, match="wrong_partition"):
        run_to_end(topic, kafka__labels_topic=labels, **settings)
    assert learned(run_to_end(topic, kafka__labels_topic=labels, **settings)) == 5
    reasons = [dict(record.headers)["reason"] for record in kafka.records(f"{topic}.dead-letters")]
    assert reasons == [b"wrong_partition"] * 2


def test_check_finds_what_run_would_refuse(kafka, run_to_end):
    topic = kafka.create_topic(2)
    for partition in (0, 1):
        kafka.produce(topic, labelled(5), partition=partition)
    state = run_to_end(topic, model__per="key")
    given = {
        "kafka__brokers": kafka.address,
        "kafka__topic": topic,
        "checkpoint__state": state,
        "model__per": "key",
    }
    with kafka.admin() as admin:
        admin.create_partitions({topic: 3})

    def failures(**more):
        return " ".join(finding.text for finding in check(settings_for(**given, **more)) if not finding.ok)

    assert "changed-settings" in failures(model__parameters={"max_nodes": 5})
    assert "changed-partitions" in wait_for(failures)
    with pytest.raises(StateError, match="records without a key made one in each"):
        export_model(state)


def test_deleted_topics_stay_deleted_and_a_lost_output_stops_the_daemon(kafka, start_daemon, run_to_end):
    topic = kafka.create_topic(3)
    daemon = start_daemon(topic, optimiser__enabled=False).wait_until_ready()
    with kafka.admin() as admin:
        admin.delete_topics([f"{topic}.predictions"])
        kafka.produce(topic, labelled(50))
        assert daemon.wait() == 1
        assert f"topic {topic}.predictions does not exist now" in daemon.log
        assert f"{topic}.predictions" not in admin.list_topics()
    assert learned(run_to_end(topic)) == 50 == len(kafka.records(f"{topic}.predictions"))
