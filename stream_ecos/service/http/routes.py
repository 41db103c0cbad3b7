"""What each HTTP route answers."""

from dataclasses import asdict
from functools import partial
from importlib.resources import files
from pathlib import PurePath

from prometheus_client.exposition import choose_encoder

from stream_ecos.service.http.description import describe
from stream_ecos.service.http.handler import Route
from stream_ecos.service.http.lookup import model_of
from stream_ecos.service.http.messages import Reply, Request
from stream_ecos.service.http.predict import Predictor
from stream_ecos.service.http.queue import RequestQueue
from stream_ecos.service.metrics.collector import Metrics
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.metrics.text import key_of_query, key_query, key_text
from stream_ecos.service.stages import Key

MAX_LISTED_KEYS = 1000
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class Routes:
    def __init__(self, monitor: Monitor, predictor: Predictor) -> None:
        self._monitor = monitor
        self._metrics = Metrics(monitor)
        self._predictor = predictor
        # With queues of their own, scrapes and the page's figures never wait for a busy model or behind /predict.
        share = monitor.settings.http.predict_share
        self._queues = scrapes, figures, requests = [
            RequestQueue(share, lambda: monitor.behind) for _ in range(3)
        ]
        self.by_path = {
            "/healthz": Route(lambda _: _verdict(monitor.health.stall()), guarded=False),
            "/readyz": Route(lambda _: _verdict(monitor.health.problem()), guarded=False),
            "/metrics": Route(self._scrape, scrapes, guarded=False),
            "/status": Route(self._status, figures),
            "/keys": Route(self._keys, figures),
            "/model": Route(self._model, requests),
            "/predict": Route(self._predict, requests, methods=("POST",)),
            "/": Route(partial(_page_file, "index.html")),
        }
        for file in files(__package__).joinpath("page").iterdir():
            self.by_path[f"/{file.name}"] = Route(partial(_page_file, file.name))

    def close(self) -> None:
        for queue in self._queues:
            queue.close()

    def _scrape(self, request: Request) -> Reply:
        encode, content_type = choose_encoder(request.accept)
        return Reply(encode(self._metrics.registry), content_type)

    def _status(self, _: Request) -> Reply:
        return Reply.json(self._monitor.status())

    def _keys(self, request: Request) -> Reply:
        limit, offset = request.count("limit", 100, MAX_LISTED_KEYS), request.count("offset", 0, 10**9)
        scores, models = self._monitor.key_scores, self._monitor.models
        counts, listed = scores.counts(), scores.worst(limit, offset)
        keys = [about | {"nodes": models.nodes_of(key_of_query(about["query"]))} for about in listed]
        following = offset + limit if limit and offset + limit < counts.total else None
        return Reply.json({"keys": keys, **asdict(counts), "next_offset": following})

    def _model(self, request: Request) -> Reply:
        key = request.raw("key")
        if key is None and self._monitor.per_key:
            key = self._default_key()
        with model_of(self._monitor, key, briefly=False) as found:
            names = {"key": key_text(found.key), "query": key_query(found.key), "version": found.version}
            scores = self._monitor.key_scores.summary(found.key)
            return Reply.json({**names, "scores": scores, **describe(found.model, found.importances)})

    def _default_key(self) -> Key:
        """That of the featured model or, while none is in memory, the worst."""
        if featured := self._monitor.models.featured():
            return featured.key
        return next((key_of_query(about["query"]) for about in self._monitor.key_scores.worst(1)), None)

    def _predict(self, request: Request) -> Reply:
        return Reply.json(self._predictor.answer(request))


def _page_file(name: str, _: Request) -> Reply:
    content = files(__package__).joinpath("page", name).read_bytes()
    return Reply(content, f"{_PAGE_TYPES[PurePath(name).suffix]}; charset=utf-8")


def _verdict(problem: str | None) -> Reply:
    return Reply(f"{problem or 'ok'}\n".encode(), "text/plain; charset=utf-8", 503 if problem else 200)
