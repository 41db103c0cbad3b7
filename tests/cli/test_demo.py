import os
import pty
import re
import signal
import socket
import subprocess
import sys
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from stream_ecos.service.kafka.embedded import embedded_broker
from tests.rig import wait_for

pytestmark = pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="finds processes in /proc")


def marked(mark):
    """The processes that inherited `mark` in their environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [process.name] if mark.encode() in (process / "environ").read_bytes() else []
    return found


@contextmanager
def demo(folder, *flags, stdout=subprocess.PIPE):
    """Runs the demo, and afterwards checks that none of its processes is left."""
    mark = uuid.uuid4().hex
    environment = os.environ | {"DEMO_MARK": mark, "TMPDIR": str(folder), "TERM": "xterm", "PYTHONUTF8": "1"}
    environment["STREAM_ECOS_KAFKA__SECURITY_PROTOCOL"] = "SSL"
    command = [sys.executable, "-m", "stream_ecos", "demo", *flags]
    with subprocess.Popen(
        command, stdout=stdout, stderr=subprocess.STDOUT, text=True, env=environment, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()
    wait_for(lambda: not marked(mark), "the demo's processes to end", 30)


def read_until(process, pattern):
    return next(found for line in process.stdout if (found := re.search(pattern, line)))


def test_it_answers_every_record_and_leaves_nothing(tmp_path):
    with demo(tmp_path, "--seconds", "3", "--rate", "1e6") as process:
        output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    answered, sent = re.search(r"Answered (\S+) of (\S+) ", output).groups()
    assert answered == sent != "0"
    assert "\x1b" not in output and not list(tmp_path.iterdir())


def test_it_serves_metrics_and_dies_whole_when_killed(tmp_path):
    with demo(tmp_path, "--seconds", "inf") as process:
        url = read_until(process, r"Metrics: +(\S+)")[1]
        read_until(process, r"accuracy \d")
        with urllib.request.urlopen(url, timeout=30) as response:
            assert b"stream_ecos_accuracy" in response.read()


def test_a_terminal_gets_the_picture_and_ctrl_c_a_summary(tmp_path):
    ours, theirs = pty.openpty()
    with demo(tmp_path, "--seconds", "inf", stdout=theirs) as process, open(ours, errors="replace") as screen:
        os.close(theirs)
        assert any("█" in line for line in screen)
        os.killpg(process.pid, signal.SIGINT)
        assert any("Answered" in line for line in screen)
        assert process.wait(120) == 0


def test_the_embedded_broker_listens_on_loopback_until_its_block_ends():
    with embedded_broker() as address:
        host, port = address.split(":")
        assert host == "127.0.0.1"
        socket.create_connection((host, int(port))).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, int(port)))
