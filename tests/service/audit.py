"""What a run left behind, and faults to put it through. Tests and benchmarks share these."""

import os
import threading
import time
from pathlib import Path

from stream_ecos.service.checkpoints.catalogue import Catalogue
from stream_ecos.service.checkpoints.history import shards_in
from stream_ecos.service.checkpoints.store import Folder, StateError
from stream_ecos.service.models.live import LiveModel
from stream_ecos.service.operations import inspect_state
from stream_ecos.tuning.settings import TuningSettings
from tests.service.samples import fingerprint

QUICK = {"kafka__session_timeout_seconds": 2, "checkpoint__every_seconds": 0.1}
"""Settings under which a dead instance is soon replaced, and a checkpoint is nearly always under way."""


def learned(state):
    try:
        return sum(model["learned"] for model in inspect_state(str(state))["models"])
    except StateError:  # none yet, or it was cleaned up as we read it
        return 0


def fingerprints(state):
    """Each key's model, as bytes."""
    found = {}
    for checkpoints in shards_in(Folder(str(state))).values():
        catalogue = Catalogue(checkpoints, checkpoints.restore(lambda manifest: manifest), verify=0)
        for key in catalogue.places:
            assert key not in found, f"{key} has two models"
            found[key] = fingerprint(LiveModel.decode(catalogue.read(key), TuningSettings()).model)
    return found


def answers(broker, topic):
    """By source partition and offset, the distinct predictions and confidences that were published."""
    found = {}
    for answer in broker.read(f"{topic}.predictions"):
        said = answer["prediction"], answer["confidence"]
        found.setdefault((answer["partition"], answer["offset"]), set()).add(said)
    return found


def children(daemon):
    """The process ids of a daemon's workers."""
    tasks = Path(f"/proc/{daemon.process.pid}/task")
    return [int(pid) for pid in (tasks / str(daemon.process.pid) / "children").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def truncate_newest(state, kind):
    newest = max(Path(state).glob(f"*/*.{kind}"))
    os.truncate(newest, newest.stat().st_size // 2)


class Feeder(threading.Thread):
    """Sends `records` at `rate` a second inside a `with` block, and all that are left at its end."""

    def __init__(self, broker, topic, records, keys=None, rate=1000):
        super().__init__(daemon=True)
        self._send = lambda: broker.produce(topic, self._paced(records, rate), keys, linger_ms=10)
        self._hurry = threading.Event()

    def _paced(self, records, rate):
        began = time.monotonic()
        for i, record in enumerate(records):
            self._hurry.wait(began + i / rate - time.monotonic())
            yield record

    def run(self):
        self._send()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._hurry.set()
        self.join()
