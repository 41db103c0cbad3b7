"""One request's way through Tornado: check access, read the body within the limits, queue, and reply."""

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from tornado.web import RequestHandler, stream_request_body

from stream_ecos.errors import InputError, StreamEcosError
from stream_ecos.service.http.access import Access
from stream_ecos.service.http.connections import SMALL_BYTES, BoundedServer
from stream_ecos.service.http.messages import HttpError, Reply, Request
from stream_ecos.service.http.queue import RequestQueue

_HEADERS = {
    "Server": "stream-ecos",
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL_PAGE = (
    '<!doctype html><meta name="viewport" content="width=device-width"><title>stream-ecos</title>'
    "<h1>stream-ecos refused this page ({status})</h1><p>{cause}</p>"
)
_NO_ROOM = "other large requests fill the daemon's buffers; try again"


@dataclass(frozen=True)
class Route:
    respond: Callable[[Request], Reply]
    queue: RequestQueue | None = None
    """Without one, the event loop itself responds."""
    guarded: bool = True
    methods: tuple[str, ...] = ("GET", "HEAD")


@stream_request_body
class Handler(RequestHandler):
    def initialize(self, routes: Mapping[str, Route], access: Access, max_body_bytes: int) -> None:
        self._route = routes.get(self.request.path)
        self._access = access
        self._max_body_bytes = max_body_bytes if self.request.method == "POST" else 0
        self._server: BoundedServer = self.settings["server"]
        self._stream = self.request.connection.stream  # type: ignore[union-attr]
        self._body = bytearray()
        self._declared_bytes: int | None = None

    def prepare(self) -> None:
        """Refuse what the headers are enough to refuse, before any of the body is read."""
        if (route := self._route) is None:
            raise HttpError(404, "there is no such route")
        if self.request.method not in route.methods:
            raise HttpError(405, f"use {route.methods[0]}")
        if route.guarded:
            self._access.check(self.request.headers.get("Authorization", ""), self.request.host_name)
        if (length := self.request.headers.get("Content-Length", "")).isdecimal():
            self._declared_bytes = int(length[:20])
            self._check_size(self._declared_bytes)
        self._server.await_client(self._stream)

    def data_received(self, chunk: bytes) -> None:
        before = len(self._body)
        self._body += chunk
        try:
            self._check_size(len(self._body))
            most = self._declared_bytes or self._max_body_bytes
            if before <= SMALL_BYTES < len(self._body) and not self._server.reserve(self._stream, most):
                raise HttpError(429, _NO_ROOM)
        except HttpError as error:
            self._refuse(error)

    async def get(self) -> None:
        if self._finished or (route := self._route) is None:
            return
        request = Request(self.request.query, self.request.headers, bytes(self._body))
        self._body.clear()
        with self._server.answering(self._stream):
            reply = (
                await route.queue.run(partial(route.respond, request))
                if route.queue
                else route.respond(request)
            )
        # A scrape's size is fixed and small, and must get through whoever else holds the room.
        if route.guarded and not self._server.reserve(self._stream, len(reply.body)):
            raise HttpError(429, _NO_ROOM)
        self._send(reply)

    head = post = get

    def on_connection_close(self) -> None:
        self._body.clear()
        super().on_connection_close()

    def compute_etag(self) -> None:
        return None

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, StreamEcosError):
            super().log_exception(kind, error, traceback)

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        self._refuse(error if isinstance(error, StreamEcosError) else HttpError(status_code, self._reason))

    def _check_size(self, nbytes: int) -> None:
        if nbytes > self._max_body_bytes:
            limit = f"the body is larger than http.max_body_bytes, which is {self._max_body_bytes}"
            raise HttpError(413, limit if self._max_body_bytes else "this route takes no body")

    def _refuse(self, error: StreamEcosError) -> None:
        status = (
            error.status if isinstance(error, HttpError) else 400 if isinstance(error, InputError) else 503
        )
        if status == 401:
            self.set_header("WWW-Authenticate", 'Basic realm="stream-ecos", charset="UTF-8"')
        elif status == 405 and self._route:
            self.set_header("Allow", ", ".join(self._route.methods))
        elif status in (429, 503):
            self.set_header("Retry-After", 1)
        self._body.clear()
        if self.request.path == "/" and "text/html" in self.request.headers.get("Accept", ""):
            page = _REFUSAL_PAGE.format(status=status, cause=html.escape(str(error)))
            self._send(Reply(page.encode(), "text/html; charset=utf-8", status))
        else:
            self._send(Reply.json({"error": str(error)}, status))

    def _send(self, reply: Reply) -> None:
        self.set_status(reply.status)
        for name, value in (*_HEADERS.items(), ("Content-Type", reply.content_type)):
            self.set_header(name, value)
        self.finish(reply.body)
