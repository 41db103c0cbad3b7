"""The daemon on hosts that allow it little."""

import os
import re
import signal
import tempfile
from pathlib import Path

import pytest

from stream_ecos.errors import StreamEcosError
from stream_ecos.service import process
from stream_ecos.service.check import check
from stream_ecos.service.scratch import fall_back_on, scratch_file
from tests.rig import Daemon, free_port
from tests.service.samples import settings_for


@pytest.mark.parametrize("local", [True, False])
def test_without_a_temporary_folder_files_go_beside_the_state_or_into_memory(tmp_path, monkeypatch, local):
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", list)
    fall_back_on(str(tmp_path / "state") if local else "memory://state")
    with scratch_file() as file:
        file.write(b"kept")
        file.flush()
        assert os.pread(file.fileno(), 9, 0) == b"kept"
        assert os.readlink(f"/proc/self/fd/{file.fileno()}").startswith(str(tmp_path) if local else "/memfd")


def test_check_tries_to_write_the_state_and_leaves_nothing(kafka, tmp_path):
    def failures(state):
        given = {"kafka__brokers": kafka.address, "kafka__topic": topic, "checkpoint__state": str(state)}
        return [finding.text for finding in check(settings_for(**given)) if not finding.ok]

    topic = kafka.create_topic()
    assert not failures(tmp_path / "new" / "state") and not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    assert "Not a directory" in failures(tmp_path / "file" / "state")[0]


def test_sigterm_during_the_imports_is_a_clean_stop(tmp_path):
    def catches_sigterm():
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16) >> (signal.SIGTERM - 1) & 1

    daemon = Daemon(f"127.0.0.1:{free_port()}", "t", tmp_path)
    try:
        daemon.wait_for(catches_sigterm)
        assert daemon.stop().log == ""
    finally:
        daemon.kill()


def test_the_page_tells_an_outage_from_a_missing_topic(kafka, start_daemon, tmp_path):
    lost = Daemon(f"127.0.0.1:{free_port()}", "t", tmp_path)
    try:
        lost.wait_for(lambda: lost.metric("problem", kind="broker"))
        assert "ECONNREFUSED" in lost.get("/status")[1] and not lost.metric("problem", kind="missing_topic")
    finally:
        lost.kill()
    waiting = start_daemon("made-later", optimiser__enabled=False)
    waiting.wait_for(lambda: waiting.metric("problem", kind="missing_topic"))
    assert not waiting.metric("problem", kind="broker")
    kafka.create_topic(name="made-later")
    log = waiting.wait_until_ready().stop().log
    assert "traceback" not in log.lower() and '"logger": "kafka' not in log


def test_windows_is_refused_with_the_way_out(monkeypatch):
    monkeypatch.setattr(process.platform, "system", lambda: "Windows")
    with pytest.raises(StreamEcosError, match="Windows: use Linux, WSL"):
        process.demand_supported_system()
