"""Real tuners behind the real HTTP server, fed as the daemon's loop feeds them."""

import json
import urllib.error
import urllib.request
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_ecos import SECoSClassifier, SECoSRegressor
from stream_ecos.service.http.server import HttpServer, HttpSettings
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tuner import Tuner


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


def read_rows(document):
    features = document["features"]
    rows = features if isinstance(features, list) and isinstance(features[0], list | dict) else [features]
    return rows if isinstance(rows[0], dict) else np.array(rows, dtype=float)


class Server:
    def __init__(self, stack, regression=False, per_key=False, listen="127.0.0.1:0", **settings):
        self.monitor = Monitor("events", regression, per_key)
        self.monitor.set_state("running")
        self.tuners = {}
        http = HttpSettings(listen=listen, **settings)
        server = stack.enter_context(HttpServer(http, self.monitor, read_rows, self.tuners.get))
        self.url = server.url.replace("0.0.0.0", "127.0.0.1")

    def add(self, key=None, model=None):
        model = model or (SECoSRegressor() if self.monitor.regression else SECoSClassifier())
        self.tuners[key] = Tuner(model, TuningSettings(enabled=False))
        self.monitor.attach(key, self.tuners[key])

    def feed(self, rows, labels, key=None):
        if key not in self.tuners:
            self.add(key)
        with self.monitor.models_lock:
            answers = self.tuners[key].serve(rows, labels)
        self.monitor.served(key, answers, labels)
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
def serve():
    with ExitStack() as stack:
        yield lambda **options: Server(stack, **options)
