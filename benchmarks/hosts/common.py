"""Running a daemon, and saying what it did."""

import json
from contextlib import contextmanager

from stream_ecos.service.check import check
from tests.rig import Daemon
from tests.service.samples import settings_for


@contextmanager
def running(brokers, topic, folder, *flags, **settings):
    daemon = Daemon(brokers, topic, folder, *flags, optimiser__enabled=False, **settings)
    try:
        yield daemon
    finally:
        daemon.kill()


def run_to_end(brokers, topic, folder, *flags, **settings):
    with running(brokers, topic, folder, "--until-end", *flags, **settings) as daemon:
        daemon.wait()
        return daemon


def failed_checks(brokers, topic, folder, **settings):
    where = {"kafka__brokers": brokers, "kafka__topic": topic, "checkpoint__state": str(folder / "state")}
    return [finding.text for finding in check(settings_for(**settings | where)) if not finding.ok]


def problems(daemon):
    status, text = daemon.get("/status")
    return [problem["kind"] for problem in json.loads(text)["problems"]] if status == 200 else []


def noise(daemon):
    """The lines of its log that are tracebacks, or the client's, or not ours at all."""
    lines = daemon.log.splitlines()
    return sum(
        not line.startswith("{") or '"logger": "kafka' in line or '"traceback"' in line for line in lines
    )
