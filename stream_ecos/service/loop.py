"""The consume loop: follow the group, read, learn, answer, checkpoint."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any

from stream_ecos.service.background import in_background
from stream_ecos.service.broker_report import BrokerReport
from stream_ecos.service.checkpoints.history import Fenced
from stream_ecos.service.checkpoints.store import Damaged
from stream_ecos.service.kafka.continuity import Gap
from stream_ecos.service.kafka.inbox import Inbox, OffsetsLost
from stream_ecos.service.kafka.membership import Assignment, Membership, Rebalance
from stream_ecos.service.kafka.outbox import Outbox
from stream_ecos.service.kafka.snapshot import TopicsSnapshot
from stream_ecos.service.metrics.labels import LabelHealth
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.optimiser.scheduler import Scheduler
from stream_ecos.service.records.documents import RegistryUnavailable
from stream_ecos.service.registry_gate import RegistryGate
from stream_ecos.service.settings import Accept
from stream_ecos.service.shards.owned import OwnedShards
from stream_ecos.service.shards.pipeline import Context
from stream_ecos.service.shards.shard import Shard
from stream_ecos.service.stages import Partition

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.05
_PAUSE_SECONDS = 0.005
_LOADING_SECONDS = 0.5
_STOP_SECONDS = 6.0


class Stopped(Exception):
    """A stop was asked for during a wait."""


class Waiter:
    """Waits on the loop's thread that keep its heartbeat going, and end on a stop or a failure elsewhere."""

    def __init__(self, stop: threading.Event, monitor: Monitor) -> None:
        self.stop = stop
        self.watched: list[Future[Any]] = []
        self._monitor = monitor

    def beat(self) -> None:
        self._monitor.beat()
        for future in self.watched:
            if future.done():
                future.result()

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.beat()
            if self.stop.is_set():
                raise Stopped
            time.sleep(0.01)

    def result(self, future: Future[Any]) -> Any:
        self.until(future.done)
        return future.result()


class Loop:
    def __init__(
        self,
        context: Context,
        membership: Membership,
        inbox: Inbox,
        outbox: Outbox,
        shards: OwnedShards,
        waiter: Waiter,
    ) -> None:
        self._context = context
        self._settings = context.settings
        self._monitor = context.monitor
        self._membership = membership
        self._inbox = inbox
        self._outbox = outbox
        self._shards = shards
        self._waiter = waiter
        self._scheduler = Scheduler(context.settings.optimiser, context.monitor, context.store)
        self._registry = RegistryGate(context.decoder.registry, context.monitor.health)
        self._standing: Assignment | Rebalance | None = None
        self._snapshot = self._latest_snapshot()
        self._reading = False
        self._backlogged = False
        self._label_health = LabelHealth(context.labels, context.monitor)
        self._broker = BrokerReport(membership, context.monitor)
        self._goal = dict(self._snapshot.ends)
        self._goal_unknown = set(self._snapshot.offline)

    def run(self, until_end: bool) -> None:
        try:
            while not self._waiter.stop.is_set():
                self._waiter.beat()
                try:
                    self._turn()
                    if until_end and self._reached_goal() and self._finish():
                        return
                except (Fenced, Damaged) as error:
                    self._give_way(error)
                except RegistryUnavailable as error:
                    self._registry.shut(error)
                if until_end and self._registry.failure and self._registry.failure.lasting:
                    raise self._registry.failure
        except Stopped:
            pass
        finally:
            self._scheduler.close()
            self._label_health.review([shard.join for shard in self._shards], now=True)
        self._monitor.set_state("stopping")
        try:
            if not self._save_all(_STOP_SECONDS):
                log.warning("Stopping without a last checkpoint: the next start goes on from the one before")
        except Fenced as error:
            log.warning("Stopping without a last checkpoint: %s", error)

    def _turn(self) -> None:
        if (standing := self._membership.standing) is not self._standing:
            self._standing = standing
            self._take_up(standing) if isinstance(standing, Assignment) else self._hand_over(standing)
        if self._membership.snapshot is not self._snapshot:
            self._follow_snapshot()
        if (
            self._registry.is_open()
            and self._reading
            and not self._outbox.full
            and not self._context.store.overfull
        ):
            self._consume()
        else:
            time.sleep(_PAUSE_SECONDS if self._reading else _POLL_SECONDS)
        self._outbox.pump()
        self._scheduler.turn()
        self._checkpoint(now=False)
        self._report()
        self._label_health.review([shard.join for shard in self._shards])

    def _consume(self) -> None:
        self._inbox.pause([partition for shard in self._shards for partition in shard.backlog.full])
        hurried = self._scheduler.catching_up or any(shard.draft for shard in self._shards)
        try:
            polled = self._inbox.take(0 if self._backlogged else _PAUSE_SECONDS if hurried else _POLL_SECONDS)
        except OffsetsLost as error:
            return self._skip_lost(error.gaps)
        for partition, messages in polled.items():
            self._shards.of(partition).backlog.add(partition, messages)
        deadline, self._backlogged = time.monotonic() + _LOADING_SECONDS, False
        for shard in self._shards:
            messages = shard.backlog.peek(self._inbox.behind, self._snapshot.offline)
            if messages and (count := shard.prepare(messages, deadline)):
                shard.consume(messages[:count])
                self._context.store.trim(shard.models)
                if messages[0].timestamp >= 0:
                    self._monitor.latency(time.time() - messages[0].timestamp / 1000, count)
            self._backlogged |= bool(messages) and shard.backlog.ready
            shard.idle()

    def _read_afresh(self) -> None:
        offsets = {p: offset for shard in self._shards for p, offset in shard.read_afresh().items()}
        self._inbox.read_from(
            offsets, {p: last for shard in self._shards for p, last in shard.last_records.items()}
        )

    def _checkpoint(self, now: bool) -> None:
        self._shards.checkpoint(self._outbox.queued, self._outbox.confirmed, self._membership.commit, now)

    def _save_all(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._shards.saved and time.monotonic() < deadline:
            self._monitor.beat()
            self._outbox.pump()
            self._checkpoint(now=True)
            time.sleep(0.001)
        return self._shards.saved

    def _reached_goal(self) -> bool:
        """The goal is each partition's end at the start, or when its leader first answered."""
        for partition in self._goal_unknown - self._snapshot.offline:
            self._goal[partition] = self._snapshot.ends.get(partition, 0)
            self._goal_unknown.remove(partition)
        reached = (shard.has_reached(self._goal, self._goal_unknown) for shard in self._shards)
        return self._reading and self._inbox.checked and all(reached)

    def _finish(self) -> bool:
        for shard in self._shards:
            shard.idle(to_the_end=True)
        while not self._save_all(_POLL_SECONDS):
            if self._waiter.stop.is_set():
                return False
        return True

    def _hand_over(self, rebalance: Rebalance) -> None:
        """Stop reading and checkpoint, but keep the shards: most will come back to us."""
        self._reading = False
        try:
            if not rebalance.evicted:
                self._save_all(min(self._settings.kafka.session_timeout_seconds / 2, 2))
        finally:
            rebalance.released.set()

    def _take_up(self, assignment: Assignment) -> None:
        self._reading = False
        kept = [shard for shard in self._shards if shard.partition in assignment.shards]
        checks = {shard: in_background(shard.checkpoints.check_owner) for shard in kept}
        self._waiter.until(lambda: all(check.done() for check in checks.values()))
        for shard in self._shards:
            if shard not in checks or checks[shard].exception():
                self._shards.drop(shard)
        if new := assignment.shards - self._shards.by_number.keys():
            self._monitor.set_state("restoring")
            opening = [
                in_background(Shard.open, number, self._context, assignment.committed) for number in new
            ]
            self._waiter.until(lambda: not wait(opening, timeout=0).not_done)
            for future in opening:
                self._shards.add(future.result())
            self._waiter.result(self._shards.look_around())
        self._follow_snapshot(fresh_positions=True)
        for shard in self._shards:
            self._membership.commit(shard.saved)
        self._reading = bool(assignment.shards)
        names = [shard.name for shard in self._shards]
        log.info("Learning" if names else "Standing by", extra={"shards": names})

    def _give_way(self, error: Fenced | Damaged) -> None:
        """Let go of everything if someone has claimed a shard: only the group knows which of us should."""
        try:
            for shard in self._shards if isinstance(error, Damaged) else ():
                shard.checkpoints.check_owner()
        except Fenced as fenced:
            error = fenced
        if not isinstance(error, Fenced):
            raise error
        log.warning("Joining the group again: %s", error)
        self._reading = False
        for shard in self._shards:
            self._shards.drop(shard)
        self._membership.rejoin()

    def _latest_snapshot(self) -> TopicsSnapshot:
        assert self._membership.snapshot is not None
        return self._membership.snapshot

    def _follow_snapshot(self, fresh_positions: bool = False) -> None:
        self._snapshot = self._latest_snapshot()
        if any([shard.follow(self._snapshot) for shard in self._shards]) or fresh_positions:  # noqa: C419
            self._read_afresh()
        elif self._reading:
            for partition, offset in self._shards.offsets.items():
                shard = self._shards.of(partition)
                in_a_gap = offset < self._snapshot.ends[partition] and not shard.backlog.holds(partition)
                if in_a_gap and (position := self._inbox.position(partition)):
                    shard.move_to(partition, position)

    def _skip_lost(self, gaps: Mapping[Partition, Gap]) -> None:
        """A fresh snapshot comes first, since a topic that was created again is another matter."""
        noticed = time.time()
        self._waiter.until(
            lambda: self._latest_snapshot().time > noticed or self._membership.standing is not self._standing
        )
        if self._latest_snapshot().time <= noticed:
            return  # the group is changing, and reading starts afresh after that
        self._follow_snapshot(fresh_positions=True)
        for partition, gap in gaps.items():
            if (
                self._shards.offsets.get(partition) == gap.offset
            ):  # or else it is asked again, from our own offset
                Accept.LOST_OFFSETS.demand(self._context.accepted, gap.cause, gap.way_out)
                self._shards.of(partition).skip_to(partition, gap.resume)
        self._read_afresh()

    def _report(self) -> None:
        in_touch = self._broker.update(self._outbox)
        self._monitor.set_state("connecting" if not in_touch else "running" if self._reading else "standby")
        self._shards.report_store(self._monitor.health)
        offsets, ends = self._shards.offsets, self._snapshot.ends
        self._monitor.set(
            lag=sum(max(0, ends[partition] - offset) for partition, offset in offsets.items()),
            partitions=len(offsets),
            records_in_topic=sum(end - self._snapshot.earliest[partition] for partition, end in ends.items()),
            unsaved_seconds=self._shards.unsaved_seconds,
        )
