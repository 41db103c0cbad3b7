"""Dividing shards among the members of the group."""

from typing import Any

import msgspec
from kafka.coordinator.assignors.abstract import (
    AbstractPartitionAssignor,
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)


def divide(shards: int, held: dict[str, list[int]]) -> dict[str, list[int]]:
    """Share the shards evenly among the members, moving as few as it can from those that hold them."""
    members = sorted(held, key=lambda member: (-len(held[member]), member))
    quotas = {member: len(range(rank, shards, len(members))) for rank, member in enumerate(members)}
    free, shares = dict.fromkeys(range(shards)), {}
    for member in members:
        shares[member] = [shard for shard in held[member] if shard in free][: quotas[member]]
        for shard in shares[member]:
            del free[shard]
    for member in members:
        while len(shares[member]) < quotas[member]:
            shares[member].append(free.popitem()[0])
    return shares


class ShardAssignor(AbstractPartitionAssignor):
    """With a model per key, partition n of both topics go together. With one model, all go to one member.

    The mode is part of the name, so the broker refuses a member that would divide them the other way.
    """

    def __init__(self, topic: str, per: str) -> None:
        self.held: list[int] = []
        self._topic = topic
        self._per = per

    @property
    def name(self) -> str:
        return f"stream-ecos-per-{self._per}"

    def metadata(self, topics: set[str]) -> ConsumerProtocolSubscription:
        return ConsumerProtocolSubscription(0, sorted(topics), msgspec.json.encode(self.held))

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, ConsumerProtocolAssignment]:
        shards = len(cluster.partitions_for_topic(self._topic) or ()) if self._per == "key" else 1
        held = {m.member_id: msgspec.json.decode(bytes(m.metadata.user_data)) for m in members}
        shares, assignments = divide(shards, held), {}
        for member in members:
            share = shares[member.member_id]
            partitions = [
                (topic, [n for n in cluster.partitions_for_topic(topic) or () if self._shard(n) in share])
                for topic in member.metadata.topics
            ]
            assignments[member.member_id] = ConsumerProtocolAssignment(0, partitions, b"")
        return assignments

    def on_assignment(self, assignment: ConsumerProtocolAssignment, generation: int) -> None:
        self.held = sorted({self._shard(partition.partition) for partition in assignment.partitions()})

    def _shard(self, partition: int) -> int:
        return partition if self._per == "key" else 0
