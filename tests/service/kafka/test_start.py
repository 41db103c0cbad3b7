"""Where a new state begins, and how `init` looks at a topic."""

import shutil

import pytest

from stream_ecos.service.kafka.errors import MissingTopic
from stream_ecos.service.kafka.sample import sample_topic
from tests.rig import wait_for
from tests.service.audit import learned
from tests.service.samples import labelled

HOUR = 3_600_000
NEW_YEAR = 1_577_836_800_000  # 2020


@pytest.mark.parametrize(("start", "count"), [("latest", 0), ("2020-01-01T08:00+01:00", 3)])
def test_a_new_state_begins_there_and_a_saved_one_goes_on(kafka, run_to_end, start, count):
    topic = kafka.create_topic(**{"retention.ms": "-1"})
    kafka.produce(topic, labelled(10), timestamps=[NEW_YEAR + i * HOUR for i in range(10)])
    assert learned(run_to_end(topic, kafka__start=start)) == count
    with kafka.admin() as admin:
        admin.create_partitions({topic: 2})
        wait_for(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == 2)
    for partition in (0, 1):
        kafka.produce(topic, labelled(5, seed=1 + partition), partition=partition)
    assert learned(run_to_end(topic, kafka__start="latest")) == count + 10


def test_a_lost_state_begins_there_too_once_accepted(kafka, run_to_end):
    topic = kafka.create_topic()
    kafka.produce(topic, labelled(10))
    shutil.rmtree(run_to_end(topic))
    assert learned(run_to_end(topic, ["missing-state"], kafka__start="latest")) == 0


def test_a_sample_has_the_newest_records_of_every_partition_and_leaves_no_group(kafka, clients_for):
    topic = kafka.create_topic(3)
    settings = clients_for(topic).settings
    assert sample_topic(settings) == []
    kafka.produce(topic, range(100), partition=0)
    kafka.produce(topic, range(100, 105), partition=2)
    assert [int(message.value) for message in sample_topic(settings, 20)] == list(range(85, 105))
    with pytest.raises(MissingTopic, match="absent"):
        sample_topic(settings, topic="absent")
    with kafka.admin() as admin:
        assert not any(topic in str(group) for group in admin.list_groups())
