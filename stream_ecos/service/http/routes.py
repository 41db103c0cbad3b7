"""The HTTP routes."""

from collections.abc import Callable
from importlib.resources import files
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qs

import falcon
import msgspec
from falcon import Request, Response
from prometheus_client.exposition import choose_encoder

from stream_ecos.errors import InputError, StreamEcosError
from stream_ecos.service.http.access import Access
from stream_ecos.service.http.desk import Desk, LoadStored, RefusedError
from stream_ecos.service.http.portrait import portrait
from stream_ecos.service.http.predict import Predictor, ReadRows
from stream_ecos.service.metrics.collector import Metrics
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.status import key_text
from stream_ecos.service.settings.http import HttpSettings

_Responder = Callable[[Request, Response], None]

_PAGE_FILES = {
    "/": ("index.html", falcon.MEDIA_HTML),
    "/page.css": ("page.css", "text/css; charset=utf-8"),
    "/page.js": ("page.js", falcon.MEDIA_JS),
    "/charts.js": ("charts.js", falcon.MEDIA_JS),
}
_PRIVATE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def create_app(
    settings: HttpSettings,
    monitor: Monitor,
    read_rows: ReadRows,
    load_stored: LoadStored | None,
    loopback: bool,
) -> falcon.App:
    routes = _Routes(settings, monitor, read_rows, load_stored)
    access = Access(settings.token, loopback)

    def private(responder: _Responder) -> _Responder:
        def guarded(request: Request, response: Response) -> None:
            response.set_headers(_PRIVATE_HEADERS)
            access.check(request)
            responder(request, response)

        return guarded

    readable: dict[str, _Responder] = {
        "/metrics": routes.metrics,
        "/healthz": routes.healthz,
        "/readyz": routes.readyz,
        "/status": private(routes.status),
        "/model": private(routes.model),
        **{path: private(_page_file(*file)) for path, file in _PAGE_FILES.items()},
    }
    app = falcon.App()
    for path, responder in readable.items():
        app.add_route(path, SimpleNamespace(on_get=responder, on_head=responder))
    app.add_route("/predict", SimpleNamespace(on_post=private(routes.predict)))
    app.add_error_handler(StreamEcosError, _refuse)
    app.set_error_serializer(
        lambda _, response, error: _send(response, {"error": error.description or error.title})
    )
    return app


class _Routes:
    def __init__(
        self, settings: HttpSettings, monitor: Monitor, read_rows: ReadRows, load_stored: LoadStored | None
    ) -> None:
        self._settings = settings
        self._monitor = monitor
        self._metrics = Metrics(monitor, settings.class_names)
        self._desk = Desk(settings, monitor, load_stored)
        self._predictor = Predictor(self._desk, read_rows, settings.max_rows, monitor.per_key)

    def metrics(self, request: Request, response: Response) -> None:
        encode, response.content_type = choose_encoder(request.accept)
        response.data = encode(self._metrics.registry)

    def healthz(self, _: Request, response: Response) -> None:
        silent = self._monitor.health.silent_seconds
        stalled = silent > self._settings.stall_seconds
        _verdict(response, f"the loop has not turned for {silent:.0f} s" if stalled else None)

    def readyz(self, request: Request, response: Response) -> None:
        if problem := self._monitor.health.problem():
            _verdict(response, problem)
        else:
            self.healthz(request, response)

    def status(self, _: Request, response: Response) -> None:
        with self._desk.turn():
            _send(response, self._monitor.status())

    def model(self, request: Request, response: Response) -> None:
        key = _key(request) if self._monitor.per_key else None
        if key is None and (featured := self._monitor.residents.featured()):
            key = featured[0]
        with self._desk.turn(), self._desk.model(key, briefly=False) as (model, version):
            _send(response, {"key": key_text(key), "version": version, **portrait(model)})

    def predict(self, request: Request, response: Response) -> None:
        explain = request.get_param_as_bool("explain", default=False)
        with self._desk.turn():
            _send(
                response, self._predictor.answer(request.bounded_stream.read(), _key(request), bool(explain))
            )


def _key(request: Request) -> bytes | None:
    """The `key` parameter's own bytes, which need not be UTF-8."""
    values = parse_qs(request.query_string, keep_blank_values=True, encoding="latin-1").get("key")
    return values[0].encode("latin-1") if values else None


def _page_file(name: str, content_type: str) -> _Responder:
    def respond(_: Request, response: Response) -> None:
        response.content_type = content_type
        response.data = files(__package__).joinpath("page", name).read_bytes()

    return respond


def _send(response: Response, document: Any) -> None:
    response.content_type = falcon.MEDIA_JSON
    response.data = msgspec.json.encode(document)


def _verdict(response: Response, problem: str | None) -> None:
    response.status = 503 if problem else 200
    response.content_type = falcon.MEDIA_TEXT
    response.text = f"{problem or 'ok'}\n"


def _refuse(request: Request, response: Response, error: StreamEcosError, params: object) -> None:
    status = (
        error.status if isinstance(error, RefusedError) else 400 if isinstance(error, InputError) else 503
    )
    response.status = status
    if status == 401:
        response.set_header("WWW-Authenticate", 'Basic realm="stream-ecos", charset="UTF-8"')
    elif status in (429, 503):
        response.retry_after = 1
    _send(response, {"error": str(error)})
