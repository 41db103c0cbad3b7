"""The models in memory, and totals over them."""

import threading
from collections import Counter
from typing import Any, Protocol

NODE_CHANGES = ("added", "merged", "evicted")


class Watched(Protocol):
    """What is read of a tuner."""

    @property
    def model(self) -> Any: ...

    @property
    def version(self) -> int: ...


class Residents:
    """Node counters start at zero with the process and only rise, while models come, go and are replaced."""

    def __init__(self) -> None:
        self.tuners: dict[bytes | None, Watched] = {}
        self._counted: dict[bytes | None, tuple[Any, dict[str, int]]] = {}
        self._changes = Counter(dict.fromkeys(NODE_CHANGES, 0))
        self._lock = threading.Lock()
        self._last_tuned: bytes | None = None

    def attach(self, key: bytes | None, tuner: Watched) -> None:
        self.detach(key)
        with self._lock:
            self.tuners[key] = tuner
            self._counted[key] = tuner.model, dict(tuner.model.counters)

    def detach(self, key: bytes | None) -> None:
        with self._lock:
            if key in self.tuners:
                self._settle(key)
                del self.tuners[key], self._counted[key]

    def replaced(self, key: bytes | None) -> None:
        """Start counting from the key's new model."""
        self._last_tuned = key
        with self._lock:
            if key in self.tuners:
                self._settle(key)

    def _settle(self, key: bytes | None) -> None:
        model, before = self._counted[key]
        now = dict(model.counters)
        if now != before:
            for change in NODE_CHANGES:
                self._changes[change] += max(0, now[change] - before[change])
        live = self.tuners[key].model
        self._counted[key] = live, now if live is model else dict(live.counters)

    def node_changes(self) -> dict[str, int]:
        for key in list(self.tuners):
            with self._lock:
                if key in self.tuners:
                    self._settle(key)
        return dict(self._changes)

    def nodes(self) -> int:
        return sum(tuner.model.n_nodes for tuner in list(self.tuners.values()))

    def featured(self) -> tuple[bytes | None, Watched] | None:
        """The model to show when none is named: the last to be tuned, or else the longest in memory."""
        with self._lock:
            key = self._last_tuned if self._last_tuned in self.tuners else next(iter(self.tuners), None)
            return (key, self.tuners[key]) if self.tuners else None
