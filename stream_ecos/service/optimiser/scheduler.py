"""Deciding whose turn it is with the worker, and carrying jobs and results between it and the tuners."""

import logging
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from stream_ecos.machine import usable_cores
from stream_ecos.service.background import in_background
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.text import key_text
from stream_ecos.service.models.shard import ShardModels
from stream_ecos.service.models.store import ModelStore
from stream_ecos.service.optimiser.worker import JobFailed, Worker
from stream_ecos.service.settings import OptimiserSettings
from stream_ecos.service.stages import Key
from stream_ecos.tuning.job import Job
from stream_ecos.tuning.tuner import Tuner

log = logging.getLogger(__name__)
_MAX_WINDOWS = 16
"""Open at once. Each holds a snapshot of its model, and its rows."""


@dataclass(frozen=True, eq=False)
class _Client:
    models: ShardModels
    key: Key
    tuner: Tuner

    @property
    def present(self) -> bool:
        live = self.models.resident.get(self.key)
        return live is not None and live.tuner is self.tuner


class Scheduler:
    """One job runs at a time. Of the models that have just learned, the neediest gets the next window."""

    def __init__(self, settings: OptimiserSettings, monitor: Monitor, store: ModelStore) -> None:
        cores = usable_cores() * settings.cpu_share
        self._threads = max(1, int(cores))
        self._rest_factor = max(0.0, self._threads / cores - 1)
        self._timeout = settings.timeout_seconds
        self._monitor = monitor
        self._store = store
        self._worker: Worker | None = None
        self._collecting: list[_Client] = []
        self._ready: list[tuple[_Client, Job]] = []
        self._catching_up: list[_Client] = []
        self._running: tuple[_Client, Future[Any], float] | None = None
        self._rest_until = 0.0

    def turn(self) -> None:
        now, neediest, greatest = time.time(), None, 0.0
        for models in self._store.shards:
            for key in models.fed:
                tuner = models.resident[key].tuner
                assert tuner is not None
                self._report(models, key, tuner)
                if (need := tuner.need(now)) > greatest:
                    neediest, greatest = _Client(models, key, tuner), need
            models.fed.clear()
        if self._running and self._running[1].done():
            self._finish(*self._running)
        self._advance()
        self._take_jobs(now)
        if self._running is None and time.monotonic() >= self._rest_until:
            if self._ready:
                self._start(*self._ready.pop(0))
            elif neediest and len(self._collecting) < _MAX_WINDOWS:
                neediest.tuner.open_window(now)
                self._collecting.append(neediest)
                self._live_worker()

    @property
    def catching_up(self) -> bool:
        return bool(self._catching_up)

    def close(self) -> None:
        if self._worker:
            self._worker.kill()

    def _live_worker(self) -> Worker:
        if self._worker is None or not self._worker.alive:
            self._worker = Worker(self._threads)
        return self._worker

    def _take_jobs(self, now: float) -> None:
        for client in list(self._collecting):
            job = client.tuner.take_job(now) if client.present else None
            if job is not None:
                self._ready.append((client, job))
            if job is not None or not (client.present and client.tuner.busy):
                self._collecting.remove(client)
                self._report(client.models, client.key, client.tuner)

    def _start(self, client: _Client, job: Job) -> None:
        assert self._worker is not None  # if it has died since the window opened, the job fails, and counts
        self._monitor.job_started(client.key)
        future = in_background(self._worker.run, job, self._timeout, self._monitor.job_progress)
        self._running = client, future, time.monotonic()

    def _finish(self, client: _Client, future: Future[Any], began: float) -> None:
        seconds, self._running = time.monotonic() - began, None
        self._rest_until = time.monotonic() + seconds * self._rest_factor
        self._monitor.job_ended(seconds)
        try:
            client.tuner.finish_job(future.result())
            self._catching_up.append(client)
        except JobFailed as failure:
            log.warning("An optimisation failed: %s", failure)
            client.tuner.fail_job(failure.reason)
            self._live_worker()
        self._report(client.models, client.key, client.tuner)

    def _advance(self) -> None:
        """One challenger a turn learns some of the rows that it missed."""
        if self._catching_up:
            client = self._catching_up.pop(0)
            if client.present and client.tuner.advance():
                self._catching_up.append(client)

    def _report(self, models: ShardModels, key: Key, tuner: Tuner) -> None:
        if events := tuner.drain_events():
            if key in models.resident:
                models.get(key)  # so that the decisions reach the next checkpoint
            self._monitor.events(key, events)
            for event in events:
                if event.kind in ("promoted", "rolled_back"):
                    self._store.last_tuned = key
                details = {name: value for name, value in event.details.items() if name != "history"}
                fields = {"key": key_text(key), "reason": event.reason, "learned": event.learned}
                log.info("Optimiser: %s", event.kind, extra=fields | {"details": details})
