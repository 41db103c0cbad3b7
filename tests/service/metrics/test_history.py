import numpy as np

from stream_ecos.service.metrics.history import HISTORY_POINTS, RECENT_POINTS, History
from stream_ecos.service.metrics.status import Point


def test_a_day_of_points_is_kept_evenly_in_bounded_memory():
    points = [Point(second) for second in range(86_400)]
    history = History(points[0])
    for point in points[1:]:
        history.add(point)
    times = [point.time for point in history.whole()]
    assert HISTORY_POINTS / 2 <= len(times) <= HISTORY_POINTS
    assert (times[0], times[-1]) == (0, 86_399)
    assert len(set(np.diff(times[:-1]))) == 1
    assert history.recent() == tuple(points[-RECENT_POINTS:])
