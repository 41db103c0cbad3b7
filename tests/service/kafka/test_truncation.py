"""A log is cut back from 200 records to 100 and filled again."""

import json

import pytest
from kafka.record import MemoryRecords

from stream_ecos.service.check import check
from stream_ecos.service.settings import StateConflict
from tests.conftest import require
from tests.rig import Broker
from tests.service.audit import learned
from tests.service.samples import labelled, settings_for


@pytest.fixture
def kafka(tmp_path):
    """A broker that may be killed."""
    require("java", "mvn")
    with Broker(tmp_path / "kafka", "broker.session.timeout.ms=1500") as broker:
        yield broker


def cut(broker, topic, offset):
    (segment,) = (broker.folder / "data" / f"{topic}-0").glob("*.log")
    data = segment.read_bytes()
    segment.write_bytes(data[: sum(b.size_in_bytes for b in MemoryRecords(data) if b.base_offset < offset)])


def test_it_stops_every_start_until_accepted_and_then_reads_from_the_cut(
    kafka, start_daemon, run_to_end, tmp_path
):
    down, up = kafka.create_topic(), kafka.create_topic()
    for topic in (down, up):
        for seed in (0, 1):
            kafka.produce(topic, labelled(100, seed))
    states = {down: str(tmp_path / "down"), up: str(tmp_path / "state")}
    daemon = start_daemon(
        up, optimiser__enabled=False, checkpoint__every_seconds=0.1, kafka__session_timeout_seconds=1
    )
    run_to_end(down, checkpoint__state=states[down])
    daemon.wait_for(lambda: daemon.metric("records_total") == 200 and learned(daemon.state) == 200)
    kafka.kill()
    for topic in (down, up):
        cut(kafka, topic, 100)
    kafka.start()
    assert daemon.wait() == 1 and "cut back to offset 100" in daemon.log

    for topic, count in ((down, 100), (up, 150)):
        kafka.produce(topic, labelled(count, seed=2))
        given = {"checkpoint__state": states[topic], "kafka__session_timeout_seconds": 1}
        findings = check(settings_for(kafka__brokers=kafka.address, kafka__topic=topic, **given))
        assert any("cut back to offset 100" in finding.text for finding in findings if not finding.ok)
        for _ in range(2):
            with pytest.raises(StateConflict, match=r"cut back to offset 100.*--accept lost-offsets"):
                run_to_end(topic, **given)
        assert learned(run_to_end(topic, ["lost-offsets"], **given)) == 200 + count
        assert learned(run_to_end(topic, **given)) == 200 + count
        answered = {json.loads(record.value)["id"] for record in kafka.records(f"{topic}.predictions")}
        assert answered >= {f"2-{i}" for i in range(count)}
