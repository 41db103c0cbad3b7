"""Output topics with low limits or compaction, whether or not we may read their configuration."""

import pytest
from kafka import TopicPartition

from stream_ecos.service.kafka.dead_letters import read_dead_letters
from stream_ecos.service.kafka.errors import BrokerError
from stream_ecos.service.kafka.outbox import Outbox
from stream_ecos.service.kafka.topics import Topics
from stream_ecos.service.reasons import Reason
from stream_ecos.service.stages import Message
from tests.rig import wait_for

COMPACT = {"cleanup.policy": "compact"}


@pytest.fixture
def outbox_for(kafka, clients_for, closed_after, monkeypatch):
    def make(told, **configs):
        clients = clients_for(kafka.create_topic())
        for name in clients.settings.outputs:
            kafka.create_topic(2, name, **configs)
        if not told:
            monkeypatch.setattr(Topics, "config", lambda *_: {})
        topics = Topics(clients.settings, None, closed_after(clients.admin()))
        outputs = {name: topics.ensure(name) for name in clients.settings.outputs}
        return closed_after(Outbox(clients, outputs)), *outputs

    return make


def deliver(outbox):
    wait_for(lambda: outbox.pump() or outbox.confirmed == outbox.queued)


def messages(count, partitions=1):
    return [Message("t", i % partitions, i, 0, None, b"v") for i in range(count)]


def test_answers_follow_their_partitions_in_order(kafka, outbox_for):
    outbox, answers, _ = outbox_for(True)
    outbox.answers(messages(30, partitions=3), [b"%d" % i for i in range(30)])
    deliver(outbox)
    assert kafka.read(answers) == sorted(range(30), key=lambda i: i % 3 % 2)
    assert outbox.confirmed == 30 and not outbox.full


def test_answers_without_a_key_avoid_a_partition_that_has_no_leader(kafka, outbox_for):
    outbox, answers, _ = outbox_for(True)
    outbox._producer.partitions_for(answers)
    outbox._producer._metadata.update_partition_leader(TopicPartition(answers, 0), -1, 99)
    outbox.answers(messages(3), [b"0"] * 3)
    deliver(outbox)
    assert [record.partition for record in kafka.records(answers)] == [1] * 3


@pytest.mark.parametrize("told", [True, False])
def test_a_dead_letter_is_cut_to_the_topics_limit(kafka, outbox_for, told):
    outbox, _, dead_letters = outbox_for(told, **{"max.message.bytes": "10000"})
    outbox.dead_letter(Message("t", 0, 5, 0, b"k", bytes(300_000)), Reason.MALFORMED, "why")
    deliver(outbox)
    (letter,) = kafka.records(dead_letters)
    assert 4000 < len(letter.value) < 10_000 and dict(letter.headers)["cut_from_bytes"] == b"300001"


def test_an_answer_over_an_unknown_limit_is_dead_lettered_and_the_rest_arrive(kafka, outbox_for):
    outbox, answers, dead_letters = outbox_for(False, **{"max.message.bytes": "10000"})
    outbox.answers(messages(20), [b"1" * 30_000 if i == 7 else b"%d" % i for i in range(20)])
    deliver(outbox)
    assert kafka.read(answers) == [i for i in range(20) if i != 7]
    assert [dict(letter.headers)["offset"] for letter in kafka.records(dead_letters)] == [b"7"]
    assert outbox.max_answer_bytes < 30_000


def test_a_compacted_topic_gets_a_key_for_each_record(kafka, outbox_for, clients_for):
    outbox, answers, dead_letters = outbox_for(True, **COMPACT)
    outbox.answers(messages(2), [b"0", b"1"])
    outbox.dead_letter(messages(3)[2], Reason.MALFORMED, "why")
    deliver(outbox)
    assert [r.key for r in kafka.records(answers) + kafka.records(dead_letters)] == [
        b"t-0-0",
        b"t-0-1",
        b"t-0-2",
    ]
    (letter,) = read_dead_letters(clients_for(answers.removesuffix(".predictions")))
    assert letter.original.key is None


def test_compaction_that_we_may_not_see_is_named(outbox_for):
    outbox, answers, _ = outbox_for(False, **COMPACT)
    outbox.answers(messages(5), [b"0"] * 5)
    with pytest.raises(BrokerError, match=f"cannot write to {answers}: .*compacted topic"):
        deliver(outbox)
