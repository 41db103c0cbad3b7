"""Every use of kafka-python that goes past its public interface. Each has a test in `test_internals.py`."""

import random
import ssl
import time
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.producer.future import FutureRecordMetadata

from stream_ecos.service.kafka.batches import RECORD_OVERHEAD_BYTES, read_records, write_records
from stream_ecos.service.kafka.faults import Faults, HungUp
from stream_ecos.service.stages import Key, Message, Partition

_RECEIVE_BYTES = 2**18
_FEWEST_IN_BULK = 4
Deliveries = dict[int, FutureRecordMetadata]
"""Futures by the position of a record. Each also stands for the records up to the next that has one."""


class NetClient(KafkaNetClient):
    """For the clients' `kafka_client` argument."""

    def __init__(self, faults: Faults, create_topics: bool, **config: Any) -> None:
        # The client's thread waits its turn for the GIL, which it would report as a slow task.
        net = NetworkSelector(**config, slow_task_threshold_secs=None)
        super().__init__(net, _Connections(net, faults, **config))
        self.cluster.config["allow_auto_create_topics"] = create_topics  # the clients drop this argument
        self._is_producer = "acks" in config

    def connection_delay(self, node_id: Any) -> float:
        """The producer takes these seconds for milliseconds to sleep, and spins on 0 while a connection is busy."""
        seconds = super().connection_delay(node_id)
        return max(1000 * seconds, 50) if self._is_producer else seconds


class _Connections(KafkaConnectionManager):
    """It reports why connections fail, which the client only logs, and goes back to the first addresses."""

    def __init__(self, net: NetworkSelector, faults: Faults, **config: Any) -> None:
        super().__init__(net, **config)
        self.faults = faults
        self.closures = 0

    def least_loaded_node(self) -> Any:
        """While every known broker is failing, half of the questions go to the bootstrap addresses."""
        if all(broker.node_id in self._backoff for broker in self.cluster.brokers()) and random.getrandbits(
            1
        ):
            return random.choice(self.cluster.bootstrap_brokers()).node_id
        return super().least_loaded_node()

    def maybe_raise_auth_failure(self, node_id: Any) -> None:
        """The one call in the bootstrap loop whose error ends it."""
        if not self.bootstrapped:
            self.faults.raise_if_hopeless()

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport

    async def _connect(
        self, node: Any, conn: Any, reset_backoff_on_connect: bool = True, timeout_at: float = 0
    ) -> None:
        def give_up() -> None:
            """The client would wait for ever for a TLS handshake."""
            if conn.initializing:
                self.update_backoff(node.node_id)
                conn.close(errors.KafkaConnectionError("it does not answer"))

        bootstrap, report = self.cluster.is_bootstrap(node.node_id), partial(self._report, node)
        conn.init_future.add_errback(report)
        timer = self._net.call_at(timeout_at, give_up)
        await super()._connect(node, conn, reset_backoff_on_connect, timeout_at)
        self._net.cancel(timer)
        if conn.init_future.failed():
            if not bootstrap and self.connection_delay(node.node_id) == 0:
                self.update_backoff(node.node_id)  # the client tries a refused login again without a pause
        elif bootstrap:
            conn.close_future.add_errback(report)
        else:
            self.faults.connected()
            conn.close_future.add_both(self._count_closure)

    def _report(self, node: Any, error: BaseException) -> None:
        if not self.closed:
            self.faults.failed(f"{node.host}:{node.port}", error)

    def _count_closure(self, _: Any) -> None:
        self.closures += 1


def _receive(socket: Any) -> tuple[bytes, Exception | None]:
    """The client's own version reads 4 KiB a call, and drops a refusal that arrives with the hang-up."""
    try:
        data = socket.recv(_RECEIVE_BYTES)
        while isinstance(socket, ssl.SSLSocket) and socket.pending():
            data += socket.recv(_RECEIVE_BYTES)
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"", None
    except OSError as cause:
        error = errors.KafkaConnectionError(cause)
        error.__cause__ = cause
        return b"", error
    return data, None if data else HungUp()


def ask(
    client: KafkaConsumer | KafkaAdminClient, request: Any, node: int | None, timeout_ms: int | None
) -> Any:
    """The response of one broker, or of any if `node` is None, to a request that the client has no call for."""
    manager = client._manager
    return manager.run(lambda: manager.wait_for(manager.send(request, node), timeout_ms))


def leadership(consumer: KafkaConsumer, partition: Partition) -> tuple[int, int, int] | None:
    """The partition's leader, its epoch, and how many connections have closed. None while it has no leader."""
    cluster, partition = consumer._cluster, TopicPartition(*partition)
    if (leader := cluster.leader_for_partition(partition)) in (None, -1):
        return None
    return leader, cluster.leader_epoch_for_partition(partition), consumer._manager.closures


def discard_fetched(consumer: KafkaConsumer, partition: Partition) -> None:
    """`seek` keeps what has been fetched from the same offset, though it may be of a log that is gone."""
    fetcher = consumer._fetcher
    for fetch in [fetch for fetch in fetcher._completed_fetches.copy() if fetch.topic_partition == partition]:
        fetcher._completed_fetches.remove(fetch)
    fetcher._paused_completed_fetches.pop(partition, None)
    fetcher._paused_partition_records.pop(partition, None)
    if (current := fetcher._next_partition_records) and current.topic_partition == partition:
        fetcher._next_partition_records = None


def refresh_leaders(consumer: KafkaConsumer) -> None:
    consumer._cluster.request_update()


def insist_on_rejoin(consumer: KafkaConsumer) -> None:
    """The client forgets a join that new metadata began, if it outlasts one poll and nobody asked for it."""
    consumer._coordinator.request_rejoin()


def poll_messages(consumer: KafkaConsumer) -> None:
    """Have `poll` return `Message`s, made a batch at a time."""
    consumer._fetcher.PartitionRecords = _FetchedMessages


def readable_ends(consumer: KafkaConsumer) -> dict[Partition, int]:
    """A table in which each fetch notes where a partition's committed records end. The client keeps no note."""
    ends, parse = {}, consumer._fetcher._parse_fetched_data

    def note(fetch: Any) -> Any:
        if not (data := fetch.partition_data).error_code:
            stable = data.last_stable_offset
            ends[fetch.topic_partition] = stable if stable >= 0 else data.high_watermark
        return parse(fetch)

    consumer._fetcher._parse_fetched_data = note
    return ends


class _FetchedMessages(Fetcher.PartitionRecords):
    def take(self, n: int | None = None) -> list[Message]:
        messages = super().take(n)
        if messages:
            self.next_fetch_offset: int = max(self.next_fetch_offset, messages[-1].offset + 1)
        return messages

    def _unpack_records(self, partition: TopicPartition, batches: Any, *_: Any) -> Iterator[Message]:
        for batch in batches:
            if not batch.validate_crc():
                raise errors.CorruptRecordError(f"the batch at offset {batch.base_offset} of {partition}")
            if batch.magic < 2 or self._is_committed_data(batch):
                yield from messages_in(batch, partition)
            if batch.magic >= 2:
                self.next_fetch_offset = max(self.next_fetch_offset, batch.next_offset)
        self.drain()

    def _is_committed_data(self, batch: Any) -> bool:
        if batch.is_transactional:
            self._consume_aborted_transactions_up_to(batch.last_offset)
            if batch.records_count and self._contains_abort_marker(iter(batch)):
                self.aborted_producer_ids.discard(batch.producer_id)
        return not batch.is_control_batch and not self._is_batch_aborted(batch)


def messages_in(batch: Any, partition: Partition) -> Iterator[Message]:
    epoch = batch.leader_epoch if batch.magic >= 2 else -1
    if batch.magic < 2 or batch.records_count < _FEWEST_IN_BULK:
        return (Message(*partition, r.offset, _time_of(r), r.key, r.value, epoch) for r in batch)
    iter(batch)  # decompresses
    data, appended = bytes(memoryview(batch._buffer)[batch._pos :]), bool(batch.timestamp_type)
    stamp = batch.max_timestamp if appended else batch.first_timestamp
    try:
        return read_records(data, batch.records_count, partition, batch.base_offset, epoch, stamp, appended)
    except ValueError as error:
        raise errors.CorruptRecordError(f"at offset {batch.base_offset} of {partition}, {error}") from None


def _time_of(record: Any) -> int:
    return -1 if record.timestamp is None else record.timestamp


class BulkSender:
    """Adds many records to the producer's batches at once, with one future for each batch and not each record."""

    def __init__(self, producer: KafkaProducer) -> None:
        self._producer = producer
        self._accumulator = producer._accumulator
        self._split = self._accumulator.split_and_reenqueue
        self._accumulator.split_and_reenqueue = self._split_with_futures

    def led_partitions(self, topic: str) -> list[int]:
        """Those that have a leader, as far as the producer knows."""
        return sorted(self._producer._metadata.available_partitions_for_topic(topic) or ())

    def send(self, partition: Partition, keys: list[Key], values: list[bytes]) -> Deliveries:
        """Send all the records, or raise as `KafkaProducer.send` does and send none."""
        partition, stamp = TopicPartition(*partition), round(time.time() * 1000)
        future = self._producer.send(partition[0], values[0], keys[0], None, partition[1], stamp)
        deliveries = {0: future}
        if future.failed() or len(values) == 1:
            return deliveries
        sizes = (RECORD_OVERHEAD_BYTES + len(v) + len(k or b"") for k, v in zip(keys, values, strict=True))
        ends, at = list(accumulate(sizes)), 1
        while (at := self._fill(partition, deliveries, keys, values, ends, at, stamp)) < len(values):
            deliveries[at] = self._accumulator.append(partition, stamp, keys[at], values[at], [])[0]
            at += 1
        self._producer._sender.wakeup()
        return deliveries

    def _fill(
        self,
        partition: TopicPartition,
        deliveries: Deliveries,
        keys: list[Key],
        values: list[bytes],
        ends: list[int],
        start: int,
        stamp: int,
    ) -> int:
        """Fill up the batch that took the record before `start`. Returns the first record that is left over."""
        with self._accumulator._tp_lock(partition):
            queue = self._accumulator._batches[partition]
            if not queue or queue[-1].produce_future is not deliveries[start - 1]._produce_future:
                return start
            batch, records = queue[-1], queue[-1].records
            if records.is_full():  # or closed
                return start
            builder, first = records._builder, records.next_offset()
            stop = bisect_right(ends, ends[start - 1] + builder._batch_size - builder.size(), start)
            delta = stamp - builder._first_timestamp
            builder._buffer += write_records(keys[start:stop], values[start:stop], first, delta)
            builder._num_records += stop - start
            builder._last_offset += stop - start
            records.skip(stop - start)
            batch._record_futures += [(deliveries, start - first)] * (stop - start)
            return stop

    def _split_with_futures(self, batch: Any, now: float | None = None) -> int:
        """The broker found the batch too large. Its halves may fare differently, so each record needs a future."""
        for slot, held in enumerate(batch._record_futures):
            if isinstance(held, tuple):
                deliveries, shift = held
                future = FutureRecordMetadata(batch.produce_future, slot, -1, None, -1, -1, -1)
                batch._record_futures[slot] = deliveries[slot + shift] = future
        halves = self._split(batch, now)
        config = self._accumulator.config
        config["batch_size"] = min(config["batch_size"], batch.records.size_in_bytes() * 3 // 4)
        return halves
