"""Finding the model that a request asks about, or saying why there is none."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_ecos.service.http.messages import HttpError
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.text import key_text
from stream_ecos.service.models.view import Versioned
from stream_ecos.service.stages import Key


@contextmanager
def model_of(monitor: Monitor, key: Key, *, briefly: bool) -> Iterator[Versioned]:
    """As `ModelsView.reading`, but with an HTTP error where there is no model."""
    with monitor.models.reading(key if monitor.per_key else None, briefly=briefly) as found:
        if found is not None:
            yield found
        elif monitor.health.state != "running":
            raise HttpError(503, f"no model here: {monitor.health.problem()}")
        elif not monitor.per_key:
            raise HttpError(503, "no model yet: the topic has had no usable row")
        elif key is None:
            raise HttpError(404, "there is a model for each key: name one with ?key=")
        else:
            raise HttpError(404, f"this instance has no model for the key {key_text(key)!r}")
