"""Kafka's share of the work, done on a second core while a model learns."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_ecos.service.background import in_background
from stream_ecos.service.kafka.inbox import Inbox
from stream_ecos.service.kafka.outbox import Outbox

_WORTH_A_THREAD_ROWS = 400


class BackgroundIO:
    """The kernels release the GIL, so the last poll's answers can be sent and the next poll read meanwhile."""

    def __init__(self, inbox: Inbox, outbox: Outbox) -> None:
        self._inbox = inbox
        self._outbox = outbox

    @contextmanager
    def during(self, rows_a_call: float) -> Iterator[None]:
        """The block must use neither the inbox nor the outbox."""
        if rows_a_call < _WORTH_A_THREAD_ROWS:
            self._outbox.pump()
            yield
            return
        exchange = in_background(self._run)
        try:
            yield
        finally:
            exchange.result()

    def _run(self) -> None:
        self._outbox.pump()
        self._inbox.read_ahead()
