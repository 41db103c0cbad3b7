"""One test for each reach into kafka-python, so that a new version of it fails here first."""

import ast
import socket
import time
from pathlib import Path

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.protocol.metadata import ApiVersionsRequest

import stream_ecos
import stream_ecos_sim
from stream_ecos.service.kafka import internals
from stream_ecos.service.kafka.clients import PRODUCER, Clients
from stream_ecos.service.kafka.errors import BrokerError
from stream_ecos.service.kafka.faults import HungUp
from tests.rig import free_port, wait_for

PACKAGE = Path(internals.__file__).parent


def reader(clients, closed_after):
    consumer, partition = closed_after(clients.consumer()), TopicPartition(clients.settings.topic, 0)
    consumer.assign([partition])
    consumer.seek(partition, 0)
    return consumer, partition


def read(consumer, partition, until, at_a_time=7):
    found = []
    deadline = time.monotonic() + 60
    while consumer.position(partition) < until and time.monotonic() < deadline:
        found += consumer.poll(50, at_a_time).get(partition, [])
    return found


def test_only_this_package_imports_the_client_and_only_one_file_reaches_inside():
    for path in (
        p for root in (stream_ecos, stream_ecos_sim) for p in Path(root.__file__).parent.rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text())):
            if path.parent != PACKAGE and isinstance(node, ast.ImportFrom | ast.Import):
                assert (getattr(node, "module", None) or node.names[0].name).split(".")[0] != "kafka", path
            if path.parent == PACKAGE and path.name != "internals.py" and isinstance(node, ast.Attribute):
                private = node.attr.startswith("_") and not node.attr.startswith("__")
                assert not private or ast.unparse(node.value) == "self", (path, node.attr)


def test_polls_give_committed_messages_once_and_pass_the_markers(kafka, clients_for, closed_after):
    topic = kafka.create_topic()
    with KafkaProducer(bootstrap_servers=kafka.address, transactional_id=topic, linger_ms=20) as producer:
        producer.init_transactions()
        for name, end in [(b"a", "commit"), (b"b", "abort"), (b"c", "commit"), (b"d", "abort"), (b"e", None)]:
            producer.begin_transaction()
            for i in range(10):
                producer.send(topic, b"%b%d" % (name, i), timestamp_ms=1000 + i)
            producer.flush()
            if end:
                getattr(producer, f"{end}_transaction")()
        consumer, partition = reader(clients_for(topic), closed_after)
        ends = internals.readable_ends(consumer)
        consumer.seek(partition, 2)
        found = read(consumer, partition, 44)
        assert [m.value for m in found] == [b"a%d" % i for i in range(2, 10)] + [
            b"c%d" % i for i in range(10)
        ]
        assert (found[-1].offset, found[-1].timestamp, found[-1].epoch) == (31, 1009, 0)
        assert ends[partition] == 44 < consumer.highwater(partition)
        producer.abort_transaction()


def test_messages_carry_the_time_that_the_broker_gave(kafka, clients_for, closed_after):
    topic = kafka.create_topic(**{"message.timestamp.type": "LogAppendTime"})
    kafka.produce(topic, range(10), timestamps=list(range(1, 11)), compression_type="zstd")
    found = read(*reader(clients_for(topic), closed_after), 10)
    assert [m.timestamp for m in found] == [record.timestamp for record in kafka.records(topic)]


def test_discarded_records_are_fetched_again(kafka, clients_for, closed_after):
    topic = kafka.create_topic()
    kafka.produce(topic, range(30))
    consumer, partition = reader(clients_for(topic), closed_after)
    read(consumer, partition, 1)
    internals.discard_fetched(consumer, partition)
    assert not consumer._fetcher.fetched_records()[0]
    assert [m.offset for m in read(consumer, partition, 30)] == list(range(7, 30))


def test_leadership_changes_when_a_connection_closes(kafka, clients_for, closed_after):
    consumer, partition = reader(clients_for(kafka.create_topic()), closed_after)
    internals.refresh_leaders(consumer)
    before = wait_for(lambda: internals.leadership(consumer, partition))
    assert internals.ask(consumer, ApiVersionsRequest(version=0), before[0], 5000).api_keys
    consumer._manager.run(consumer._manager.close, before[0])
    assert internals.leadership(consumer, partition) == (1, 0, before[2] + 1)
    assert internals.leadership(consumer, (partition.topic, 1)) is None


def test_a_client_whose_brokers_have_all_moved_asks_the_first_address_again(kafka, clients_for, closed_after):
    topic = kafka.create_topic()
    kafka.produce(topic, range(3))
    consumer, partition = reader(clients_for(topic), closed_after)
    read(consumer, partition, 3)
    consumer._cluster.broker_metadata(1).port = free_port()
    consumer._manager.run(consumer._manager.close, 1)
    kafka.produce(topic, range(3))
    assert len(read(consumer, partition, 6)) == 3


def test_asking_about_a_topic_does_not_create_it(kafka, clients_for, closed_after):
    consumer, partition = reader(clients_for("never-made"), closed_after)
    consumer.poll(300)
    with kafka.admin() as admin:
        assert partition.topic not in admin.list_topics()


def test_a_slow_turn_of_the_clients_loop_is_not_logged(clients_for, closed_after, caplog):
    closed_after(clients_for("t").consumer())._manager.run(time.sleep, 0.15)
    assert not [record for record in caplog.records if record.name == "kafka.net.selector"]


def test_the_producer_sleeps_while_it_waits_for_a_connection(kafka, clients_for, closed_after, monkeypatch):
    topic, turns = kafka.create_topic(), []
    producer = closed_after(clients_for(topic).producer(**PRODUCER))
    producer.partitions_for(topic)
    client = producer._sender._client
    monkeypatch.setattr(client, "is_ready", lambda node: turns.append(node))
    future = producer.send(topic, b"v")
    time.sleep(0.3)
    monkeypatch.undo()
    assert future.get(30) and len(turns) < 100


def test_what_arrives_with_a_hang_up_is_read_first():
    ours, theirs = socket.socketpair()
    with ours:
        theirs.send(b"refused")
        theirs.close()
        assert internals._receive(ours) == (b"refused", None)
        assert isinstance(internals._receive(ours)[1], HungUp)


def test_a_tls_handshake_that_gets_no_answer_times_out(clients_for):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        given = {"kafka__brokers": f"127.0.0.1:{silent.getsockname()[1]}", "kafka__security_protocol": "SSL"}
        with pytest.raises(BrokerError, match="does not answer"):
            Clients(clients_for("t", **given).settings, timeout_ms=200).consumer()


def test_a_hopeless_fault_ends_a_bootstrap_that_has_no_timeout(clients_for):
    clients = clients_for("t", kafka__brokers=f"127.0.0.1:{free_port()}")
    clients.faults._verdict = "hopeless"
    with pytest.raises(BrokerError, match="hopeless"):
        clients.consumer()


def test_insisting_makes_a_member_join_again(kafka, clients_for, closed_after):
    topic = kafka.create_topic()
    consumer = closed_after(clients_for(topic).consumer(group_id=topic, auto_offset_reset="latest"))
    consumer.subscribe([topic])
    wait_for(lambda: consumer.poll(500) or consumer.assignment())
    assert not consumer._coordinator.need_rejoin()
    internals.insist_on_rejoin(consumer)
    assert consumer._coordinator.need_rejoin()


@pytest.mark.parametrize(("limit", "codec"), [(2**20, None), (2**20, "lz4"), (3000, None)])
def test_bulk_records_arrive_once_and_in_order_even_if_split(kafka, clients_for, closed_after, limit, codec):
    topic = kafka.create_topic(**{"max.message.bytes": str(limit)})
    sizes = {"batch_size": 20_000, "compression_type": codec}
    bulk = internals.BulkSender(closed_after(clients_for(topic).producer(**PRODUCER | sizes)))
    records = [(b"%d" % i if i % 3 else None, bytes(i % 200)) for i in range(1000)]
    parts = [records[:1], records[1:5], records[5:900], records[900:]]
    sent = [bulk.send((topic, 0), [k for k, _ in part], [v for _, v in part]) for part in parts]
    wait_for(lambda: all(future.succeeded() for each in sent for future in each.copy().values()))
    assert [(record.key, record.value) for record in kafka.records(topic)] == records
    assert all(future.value.offset == 5 + at for at, future in sent[2].items())
    assert (len(sent[2]) < 20) == (limit > 3000)
