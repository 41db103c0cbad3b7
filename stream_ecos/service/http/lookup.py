"""Finding the model that a request asks about, or saying why there is none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stream_ecos.service.http.messages import HttpError
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.residents import Watched
from stream_ecos.service.metrics.status import key_text

LoadStored = Callable[[bytes | None], Watched | None]

_PATIENCE_SECONDS = 10


class ModelLookup:
    def __init__(self, monitor: Monitor, load_stored: LoadStored | None) -> None:
        self._monitor = monitor
        self._load_stored = load_stored

    @contextmanager
    def model(self, key: bytes | None, *, briefly: bool) -> Iterator[tuple[Any, int]]:
        """The key's model and its version, unchanging inside the block.

        Learning waits for a brief block. Any other gets a copy, so that learning waits only for the copying.
        """
        monitor = self._monitor
        if not monitor.models_lock.acquire(timeout=_PATIENCE_SECONDS):
            raise HttpError(503, "the model is busy; try again")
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
            raise HttpError(503, f"no model here: {self._monitor.health.problem()}")
        if not self._monitor.per_key:
            raise HttpError(503, "no model yet: the topic has had no record")
        if key is None:
            raise HttpError(404, "there is a model for each key: name one with ?key=")
        raise HttpError(404, f"this instance has no model for the key {key_text(key)!r}")
