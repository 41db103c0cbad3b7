"""The HTTP server's socket and threads."""

import ipaddress
import logging
import socket
import threading
from typing import Self

import waitress
from waitress import wasyncore

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.http.desk import MAX_WAITING, LoadStored
from stream_ecos.service.http.predict import ReadRows
from stream_ecos.service.http.routes import create_app
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.settings.http import HttpSettings, split_address

__all__ = ["HttpServer", "HttpSettings"]

_log = logging.getLogger(__name__)
_PROBE_THREADS = 4
"""More threads than may wait at the desk, so that probes and scrapes always find one."""


class HttpServer:
    """Listens from construction, and answers on background threads inside a `with` block."""

    def __init__(
        self,
        settings: HttpSettings,
        monitor: Monitor,
        read_rows: ReadRows,
        load_stored: LoadStored | None = None,
    ) -> None:
        host, port = split_address(settings.listen)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise StreamEcosError(
                f"cannot listen on {settings.listen}: {error.strerror}; choose another address with --listen"
            ) from None
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if family == socket.AF_INET6 else f"http://{host}:{port}"
        loopback = ipaddress.ip_address(host).is_loopback
        if not loopback and settings.token is None:
            _log.warning("the page and /predict are shut: off loopback they need the setting http.token")
        self._sockets: dict[int, object] = {}
        self._server = waitress.create_server(
            create_app(settings, monitor, read_rows, load_stored, loopback),
            map=self._sockets,
            sockets=[listener],
            threads=MAX_WAITING + _PROBE_THREADS,
            connection_limit=256,
            channel_timeout=60,
            recv_bytes=2**18,
            # waitress counts the limit itself as too large. Its buffers stay in memory, as the disk may be
            # read-only.
            max_request_body_size=settings.max_body_bytes + 1,
            inbuf_overflow=settings.max_body_bytes + 1,
            outbuf_overflow=2**30,
            asyncore_use_poll=True,
            ident="stream-ecos",
        )
        self._thread = threading.Thread(target=self._server.run, name="http", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
        self._thread.join(1)
