"""What watching a daemon costs.

python -m benchmarks.watching latency [SECONDS] | sizes | flood | monitor | connections [N] | keys [N [ROWS]]
"""

import gc
import json
import multiprocessing
import os
import re
import resource
import socket
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import cycle, takewhile
from pathlib import Path

import numpy as np
from confluent_kafka import Producer
from prometheus_client import generate_latest

from benchmarks.tables import show
from stream_ecos.learners.answers import Answers
from stream_ecos.service.metrics.collector import Metrics
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos_sim.corpus import read_corpus
from tests.rig import Broker, Daemon
from tests.service.samples import settings_for

CORPUS = read_corpus()
ROWS = CORPUS.matrix.round(4).tolist()
RECORDS = [{"features": x, "label": y} for x, y in zip(ROWS, CORPUS.labels, strict=True)]


@contextmanager
def running(broker, topic, **settings):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(
            broker.address,
            topic,
            folder,
            "--group",
            Path(folder).name,
            "--accept",
            "shared-output",
            **settings,
        )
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


def latency(broker, seconds=30):
    """One row a request. The ways of asking take turns, so that each meets every phase of the GA."""
    random, bodies = np.random.default_rng(0), [body_of(row) for row in ROWS[::37]]
    gc.freeze()
    rows = []
    for producer, source in (("librdkafka", light_producer), ("`stream-ecos replay`", simulator)):
        times = defaultdict(list)
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            child(echo, listener),
            learning_1000_a_second(broker, source) as daemon,
            child(open_page, daemon.address),
        ):
            kept, bare = HTTPConnection(daemon.address), HTTPConnection(*listener.getsockname())
            deadline = time.monotonic() + seconds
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
            rows.append(
                (producer, name, len(found), *(f"{ms:.2f}" for ms in np.quantile(found, [0.5, 0.99, 1])))
            )
    show("One row", ["Producer", "Requests come", "Count", "p50", "p99", "Most"], rows)


def sizes(broker):
    short = CORPUS.matrix[:10_000].round(2).tolist()
    requests = {
        "`/predict`, 100 rows": ("/predict", body_of(short[:100])),
        "`/predict`, 1,000 rows": ("/predict", body_of(short[:1000])),
        "`/predict`, 10,000 rows": ("/predict", body_of(short)),
        "`/predict`, 1 row, explained": ("/predict?explain=true", body_of(short[0])),
        "`/predict`, 100 rows, explained": ("/predict?explain=true", body_of(short[:100])),
        **{f"`{path}`": (path,) for path in ("/metrics", "/readyz", "/status", "/model")},
    }
    with learning_1000_a_second(broker, light_producer) as daemon:
        connection = HTTPConnection(daemon.address)
        times = {
            name: [time.sleep(0.05) or ask(connection, *request) for _ in range(15)]
            for name, request in requests.items()
        }
    show(
        "Batches and routes",
        ["Request", "p50", "Most"],
        [(n, np.median(t), max(t)) for n, t in times.items()],
    )


def flood(broker):
    """How fast a backlog is learned while eight clients ask without pause."""
    topic = broker.create_topic()
    broker.produce(topic, RECORDS * 7)
    nearly_all = 6 * len(ROWS)
    rows = []
    for name, features in (("None", None), ("Single rows", ROWS[0]), ("1,000 rows each", ROWS[:1000])):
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
        rows.append((name, round(learned / seconds), round(answered / seconds)))
    show("A flood of requests", ["Requests", "Records learned a second", "Requests answered a second"], rows)


def resident_megabytes(daemon):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) / 1000


def hold_connections(address, count, opening, trickle, opened):
    """Each connection sends what it can of `opening`, and then `trickle` twice a second. None reads."""
    host, port = address.split(":")
    clients = [socket.create_connection((host, int(port))) for _ in range(count)]
    unsent = dict.fromkeys(clients, memoryview(opening))
    for client in clients:
        client.setblocking(False)
    opened.set()
    while True:
        for client, data in unsent.items():
            with suppress(OSError):
                unsent[client] = data[client.send(data or trickle) :]
        time.sleep(0.02 if any(unsent.values()) else 0.5)


def connections(broker, count=1000):
    """Probes on new connections, and memory, while clients hold connections to a daemon that is learning."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    upload = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8000000\r\n\r\n"
    manners = {
        "send nothing": (b"", b""),
        "never end their headers": (b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 16_000, b"x"),
        "upload a byte at a time": (upload, b" "),
        "stop near the end of an 8 MB upload": (upload + b" " * 7_900_000, b" "),
        "ask for `/status` 20 times, and read nothing": (
            b"GET /status HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20,
            b"",
        ),
    }
    rows = []
    with learning_1000_a_second(broker, light_producer) as daemon:
        for name, manner in manners.items():
            before, opened = resident_megabytes(daemon), multiprocessing.get_context("fork").Event()
            times, memory = defaultdict(list), [before]
            with child(hold_connections, daemon.address, count, *manner, opened):
                opened.wait()
                deadline = time.monotonic() + 2
                while time.monotonic() < deadline:
                    for path in ("/healthz", "/readyz", "/metrics"):
                        with closing(HTTPConnection(daemon.address)) as fresh:
                            times[path].append(ask(fresh, path))
                        memory.append(resident_megabytes(daemon))
                    time.sleep(0.05)
            probes = times["/healthz"] + times["/readyz"]
            figures = np.median(probes), max(probes), max(times["/metrics"]), max(memory) - before
            rows.append((f"{count:,} {name}", *map(round, figures)))
    header = ["Clients", "Median probe, ms", "Slowest probe, ms", "Slowest scrape, ms", "Rise in memory, MB"]
    show("Slow clients", header, rows)


def keys(broker, count=10_000, rows_each=50):
    """Each key has a rule of its own, but for one, whose labels are random."""
    random, topic = np.random.default_rng(0), broker.create_topic()
    odd, records = int(random.integers(count)), []
    for key in range(count):
        rows = random.normal(size=(rows_each, 4)).round(3)
        labels = (random.normal(size=rows_each) if key == odd else rows[:, key % 4]) > 0
        records.append({"features": rows.tolist(), "labels": labels.tolist()})
    broker.produce(topic, records, [b"device-%d" % key for key in range(count)])
    with running(broker, topic, model__per="key") as daemon:
        daemon.wait_for(
            lambda: time.sleep(0.5) or daemon.metric("scored_total") == count * rows_each, seconds=600
        )
        connection = HTTPConnection(daemon.address)
        times = [time.sleep(0.05) or ask(connection, "/keys") for _ in range(20)]
        listed = json.loads(daemon.get("/keys?limit=1000")[1])
    names = [about["key"] for about in listed["keys"]]
    place = names.index(f"device-{odd}") + 1 if f"device-{odd}" in names else "past 1,000"
    header = ["Keys", "Rows each", "Place of the random key", "Keys doing badly", "p50, ms", "Most, ms"]
    show(
        "Finding a bad key", header, [(count, rows_each, place, listed["bad"], np.median(times), max(times))]
    )


def monitor_cost():
    """The loop's time in the monitor, once-a-second samples included, and the time of one scrape."""
    random, rows = np.random.default_rng(0), []
    for count, batch in ((1, 1), (1, 1000), (50_000, 1000)):
        monitor = Monitor(settings_for(model__per="key" if count > 1 else "topic"))
        names = [b"%d" % (i % count) for i in range(max(count, 1000))]
        probabilities, labels = random.dirichlet([1, 1], batch), random.choice(["a", "b"], batch).tolist()
        answers = Answers(["ab"[best] for best in probabilities.argmax(axis=1)], probabilities, ["a", "b"])
        batches = [names[start : start + batch] for start in range(0, len(names), batch)]
        started = time.perf_counter()
        while time.perf_counter() - started < 2:
            for some in batches:
                monitor.served(some, answers, labels)
            monitor.beat()
        per_row = 1e6 * (time.perf_counter() - started) / monitor.rows
        registry = Metrics(monitor).registry
        started = time.perf_counter()
        generate_latest(registry)
        rows.append((count, batch, f"{per_row:.2f}", 1000 * (time.perf_counter() - started)))
    show(
        "The cost of metrics",
        ["Keys", "Rows in a call", "The loop's time for each row, µs", "A scrape, ms"],
        rows,
    )


if __name__ == "__main__":
    if sys.argv[1] == "monitor":
        monitor_cost()
    else:
        benchmark = {run.__name__: run for run in (latency, sizes, flood, connections, keys)}[sys.argv[1]]
        with tempfile.TemporaryDirectory() as data, Broker(data) as kafka:
            benchmark(kafka, *map(int, sys.argv[2:]))
