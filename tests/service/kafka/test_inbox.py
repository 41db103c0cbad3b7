import msgspec
import pytest
from kafka import TopicPartition

from stream_ecos.service.kafka.inbox import Inbox, OffsetsLost
from stream_ecos.service.stages import LastRecord
from tests.rig import wait_for


@pytest.fixture
def reading(kafka, clients_for, closed_after):
    partition = TopicPartition(kafka.create_topic(), 0)
    kafka.produce(partition.topic, range(10), timestamps=list(range(100, 110)))
    return closed_after(Inbox(clients_for(partition.topic), "topic")), partition


def take(inbox, partition, count):
    taken = []
    wait_for(lambda: taken.extend(inbox.take(0.1).get(partition, [])) or len(taken) >= count)
    return taken


def gap(inbox, partition, offset, last=None):
    inbox.read_from({partition: offset}, {partition: last})
    with pytest.raises(OffsetsLost) as caught:
        wait_for(lambda: inbox.take(0.1))
    assert not inbox.checked
    return caught.value.gaps[partition]


def test_a_partition_is_behind_until_it_is_read_and_a_paused_one_keeps_its_place(kafka, reading):
    inbox, partition = reading
    inbox.read_from({partition: 0})
    assert inbox.behind(partition)
    take(inbox, partition, 10)
    assert not inbox.behind(partition)
    inbox.pause([partition])
    kafka.produce(partition.topic, [10])
    assert not inbox.take(0.2) and inbox.position(partition) == 10
    inbox.pause([])
    assert [message.offset for message in take(inbox, partition, 1)] == [10]


def test_an_offset_past_the_end_is_a_gap_until_it_is_told_where_to_read(reading):
    inbox, partition = reading
    assert gap(inbox, partition, 99).resume == 10
    inbox.read_from({partition: 9})
    assert take(inbox, partition, 1)[0].offset == 9


def test_another_record_in_the_last_ones_place_is_noticed_though_the_epoch_is_the_same(reading):
    """As after a restore of the whole broker. Reading goes on at the first record newer than the last learned."""
    inbox, partition = reading
    inbox.read_from({partition: 0})
    last = LastRecord.of(take(inbox, partition, 10)[7])
    assert gap(inbox, partition, 8, msgspec.structs.replace(last, checksum=0, timestamp=103)).resume == 4
    assert gap(inbox, partition, 8, msgspec.structs.replace(last, checksum=0)).resume == 7
    inbox.read_from({partition: 8}, {partition: last})
    assert [message.offset for message in take(inbox, partition, 2)] == [8, 9]


def test_retention_of_what_was_read_already_is_no_gap(kafka, reading):
    inbox, partition = reading
    inbox.read_from({partition: 0})
    taken = take(inbox, partition, 10)
    with kafka.admin() as admin:
        admin.delete_records({partition: 6})
    inbox.read_from({partition: 6}, {partition: LastRecord.of(taken[5])})
    assert take(inbox, partition, 4) == taken[6:]
    assert "offsets 5 to 5" in gap(inbox, partition, 5, LastRecord.of(taken[4])).cause
