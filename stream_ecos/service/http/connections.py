"""Limits on the sockets and the memory that HTTP clients can hold. Past one, the slowest client gives way."""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream

MAX_CONNECTIONS = 256
"""One turn of the event loop may serve them all, and a probe takes a few turns."""
SMALL_BYTES = 32 * 1024
"""What any connection may hold of a body or of a reply. More must be reserved."""
LARGE_BODIES = 8
"""The room for reservations, in bodies of the largest size."""
SLOW_SECONDS = 1.0
"""A client that has kept us waiting this long loses its reservation to one that needs the room."""
_HEADER_BYTES = 16 * 1024
_TIMEOUT_SECONDS = 60


class BoundedServer(HTTPServer):
    """Only the event loop's thread may use it."""

    def initialize(self, application: Any, max_body_bytes: int) -> None:  # type: ignore[override]
        super().initialize(
            application,
            chunk_size=SMALL_BYTES,
            max_header_size=_HEADER_BYTES,
            max_buffer_size=4 * SMALL_BYTES,
            # The handler refuses a body that is too large, with the reason.
            max_body_size=2**63,
            idle_connection_timeout=_TIMEOUT_SECONDS,
            body_timeout=_TIMEOUT_SECONDS,
        )
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # Checkpoints and Kafka need file descriptors too.
        self._max_connections = min(MAX_CONNECTIONS, files // 2) if files > 0 else MAX_CONNECTIONS
        self._room = LARGE_BODIES * max(max_body_bytes, 2**20)
        self._awaited: dict[IOStream, float] = {}
        """Since when we have waited for each client to send or to read, the longest first."""
        self._reserved: dict[IOStream, int] = {}

    def handle_stream(self, stream: IOStream, address: Any) -> None:
        if len(self._awaited) >= self._max_connections:
            self._drop(next(iter(self._awaited)))
        self._awaited[stream] = time.monotonic()
        super().handle_stream(stream, address)

    def start_request(self, server_conn: Any, request_conn: Any) -> Any:
        self._reserved.pop(server_conn.stream, None)
        return super().start_request(server_conn, request_conn)

    def on_close(self, server_conn: Any) -> None:
        self._drop(server_conn.stream)
        super().on_close(server_conn)

    def await_client(self, stream: IOStream) -> None:
        self._awaited.pop(stream, None)
        if not stream.closed():
            self._awaited[stream] = time.monotonic()

    @contextmanager
    def answering(self, stream: IOStream) -> Iterator[None]:
        """Inside the block it is the client that waits, so its connection is safe."""
        self._awaited.pop(stream, None)
        try:
            yield
        finally:
            self.await_client(stream)

    def reserve(self, stream: IOStream, nbytes: int) -> bool:
        """Whether the connection may hold `nbytes`, in place of what it held, until its request ends."""
        self._reserved.pop(stream, None)
        if nbytes <= SMALL_BYTES or stream.closed():
            return True
        lacking, slow = sum(self._reserved.values()) + nbytes - self._room, time.monotonic() - SLOW_SECONDS
        for holder in list(self._reserved):
            if lacking > 0 and self._awaited.get(holder, slow) < slow:
                lacking -= self._reserved[holder]
                self._drop(holder)
        if lacking > 0 and self._reserved:
            return False
        self._reserved[stream] = nbytes
        return True

    def _drop(self, stream: IOStream) -> None:
        self._awaited.pop(stream, None)
        self._reserved.pop(stream, None)
        stream.close()
