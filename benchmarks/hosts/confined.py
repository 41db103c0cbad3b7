"""A host on which nothing can be written, and a stop that comes early."""

import json
import signal
import subprocess
import sys
import time

from benchmarks.daemon.lab import kafka, scratch
from benchmarks.hosts.common import noise, running
from benchmarks.tables import show
from tests.service.samples import labelled, with_late_labels

_READ_ONLY = """
for mount in $(cut -d' ' -f2 /proc/mounts); do mount -o remount,bind,ro "$mount" 2>/dev/null; done
for folder in . /tmp /var/tmp /dev/shm "$HOME"; do if [ -w "$folder" ]; then echo "can write $folder"; exit 9; fi; done
exec "$@"
"""
_LIBRARY = """
import numpy as np
from stream_ecos import GARBFClassifier, SECoSClassifier
X = np.random.default_rng(0).random((500, 4))
GARBFClassifier(random_state=0).fit(X[:100], X[:100, 0] > 0.5)
model = SECoSClassifier()
model.test_then_train(X, X[:, 0] > 0.5)
print('{"learned": %d}' % model.n_learned)
"""


def read_only():
    """In a mount namespace of the program's own, where every file system is read-only."""
    topic = kafka().create_topic()
    kafka().produce(topic, with_late_labels(labelled(500), 20))
    daemon = ["-m", "stream_ecos", "run", "--brokers", kafka().address, "--topic", topic, "--until-end"]
    daemon += ["--state", "memory://state", "--listen", "127.0.0.1:0"]

    def line(name, arguments):
        command = [
            "unshare",
            "--mount",
            "--propagation",
            "private",
            "sh",
            "-c",
            _READ_ONLY,
            "-",
            sys.executable,
        ]
        done = subprocess.run(
            [*command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        last = done.stdout.splitlines()[-1]
        return [name, done.returncode, last if done.returncode else json.loads(last)["learned"]]

    programs = {
        "The library": ["-c", _LIBRARY],
        "The daemon, with late labels and its state in memory": daemon,
    }
    show(
        "No writable folder", ["Program", "Exit code", "Learned of 500"], (line(*p) for p in programs.items())
    )


def signals():
    def line(seconds):
        topic = kafka().create_topic()
        kafka().produce(topic, labelled(500))
        with running(kafka().address, topic, scratch()) as daemon:
            time.sleep(seconds)
            daemon.process.send_signal(signal.SIGTERM)
            return [seconds, daemon.wait(), noise(daemon)]

    header = ["Seconds after the start", "Exit code", "Stray log lines"]
    show("An early SIGTERM", header, map(line, (0.1, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0)))
