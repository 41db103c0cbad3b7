"""A Prometheus histogram that takes many equal observations in one step."""

from bisect import bisect_left
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString


class Histogram:
    def __init__(self, *bounds: float) -> None:
        self._bounds = (*bounds, float("inf"))
        self._counts = [0] * len(self._bounds)
        self._sum = 0.0

    def observe(self, value: float, n: int = 1) -> None:
        self._counts[bisect_left(self._bounds, value)] += n
        self._sum += value * n

    def family(self, name: str, documentation: str) -> HistogramMetricFamily:
        buckets = list(zip(map(floatToGoString, self._bounds), accumulate(self._counts[:]), strict=True))
        return HistogramMetricFamily(name, documentation, buckets, self._sum)
