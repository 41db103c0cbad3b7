"""Deciding whose turn it is with the worker, and carrying jobs and results between it and the tuners."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass

from stream_ecos.evolution.engine import usable_cores
from stream_ecos.service.background import in_background
from stream_ecos.service.optimiser.worker import JobFailed, Worker
from stream_ecos.service.settings import OptimiserSettings
from stream_ecos.service.shards.models import Models
from stream_ecos.service.state.catalogue import Key
from stream_ecos.service.watch.monitor import Monitor
from stream_ecos.service.watch.status import key_text
from stream_ecos.tuning.tuner import Tuner

log = logging.getLogger(__name__)
_MAX_WINDOWS = 16
"""Open at once. Each holds a snapshot of its model, and its rows."""
_ADVANCE_SECONDS = 0.005


@dataclass(frozen=True, eq=False)
class _Client:
    models: Models
    key: Key
    tuner: Tuner

    @property
    def present(self) -> bool:
        slot = self.models.resident.get(self.key)
        return slot is not None and slot.tuner is self.tuner


class Scheduler:
    """One job runs at a time. Of the models that have just learned, the neediest gets the next window."""

    def __init__(self, settings: OptimiserSettings, monitor: Monitor) -> None:
        cores = usable_cores() * settings.cpu_share
        self._threads = max(1, int(cores))
        self._rest_factor = max(0.0, self._threads / cores - 1)
        self._timeout = settings.timeout_seconds
        self._monitor = monitor
        self._worker: Worker | None = None
        self._collecting: list[_Client] = []
        self._catching_up: list[_Client] = []
        self._running: tuple[_Client, Future[object], float] | None = None
        self._rest_until = 0.0

    def turn(self, all_models: Iterable[Models]) -> None:
        now, neediest, greatest = time.time(), None, 0.0
        for models in all_models:
            for key in models.fed:
                tuner = models.resident[key].tuner
                self._report(models, key, tuner)
                if (need := tuner.need(now)) > greatest:
                    neediest, greatest = _Client(models, key, tuner), need
            models.fed.clear()
        if self._running and self._running[1].done():
            self._finish(*self._running)
        self._advance()
        if self._running is None and time.monotonic() >= self._rest_until:
            self._start_job(now)
            if neediest and self._running is None and len(self._collecting) < _MAX_WINDOWS:
                neediest.tuner.open_window(now)
                self._collecting.append(neediest)
                self._live_worker()

    def close(self) -> None:
        if self._worker:
            self._worker.kill()

    def _live_worker(self) -> Worker:
        if self._worker is None or not self._worker.alive:
            self._worker = Worker(self._threads)
        return self._worker

    def _start_job(self, now: float) -> None:
        self._collecting = [client for client in self._collecting if client.present and client.tuner.busy]
        for client in self._collecting:
            job = client.tuner.take_job(now)
            self._report(client.models, client.key, client.tuner)
            if job is not None:
                self._collecting.remove(client)
                self._monitor.job_started(client.key)
                worker = (
                    self._worker or self._live_worker()
                )  # if it has died since, the job fails, and counts
                future = in_background(worker.run, job, self._timeout, self._monitor.job_progress)
                self._running = client, future, time.monotonic()
                return

    def _finish(self, client: _Client, future: Future[object], began: float) -> None:
        seconds, self._running = time.monotonic() - began, None
        self._rest_until = time.monotonic() + seconds * self._rest_factor
        self._monitor.job_ended(seconds)
        if not client.present:
            return
        try:
            client.tuner.finish_job(future.result())
            self._catching_up.append(client)
        except JobFailed as failure:
            log.warning("An optimisation failed: %s", failure)
            client.tuner.fail_job(failure.reason)
            self._live_worker()
        self._report(client.models, client.key, client.tuner)

    def _advance(self) -> None:
        """Give the challengers turns, round robin, for a few milliseconds in all."""
        deadline = time.monotonic() + _ADVANCE_SECONDS
        for _ in range(len(self._catching_up)):
            client = self._catching_up.pop(0)
            if client.present and client.tuner.busy:
                client.tuner.advance()
                self._report(client.models, client.key, client.tuner)
                self._catching_up.append(client)
            if time.monotonic() > deadline:
                break

    def _report(self, models: Models, key: Key, tuner: Tuner) -> None:
        if events := tuner.drain_events():
            models.get(key)  # so that the decisions reach the next checkpoint
            self._monitor.events(key, events)
            for event in events:
                details = {name: value for name, value in event.details.items() if name != "history"}
                fields = {"key": key_text(key), "reason": event.reason, "learned": event.learned}
                log.info("Optimiser: %s", event.kind, extra=fields | {"details": details})
