"""Samples over time, in bounded memory however long the daemon runs."""

from collections import deque

from stream_ecos.service.metrics.status import Point

RECENT_POINTS = 300
HISTORY_POINTS = 600


class History:
    """Keeps the latest points, and every n-th of the whole run, doubling n whenever that list is full."""

    def __init__(self, first: Point) -> None:
        self._recent = deque([first], maxlen=RECENT_POINTS)
        self._thinned = [first]
        self._stride = 1
        self._added = 0

    def add(self, point: Point) -> None:
        self._recent.append(point)
        self._added += 1
        if self._added % self._stride == 0:
            self._thinned.append(point)
        if len(self._thinned) >= HISTORY_POINTS:
            self._thinned = self._thinned[::2]
            self._stride *= 2

    @property
    def latest(self) -> Point:
        return self._recent[-1]

    def recent(self) -> tuple[Point, ...]:
        return tuple(self._recent)

    def whole(self) -> tuple[Point, ...]:
        points, latest = tuple(self._thinned), self.latest
        return points if points[-1] is latest else (*points, latest)
