"""Real tuners behind the real HTTP server, fed as the daemon's loop feeds them."""

import json
import threading
import urllib.error
import urllib.request
from collections import Counter
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.service.http.predict import Predictor
from stream_ecos.service.http.server import HttpServer
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.models.view import Totals, Versioned
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tuner import Tuner
from tests.service.samples import Bench, settings_for


class Reply(NamedTuple):
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


def blobs(n, labels=("left", "right"), seed=0):
    """Rows of three features, the first of which is near its label's position in `labels`."""
    random = np.random.default_rng(seed)
    classes = random.integers(len(labels), size=n)
    rows = random.normal(scale=0.15, size=(n, 3))
    rows[:, 0] += classes
    return rows, [labels[i] for i in classes]


def listen_for(stack, monitor):
    """The address of a new server."""
    monitor.set_state("running")
    predictor = Predictor(monitor, Decoder(monitor.settings), lambda: {3})
    return stack.enter_context(HttpServer(monitor, predictor)).url.replace("0.0.0.0", "127.0.0.1")


class Tuners(dict):
    """The view of the models, over a tuner for each key."""

    def __init__(self):
        self.lock = threading.Lock()

    @contextmanager
    def reading(self, key, *, briefly):
        with self.lock:
            yield self._versioned(key) if key in self else None

    def featured(self):
        return next(map(self._versioned, self), None)

    def _versioned(self, key):
        return Versioned(key, self[key].model, self[key].version, self[key].importances)

    def totals(self):
        return Totals(len(self), len(self), sum(map(self.nodes_of, list(self))))

    def nodes_of(self, key):
        return self[key].model.n_nodes if key in self else 0

    def counts(self):
        return sum((Counter(tuner.model.counters) for tuner in list(self.values())), Counter())


class Server:
    """Settings are given as `section__key`, or by their key alone if they are of the section `http`."""

    def __init__(self, stack, regression=False, per_key=False, listen="127.0.0.1:0", **given):
        given = {name if "__" in name else f"http__{name}": value for name, value in given.items()}
        model = {"model__learner": "secos-regressor"} if regression else {}
        model["model__per"] = "key" if per_key else "topic"
        self.settings = settings_for(kafka__topic="events", http__listen=listen, **model | given)
        self.monitor = Monitor(self.settings)
        self.tuners = self.monitor.models = Tuners()
        self.url = listen_for(stack, self.monitor)

    @classmethod
    def over(cls, stack, bench):
        """The server of a `Bench`, whose models are in the daemon's own store."""
        server = cls.__new__(cls)
        server.monitor, server.url = bench.monitor, listen_for(stack, bench.monitor)
        return server

    def add(self, key=None):
        self.tuners[key] = Tuner(LEARNERS[self.settings.model.learner].make(), TuningSettings(enabled=False))

    def feed(self, rows, labels, key=None):
        if key not in self.tuners:
            self.add(key)
        with self.tuners.lock:
            answers = self.tuners[key].serve(rows, labels)
        self.monitor.served([key] * len(labels), answers, labels)
        self.monitor.count("learned", len(labels))
        self.monitor.beat()
        return self

    def ask(self, path, body=None, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        try:
            response = urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Reply(response.status, response.read().decode(), response.headers)

    def samples(self, name):
        """The values of `stream_ecos_<name>` by label value; the key is None where it has no label."""
        return {
            next(iter(sample.labels.values()), None): sample.value
            for family in text_string_to_metric_families(self.ask("/metrics").text)
            for sample in family.samples
            if sample.name == f"stream_ecos_{name}"
        }


@pytest.fixture
def serve_bench(tmp_path):
    """`serve_bench(section__key=value)` gives a `Bench` and its server. Called again, it is a restart."""

    def start(**given):
        bench = Bench(tmp_path / "state", http__listen="127.0.0.1:0", **given)
        return bench, Server.over(stack, bench)

    with ExitStack() as stack:
        yield start


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda **options: Server(stack, **options)
