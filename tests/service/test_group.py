"""Several instances in one consumer group."""

import signal

import pytest

from stream_ecos.service.kafka.errors import BrokerError
from tests.service.audit import QUICK, Feeder, answers, fingerprints, learned
from tests.service.samples import labelled, with_late_labels

STEADY = QUICK | {"optimiser__enabled": False, "kafka__session_timeout_seconds": 3}


def test_one_instance_learns_the_whole_topic_and_a_standby_takes_over(
    kafka, start_daemon, run_to_end, tmp_path
):
    topic = kafka.create_topic(4)
    first = start_daemon(topic, optimiser__enabled=False).wait_until_ready()
    second = start_daemon(topic, optimiser__enabled=False)
    second.wait_for(lambda: "Standing by" in second.log)
    kafka.produce(topic, labelled(400))
    first.wait_for(lambda: first.metric("records_total") == 400)
    with pytest.raises(BrokerError, match=r"another model\.per"):
        run_to_end(topic, model__per="key", checkpoint__state=str(tmp_path / "other"))
    first.stop()
    kafka.produce(topic, labelled(100, seed=1))
    second.wait_for(lambda: second.metric("records_total") == 100)
    assert learned(second.stop().state) == 500 == len(kafka.read(f"{topic}.predictions"))


def test_keys_keep_their_models_through_joins_leaves_kills_and_a_freeze(
    kafka, start_daemon, run_to_end, tmp_path
):
    topic, reference = kafka.create_topic(6), kafka.create_topic(6)
    records = with_late_labels(labelled(4000), 200)
    keys = [record["id"][-2:].encode() for record in records]

    def owning(daemon, partitions):
        daemon.wait_for(lambda: daemon.metric("assigned_partitions") == partitions)

    a, b, c = (start_daemon(topic, model__per="key", **STEADY) for _ in range(3))
    for daemon in (a, b, c):
        owning(daemon, 2)
    with Feeder(kafka, topic, records, keys, rate=400):
        a.wait_for(lambda: a.metric("records_total") > 100)
        a.process.send_signal(signal.SIGSTOP)
        owning(b, 3)
        c.stop()
        owning(b, 6)
        a.process.send_signal(signal.SIGCONT)
        owning(b, 3)
        b.kill()
        owning(a, 6)
    a.wait_for(lambda: learned(a.state) == 4000)
    kafka.produce(reference, records, keys)
    alone = run_to_end(reference, model__per="key", checkpoint__state=str(tmp_path / "alone"))
    assert fingerprints(a.stop().state) == fingerprints(alone)
    assert answers(kafka, topic) == answers(kafka, reference)
