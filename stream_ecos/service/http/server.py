"""The HTTP server's socket and threads."""

import asyncio
import ipaddress
import logging
import socket
import threading
from concurrent.futures import Future
from typing import Self

from tornado.routing import AnyMatches
from tornado.web import Application

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.http.access import Access
from stream_ecos.service.http.connections import BoundedServer
from stream_ecos.service.http.handler import Handler
from stream_ecos.service.http.predict import Predictor
from stream_ecos.service.http.routes import Routes
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.settings.http import split_address

_log = logging.getLogger(__name__)
_BACKLOG = 4096
"""A client that finds the kernel's queue full waits a second before it tries again."""


class HttpServer:
    """Listens from construction, and answers on background threads inside a `with` block."""

    def __init__(self, monitor: Monitor, predictor: Predictor) -> None:
        settings = monitor.settings.http
        host, port = split_address(settings.listen)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        except OSError as error:
            raise StreamEcosError(
                f"cannot listen on {settings.listen}: {error.strerror}; choose another address with --listen"
            ) from None
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if family == socket.AF_INET6 else f"http://{host}:{port}"
        loopback = ipaddress.ip_address(host).is_loopback
        if not loopback and settings.token is None:
            _log.warning("the page and /predict are shut: off loopback they need the setting http.token")
        listener.setblocking(False)
        self._listener = listener
        self._max_body_bytes = settings.max_body_bytes
        self._access = Access(settings.token, loopback)
        self._routes = Routes(monitor, predictor)
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="http", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set_result(None)
        self._thread.join(1)

    async def _serve(self) -> None:
        options = {
            "routes": self._routes.by_path,
            "access": self._access,
            "max_body_bytes": self._max_body_bytes,
        }
        application = Application([(AnyMatches(), Handler, options)], log_function=lambda _: None)
        server = application.settings["server"] = BoundedServer(application, self._max_body_bytes)
        server.add_socket(self._listener)
        await asyncio.wrap_future(self._closing)
        server.stop()
        await server.close_all_connections()
        self._routes.close()
