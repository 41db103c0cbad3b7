"""A throw-away broker for the demo: librdkafka's mock cluster, in a child process, on a loopback port.

It speaks Kafka's protocol, starts empty, makes a topic when one is first named, and keeps nothing on disk.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.kafka.clients import ClientOverrides

BACKLOG_BYTES = 3 << 20
"""How far a feeder may run ahead of its consumer. Past 5 MiB, a partition drops its oldest records."""

OVERRIDES = ClientOverrides(
    common={"api_version": (2, 3)},
    consumer={
        # An empty fetch is held for the whole wait, even if records come meanwhile.
        "fetch_max_wait_ms": 20,
        # Metadata that is refreshed only after the first join causes a second, which takes a session timeout.
        "metadata_max_age_ms": 1000,
    },
    admin=False,
)

# The child ends when its standard input closes, so it cannot outlive even a parent that is killed.
_CHILD = """
import sys
from confluent_kafka import Producer
owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
(broker,) = owner.list_topics(timeout=30).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Run the broker, and give its address. Clients need `OVERRIDES`."""
    pipe = subprocess.PIPE
    # In a session of its own, Ctrl-C does not take the broker away from clients that are still stopping.
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _CHILD],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        text=True,
        start_new_session=True,
    ) as child:
        try:
            assert child.stdout and child.stderr
            address = child.stdout.readline().strip()
            if not address:
                cause = child.stderr.read().strip().rpartition("\n")[2]
                raise StreamEcosError(f"the embedded broker did not start: {cause}")
            yield address
        finally:
            child.kill()
