"""Fixtures that give tests a real Apache Kafka and real daemon processes."""

import os
import shutil

import pytest

from tests.rig import Broker, Daemon


def require(*programs):
    """Skip the test unless all `programs` are installed; in CI, fail it."""
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(missing)} on PATH")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One broker for the whole run."""
    require("java", "mvn")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def start_daemon(kafka, tmp_path):
    """`start_daemon(topic, *flags, section__key=value)` runs a daemon whose state is in the test's folder."""
    started = []

    def start(topic, *flags, broker=kafka, **settings):
        started.append(Daemon(broker.address, topic, tmp_path, *flags, **settings))
        return started[-1]

    yield start
    for daemon in started:
        daemon.kill()
