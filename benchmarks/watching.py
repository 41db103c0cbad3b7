"""What watching a daemon costs: `python -m benchmarks.watching latency|sizes|flood|monitor`."""

import gc
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, takewhile
from pathlib import Path

import numpy as np
from confluent_kafka import Producer
from prometheus_client import generate_latest

from stream_ecos import SECoSClassifier
from stream_ecos.service.metrics.collector import Metrics
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tuner import Tuner
from stream_ecos_sim.corpus import read_corpus
from tests.rig import Broker, Daemon

CORPUS = read_corpus()
ROWS = CORPUS.matrix.round(4).tolist()
RECORDS = [{"features": x, "label": y} for x, y in zip(ROWS, CORPUS.labels, strict=True)]


@contextmanager
def running(broker, topic):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(broker.address, topic, folder, "--group", Path(folder).name)
        try:
            yield daemon.wait_until_ready()
        finally:
            daemon.kill()


def simulator(address, topic):
    """`stream-ecos replay`, whose Python producer takes a fifth of a core from the daemon's two."""
    command = Path(sys.executable).with_name("stream-ecos")
    os.execv(command, [command, "replay", "--brokers", address, "--topic", topic, "--rate", "1000"])


def light_producer(address, topic):
    """librdkafka with records encoded beforehand: nearer to a producer on another machine."""
    values = [json.dumps(record) for record in RECORDS]
    producer, started = Producer({"bootstrap.servers": address}), time.monotonic()
    for first in range(0, len(values), 10):
        time.sleep(max(0, started + first / 1000 - time.monotonic()))
        for value in values[first : first + 10]:
            producer.produce(topic, value)
        producer.poll(0)


def echo(listener):
    """The least that a server can do, to show what the machine's own scheduling costs."""
    connection, _ = listener.accept()
    while connection.recv(4096):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


@contextmanager
def child(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()


@contextmanager
def learning_1000_a_second(broker, source):
    topic = broker.create_topic()
    with running(broker, topic) as daemon, child(source, broker.address, topic):
        daemon.wait_for(lambda: daemon.metric("predictions_total") > 3000)
        started, before = time.perf_counter(), daemon.metric("predictions_total")
        yield daemon
        rate = (daemon.metric("predictions_total") - before) / (time.perf_counter() - started)
        runs, nodes = daemon.metric("optimisation_duration_seconds_count"), daemon.metric("nodes")
        print(f"meanwhile: {rate:.0f} records a second, {runs:.0f} GA runs, {nodes:.0f} nodes at the end")


def open_page(address):
    """Ask for what a browser on the live page asks for, as often."""
    connection = HTTPConnection(address)
    for paths in cycle([["/status", "/model"], ["/status"], ["/status"], ["/status"]]):
        for path in paths:
            ask(connection, path)
        time.sleep(1)


def ask(connection, path, body=None):
    """Milliseconds until the whole answer is read."""
    started = time.perf_counter()
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    text = response.read()
    assert response.status == 200, text
    return 1000 * (time.perf_counter() - started)


def body_of(features):
    return json.dumps({"features": features}).encode()


def report(name, times):
    p50, p99 = np.quantile(times, [0.5, 0.99])
    print(f"{name}: {len(times)} requests, p50 {p50:.2f} ms, p99 {p99:.2f} ms, most {max(times):.1f} ms")


def latency(broker):
    """One row a request. The ways of asking take turns, so that each meets every phase of the GA."""
    random, bodies = np.random.default_rng(0), [body_of(row) for row in ROWS[::37]]
    gc.freeze()
    for source in (light_producer, simulator):
        times = defaultdict(list)
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            child(echo, listener),
            learning_1000_a_second(broker, source) as daemon,
            child(open_page, daemon.address),
        ):
            kept, bare = HTTPConnection(daemon.address), HTTPConnection(*listener.getsockname())
            deadline = time.monotonic() + 30
            for body in takewhile(lambda _, end=deadline: time.monotonic() < end, cycle(bodies)):
                time.sleep(random.exponential(0.005))
                times["at random moments"].append(ask(kept, "/predict", body))
                times["back to back"] += [ask(kept, "/predict", body) for _ in range(3)]
                time.sleep(random.exponential(0.005))
                with closing(HTTPConnection(daemon.address)) as fresh:
                    times["on a new connection"].append(ask(fresh, "/predict", body))
                time.sleep(random.exponential(0.005))
                times["a bare echo"].append(ask(bare, "/"))
        for name, found in times.items():
            report(f"{source.__name__}, {name}", found)


def sizes(broker):
    short = CORPUS.matrix[:10_000].round(2).tolist()
    requests = {
        "100 rows": ("/predict", body_of(short[:100])),
        "1,000 rows": ("/predict", body_of(short[:1000])),
        "10,000 rows": ("/predict", body_of(short)),
        "1 row, explained": ("/predict?explain=true", body_of(short[0])),
        "100 rows, explained": ("/predict?explain=true", body_of(short[:100])),
        **{path: (path,) for path in ("/metrics", "/readyz", "/status", "/model")},
    }
    with learning_1000_a_second(broker, light_producer) as daemon:
        connection = HTTPConnection(daemon.address)
        for name, request in requests.items():
            report(name, [time.sleep(0.1) or ask(connection, *request) for _ in range(15)])


def flood(broker):
    """How fast a backlog is learned while eight clients ask without pause."""
    topic = broker.create_topic()
    broker.produce(topic, RECORDS * 7)
    nearly_all = 6 * len(ROWS)
    for name, features in (("no requests", None), ("single rows", ROWS[0]), ("1,000 rows", ROWS[:1000])):
        stop = threading.Event()

        def keep_asking(address, body, stop=stop):
            connection, answered = HTTPConnection(address), 0
            while not stop.is_set():
                ask(connection, "/predict", body)
                answered += 1
            return answered

        with running(broker, topic) as daemon, ThreadPoolExecutor(8) as pool:
            daemon.wait_for(lambda: daemon.metric("predictions_total") > 5000)
            clients = [
                pool.submit(keep_asking, daemon.address, body_of(features)) for _ in range(8) if features
            ]
            started, before = time.perf_counter(), daemon.metric("predictions_total")
            while time.perf_counter() < started + 5 and daemon.metric("predictions_total") < nearly_all:
                time.sleep(0.2)
            learned, seconds = daemon.metric("predictions_total") - before, time.perf_counter() - started
            stop.set()
            assert before + learned < 7 * len(ROWS), "the backlog ran out"
            answered = sum(client.result() for client in clients)
        print(f"{name}: {learned / seconds:.0f} records and {answered / seconds:.0f} requests a second")


def monitor_cost():
    """The loop's time in the monitor, once-a-second samples included, and the time of one scrape."""
    for keys, batch in ((1, 1), (1, 1000), (10_000, 1)):
        monitor, work = Monitor("bench", per_key=keys > 1), []
        for key in range(keys):
            tuner = Tuner(SECoSClassifier(), TuningSettings(enabled=False))
            tuner.serve(CORPUS.matrix[key : key + 5], CORPUS.labels[key : key + 5])
            monitor.attach(b"%d" % key, tuner)
            labels = CORPUS.labels[key : key + batch]
            work.append((b"%d" % key, tuner.serve(CORPUS.matrix[key : key + batch], labels), labels))
        started = time.perf_counter()
        while time.perf_counter() - started < 3:
            for item in work * (1000 // keys or 1):
                monitor.served(*item)
            monitor.beat()
        per_row = 1e9 * (time.perf_counter() - started) / monitor.rows
        registry = Metrics(monitor).registry
        started = time.perf_counter()
        generate_latest(registry)
        scrape = 1000 * (time.perf_counter() - started)
        print(f"{keys} models, {batch} rows a call: {per_row:.0f} ns a row; a scrape takes {scrape:.1f} ms")


if __name__ == "__main__":
    if sys.argv[1] == "monitor":
        monitor_cost()
    else:
        with tempfile.TemporaryDirectory() as data, Broker(data) as kafka:
            {"latency": latency, "sizes": sizes, "flood": flood}[sys.argv[1]](kafka)
