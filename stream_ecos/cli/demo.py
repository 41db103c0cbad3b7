"""`demo`: an embedded broker, the simulator and the daemon, together."""

import logging
import os
import re
import signal
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_ecos.cli.options import positive
from stream_ecos.cli.output import say

if TYPE_CHECKING:
    from stream_ecos.service.metrics.monitor import Monitor
    from stream_ecos.service.settings import KafkaSettings
    from stream_ecos.tables import Table

_TOPIC = "phonemes"
_DRAIN_SECONDS = 30


def demo(
    seconds: Annotated[
        float, Option(metavar="N", callback=positive, help="How long to stream; inf for until Ctrl-C.")
    ] = 60,
    rate: Annotated[float, Option(metavar="N", callback=positive, help="Records a second.")] = 1000,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Metrics and live page. Default: a free loopback port.")
    ] = None,
) -> None:
    """Watch it learn synthetic speech. It needs no Kafka, and keeps nothing."""
    say("Starting a broker and the daemon. The very first start also compiles the learner.")
    stop_feeding, stop_daemon = threading.Event(), threading.Event()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop_feeding.set()))

        from stream_ecos.cli.demo_view import Show, live_view, print_summary
        from stream_ecos.service import daemon
        from stream_ecos.service.kafka.embedded import OVERRIDES, embedded_broker
        from stream_ecos.service.metrics.monitor import Monitor
        from stream_ecos.service.settings import load_settings
        from stream_ecos_sim.corpus import read_corpus

        brokers = stack.enter_context(embedded_broker())
        flags = {
            "kafka": {"brokers": brokers, "topic": _TOPIC},
            "checkpoint": {"state": stack.enter_context(tempfile.TemporaryDirectory(prefix="stream-ecos-"))},
            "http": {"listen": listen or "127.0.0.1:0"},
        }
        # Settings meant for the user's own daemon, such as its credentials, must not reach this one.
        for name in [name for name in os.environ if re.match("(?i)STREAM_ECOS_(?!HTTP__)", name)]:
            del os.environ[name]
        settings = load_settings(None, flags)
        monitor = Monitor(settings)
        # Each new speaker is a drift. The page lists them, and log lines would cut through the live view.
        drift_log = logging.getLogger("stream_ecos.service.shards.lookout")
        stack.callback(drift_log.setLevel, drift_log.level)
        drift_log.setLevel(logging.ERROR)
        threads = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(stop_daemon.set)
        stack.callback(stop_feeding.set)
        urls: list[str] = []
        learning = threads.submit(
            daemon.run,
            settings,
            stop=stop_daemon,
            monitor=monitor,
            client_overrides=OVERRIDES,
            on_listening=urls.append,
        )
        table = read_corpus()
        while not (monitor.status().ready or _ended(learning) or stop_feeding.is_set()):
            time.sleep(0.05)
        if stop_feeding.is_set():
            return

        show = Show(urls[0], table.column("speaker") or [], seconds)
        feeding = threads.submit(_feed, table, settings.kafka, rate, seconds, monitor, stop_feeding)
        with live_view(show) as update:
            while not (_ended(feeding) or _ended(learning)):
                update(monitor.status())
                time.sleep(0.25)
            stop_feeding.set()
            sent = feeding.result()
            deadline = time.monotonic() + _DRAIN_SECONDS
            while (
                (status := monitor.status()).rows < sent
                and time.monotonic() < deadline
                and not _ended(learning)
            ):
                time.sleep(0.05)
            update(status)
        stop_daemon.set()
        learning.result()
    print_summary(show, status, sent)


def _ended(task: Future) -> bool:
    """Whether the task is over. If it failed, its error is raised here."""
    if task.done():
        task.result()
    return task.done()


def _feed(
    table: "Table",
    kafka: "KafkaSettings",
    rate: float,
    seconds: float,
    monitor: "Monitor",
    stop: threading.Event,
) -> int:
    """Replay the corpus, again and again if need be, and return the number of records sent."""
    from itertools import repeat

    from stream_ecos.service.kafka.embedded import BACKLOG_BYTES, OVERRIDES
    from stream_ecos.service.kafka.feeder import Feeder
    from stream_ecos_sim.records import encode
    from stream_ecos_sim.replay import replay
    from stream_ecos_sim.scenario import in_order

    lap = in_order(table)
    backlog = BACKLOG_BYTES // len(next(encode(table, lap.events[:1]))[1])
    deadline = time.monotonic() + seconds

    def over() -> bool:
        return stop.is_set() or time.monotonic() > deadline

    sent = 0
    for sent in replay(table, repeat(lap), Feeder(kafka, OVERRIDES), rate, until=over):
        while sent - monitor.status().rows > backlog and not over():
            time.sleep(0.01)
    return sent
