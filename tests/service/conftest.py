import threading

import pytest

from stream_ecos.service import daemon
from tests.service.samples import settings_for


@pytest.fixture
def run_to_end(kafka, tmp_path):
    """`run_to_end(topic, section__key=value)` is `run --until-end` in this process, on the test's state."""

    def run(topic, accept=(), **given):
        where = {"kafka__brokers": kafka.address, "checkpoint__state": str(tmp_path / "state")}
        settings = settings_for(**where | {"kafka__topic": topic, "http__listen": "127.0.0.1:0"} | given)
        stop = threading.Event()
        watchdog = threading.Timer(120, stop.set)
        watchdog.start()
        try:
            daemon.run(settings, until_end=True, accept=accept, stop=stop)
        finally:
            watchdog.cancel()
        assert not stop.is_set(), "the daemon did not reach the end"
        return settings.checkpoint.state

    return run
