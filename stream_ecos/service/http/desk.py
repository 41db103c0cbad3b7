"""Where requests meet live models: one at a time, on a consistent view, and never at learning's expense."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.residents import Watched
from stream_ecos.service.metrics.status import key_text
from stream_ecos.service.settings.http import HttpSettings

LoadStored = Callable[[bytes | None], Watched | None]

MAX_WAITING = 28
_SERVER_SECONDS = 0.0005
"""What a request costs outside its turn, in the HTTP server."""
_PATIENCE_SECONDS = 10


class RefusedError(StreamEcosError):
    """A request that gets an HTTP error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Desk:
    def __init__(self, settings: HttpSettings, monitor: Monitor, load_stored: LoadStored | None) -> None:
        self._monitor = monitor
        self._load_stored = load_stored
        self._rest_per_second = 1 / settings.predict_share - 1
        self._places = threading.Semaphore(MAX_WAITING)
        self._turn = threading.Lock()
        self._rest_until = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for the requests ahead. While learning is behind, each earns a rest in step with its cost."""
        if not self._places.acquire(blocking=False):
            raise RefusedError(429, f"{MAX_WAITING} requests are waiting already; send fewer, larger ones")
        try:
            with self._turn:
                if (rest := self._rest_until - time.monotonic()) > 0:
                    time.sleep(rest)
                started = time.thread_time()
                try:
                    yield
                finally:
                    if self._monitor.behind:
                        cost = time.thread_time() - started + _SERVER_SECONDS
                        self._rest_until = time.monotonic() + cost * self._rest_per_second
        finally:
            self._places.release()

    @contextmanager
    def model(self, key: bytes | None, *, briefly: bool) -> Iterator[tuple[Any, int]]:
        """The key's model and its version, unchanging inside the block.

        Learning waits for a brief block. Any other gets a copy, so that learning waits only for the copying.
        """
        monitor = self._monitor
        if not monitor.models_lock.acquire(timeout=_PATIENCE_SECONDS):
            raise RefusedError(503, "the model is busy; try again")
        try:
            tuner = monitor.residents.tuners.get(key)
            if tuner is not None and briefly:
                yield tuner.model, tuner.version
                return
            view = None if tuner is None else (tuner.model.copy(), tuner.version)
        finally:
            monitor.models_lock.release()
        yield view or self._stored(key)

    def _stored(self, key: bytes | None) -> tuple[Any, int]:
        if self._load_stored and (tuner := self._load_stored(key)) is not None:
            return tuner.model, tuner.version
        if self._monitor.health.state != "running":
            raise RefusedError(503, f"no model here: {self._monitor.health.problem()}")
        if not self._monitor.per_key:
            raise RefusedError(503, "no model yet: the topic has had no record")
        if key is None:
            raise RefusedError(404, "there is a model for each key: name one with ?key=")
        raise RefusedError(404, f"this instance has no model for the key {key_text(key)!r}")
