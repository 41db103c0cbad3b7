import pytest
from kafka import TopicPartition

from stream_ecos.service.kafka.clients import ClientOverrides, Clients
from stream_ecos.service.kafka.inbox import Inbox, OffsetsLost
from tests.rig import wait_for
from tests.service.samples import settings_for


@pytest.fixture
def reading(kafka):
    partition = TopicPartition(kafka.create_topic(), 0)
    kafka.produce(partition.topic, range(10))
    inbox = Inbox(Clients(settings_for(kafka__brokers=kafka.address).kafka, ClientOverrides()), "topic")
    yield inbox, partition
    inbox.close()


def test_records_read_ahead_or_put_back_come_in_order_and_hold_the_position(kafka, reading):
    inbox, partition = reading
    inbox.read_from({partition: 0})
    taken = []
    wait_for(lambda: taken.extend(inbox.take(0.1).get(partition, [])) or len(taken) == 10)
    kafka.produce(partition.topic, [10])
    wait_for(lambda: inbox.read_ahead(0.1) or inbox.holding)
    inbox.put_back(partition, taken[7:])
    assert inbox.position(partition) == 7
    assert [record.offset for record in inbox.take(0)[partition]] == [7, 8, 9, 10]


def test_a_failure_met_while_reading_ahead_is_raised_until_it_is_told_where_to_read(reading):
    inbox, partition = reading
    inbox.read_from({partition: 99})
    with pytest.raises(OffsetsLost):
        wait_for(lambda: inbox.read_ahead(0.1) or inbox.take(0))
    inbox.read_from({partition: 9})
    assert wait_for(lambda: inbox.take(0.1))[partition][0].offset == 9
