"""Starting and stopping the daemon."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from stream_ecos.service.background import in_background
from stream_ecos.service.broker_report import BrokerReport
from stream_ecos.service.closing import closing_totals, demand_use
from stream_ecos.service.http.predict import Predictor
from stream_ecos.service.http.server import HttpServer
from stream_ecos.service.kafka.clients import ClientOverrides, Clients
from stream_ecos.service.kafka.inbox import Inbox
from stream_ecos.service.kafka.membership import Membership
from stream_ecos.service.kafka.outbox import Outbox
from stream_ecos.service.labels.account import LabelAccount
from stream_ecos.service.loop import Loop, Stopped, Waiter
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.models.learners import first_model, warm_up
from stream_ecos.service.models.store import ModelStore
from stream_ecos.service.process import demand_supported_system, tune_interpreter, use_one_arena
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.scratch import fall_back_on
from stream_ecos.service.settings import Accept, Settings
from stream_ecos.service.shards.output_claim import claim_output
from stream_ecos.service.shards.owned import OwnedShards
from stream_ecos.service.shards.pipeline import Context
from stream_ecos.service.shards.resuming import check_state

log = logging.getLogger(__name__)
_CLOSE_SECONDS = 1.5


def run(
    settings: Settings,
    *,
    until_end: bool = False,
    accept: Collection[Accept] = (),
    stop: threading.Event | None = None,
    monitor: Monitor | None = None,
    client_overrides: ClientOverrides | None = None,
    on_listening: Callable[[str], None] | None = None,
) -> None:
    """Learn from the topic until `stop` is set or, without one, until SIGTERM or SIGINT.

    With `until_end`, return once all that the topic held at the start is processed and checkpointed, or raise
    `NothingUsable` if there were records but none could be used.
    """
    demand_supported_system()
    own_process = stop is None
    if own_process:
        use_one_arena()
        fall_back_on(settings.checkpoint.state)
    stop = stop or _stop_on_signals()
    monitor, store = monitor or Monitor(settings), ModelStore(settings.model.max_megabytes)
    monitor.models = store
    clients = Clients(settings.kafka, client_overrides, patient=not until_end)
    decoder, shards, waiter = Decoder(settings), OwnedShards(settings, store), Waiter(stop, monitor)
    membership = Membership(settings, clients, wait_for_topics=not until_end)
    labels = LabelAccount(monitor.unjoined)
    closers: list[Callable[[], None]] = []
    predictor = Predictor(monitor, decoder, partial(_widths, shards))
    with HttpServer(monitor, predictor) as server, suppress(Stopped):
        log.info("Listening on %s", server.url, extra={"topic": settings.kafka.topic})
        if on_listening:
            on_listening(server.url)
        try:
            model = waiter.result(in_background(first_model, settings))
            waiter.result(in_background(check_state, settings))
            waiter.result(in_background(warm_up, settings.model))
            monitor.set_state("connecting")
            _connect(membership, waiter, monitor)
            waiter.result(in_background(claim_output, settings, clients, accept))
            inbox = waiter.result(in_background(Inbox, clients, settings.model.per))
            closers.append(inbox.close)
            outbox = waiter.result(in_background(Outbox, clients, membership.outputs))
            closers.append(outbox.close)
            if own_process:
                tune_interpreter()
            context = Context(
                settings,
                frozenset(accept),
                monitor,
                store,
                decoder,
                model,
                outbox,
                labels,
                breathe=partial(_breathe, outbox, waiter),
            )
            Loop(context, membership, inbox, outbox, shards, waiter).run(until_end)
        finally:
            monitor.set_state("stopping")
            membership.leave()
            wait([*waiter.watched, *map(in_background, closers)], _CLOSE_SECONDS)
    log.info("Stopped", extra=closing_totals(monitor, labels))
    if until_end and not stop.is_set():
        demand_use(monitor)


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


def _connect(membership: Membership, waiter: Waiter, monitor: Monitor) -> None:
    """Wait for a broker and the topics for as long as waiting can help."""
    report = BrokerReport(membership, monitor)
    waiter.watched.append(in_background(membership.serve))
    waiter.until(lambda: report.update() and membership.outputs)


def _breathe(outbox: Outbox, waiter: Waiter) -> None:
    """It never gives up on a stop, since a checkpoint must not show a pass half done."""
    while True:
        waiter.beat()
        outbox.pump()
        if not outbox.full or waiter.stop.is_set():
            return
        time.sleep(0.005)


def _widths(shards: OwnedShards) -> set[int]:
    return {width for shard in shards if (width := shard.admission.settled["width"]) is not None}
