"""Apache Kafka and the daemon as child processes, for tests and benchmarks."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

LOCAL_KAFKA = Path(__file__).parents[1] / "deploy" / "local-kafka" / "run"


def wait_for(condition, what="the condition", seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return value


def free_port():
    """A free loopback port whose two successors are free too, below those that outgoing connections take."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for offset in range(3):
                stack.enter_context(socket.create_server(("127.0.0.1", port + offset)))
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Broker:
    """One Apache Kafka node with its data in `folder`. A `with` block starts and kills it."""

    def __init__(self, folder, *properties, port=None):
        self.folder = Path(folder)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._properties = properties

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            command = [LOCAL_KAFKA, str(self.port), self.folder, *self._properties]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        wait_for(lambda: listening(self.port) or self._process.poll() is not None, "Kafka", 600)
        if self._process.poll() is not None:
            raise RuntimeError(f"Kafka did not start:\n{log.read_text()}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def create_topic(self, partitions=1, name=None, **configs):
        """Create a topic, by default under a fresh name, and return the name."""
        name = name or f"t{uuid.uuid4().hex[:12]}"
        with self.admin() as admin:
            topic = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
            admin.create_topics({name: topic}, wait_for_metadata=True)
        return name

    def produce(self, topic, values, keys=None, partition=None, timestamps=None, **config):
        """Send `values` and wait for their delivery. Bytes and None go as they are, the rest as JSON.

        `keys` is a list, or a function of the value.
        """
        config = {"linger_ms": 10, "batch_size": 262144, **config}
        with KafkaProducer(bootstrap_servers=self.address, **config) as producer:
            futures = [
                producer.send(
                    topic,
                    value if value is None or isinstance(value, bytes) else json.dumps(value).encode(),
                    keys(value) if callable(keys) else keys and keys[i],
                    partition=partition,
                    timestamp_ms=timestamps[i] if timestamps else None,
                )
                for i, value in enumerate(values)
            ]
            producer.flush()
            for future in futures:
                future.get()

    def records(self, topic):
        """All that `topic` holds now, partition after partition."""
        with KafkaConsumer(bootstrap_servers=self.address, fetch_max_wait_ms=20) as consumer:
            partitions = [TopicPartition(topic, p) for p in consumer.partitions_for_topic(topic)]
            if not partitions:
                return []
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends = consumer.end_offsets(partitions)
            found = []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for records in consumer.poll(200, 10_000).values():
                    found += records
        return sorted(found, key=lambda record: (record.partition, record.offset))

    def read(self, topic):
        """The values in `topic`, decoded from JSON."""
        return [json.loads(record.value) for record in self.records(topic)]


class Daemon:
    """`stream-ecos run` with its state and log in `folder`. `section__key=value` gives a setting."""

    def __init__(self, brokers, topic, folder, *flags, **settings):
        self.state = Path(folder) / "state"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self._log = Path(folder) / f"daemon-{uuid.uuid4().hex[:8]}.log"
        environment = os.environ | {
            f"STREAM_ECOS_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in settings.items()
        }
        command = [Path(sys.executable).with_name("stream-ecos"), "run", "--brokers", brokers]
        command += ["--topic", topic, "--state", self.state, "--listen", self.address, *flags]
        with self._log.open("wb") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status and text of an HTTP answer; (None, "") while nothing listens."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """The sum of the samples of `stream_ecos_<name>` that carry `labels`."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"stream_ecos_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_for(self, condition, what="the condition", seconds=120):
        """Like `wait_for`, but it gives up at once, with the log, if the daemon exits."""

        def met():
            value = condition()
            if not value and self.process.poll() is not None:
                raise RuntimeError(f"the daemon exited with {self.process.returncode}:\n{self.log}")
            return value

        try:
            return wait_for(met, what, seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log}") from None

    def wait_until_ready(self):
        self.wait_for(lambda: self.get("/readyz")[0] == 200, "readiness")
        return self

    def wait(self, seconds=120):
        """The exit code."""
        self.wait_for(lambda: self.process.poll() is not None, "the exit", seconds)
        return self.process.returncode

    def finish(self, seconds=120):
        """Wait for a successful exit."""
        assert self.wait(seconds) == 0, self.log
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.finish()

    def kill(self):
        self.process.kill()
        self.process.wait()
