"""Nothing is lost or learned twice when processes die, brokers vanish and disks fill."""

import os
import random
import resource
import signal
import time

import pytest

from tests.rig import Broker, wait_for
from tests.service.audit import (
    QUICK,
    Feeder,
    answers,
    children,
    fingerprints,
    is_running,
    learned,
    truncate_newest,
)
from tests.service.samples import labelled, with_late_labels

RECORDS = with_late_labels(labelled(5000), 50)
linux = pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc and prlimit")


def test_kills_and_a_truncated_checkpoint_change_no_prediction_and_no_model(
    kafka, start_daemon, run_to_end, tmp_path
):
    topic, reference, moments = kafka.create_topic(), kafka.create_topic(), random.Random(0)
    for kill in range(3):
        daemon = start_daemon(topic, optimiser__enabled=False, **QUICK).wait_until_ready()
        with Feeder(kafka, topic, RECORDS[kill * 3000 : (kill + 1) * 3000], rate=2000):
            daemon.wait_for(lambda: learned(daemon.state) > kill * 1500 + 200)  # noqa: B023
            time.sleep(moments.uniform(0, 0.3))
            daemon.kill()
    truncate_newest(daemon.state, "manifest")
    kafka.produce(topic, RECORDS[9000:])
    kafka.produce(reference, RECORDS)
    unbroken = run_to_end(reference, checkpoint__state=str(tmp_path / "unbroken"))
    assert fingerprints(run_to_end(topic)) == fingerprints(unbroken)
    assert answers(kafka, topic) == answers(kafka, reference)
    assert learned(daemon.state) == 5000


def test_an_outage_of_the_broker_is_waited_out_and_does_not_hold_up_a_stop(kafka, start_daemon, tmp_path):
    with Broker(tmp_path / "kafka") as broker:
        topic = broker.create_topic()
        broker.produce(topic, RECORDS)
        daemon = start_daemon(topic, broker=broker, **QUICK)
        daemon.wait_for(lambda: daemon.metric("records_total"))
        broker.kill()
        late, stopped = (start_daemon(topic, broker=broker, **QUICK) for _ in range(2))
        for each in (daemon, late, stopped):
            each.wait_for(lambda: "not in touch" in each.get("/readyz")[1])  # noqa: B023
            assert each.get("/healthz")[0] == 200
        stopped.stop()
        broker.start()
        broker.produce(topic, labelled(100, seed=1))
        daemon.wait_for(lambda: learned(daemon.state) == 5100)
        assert len(answers(broker, topic)) == 5100
    daemon.stop()
    late.stop()


@linux
def test_a_worker_that_dies_or_hangs_is_counted_and_learning_goes_on(kafka, start_daemon):
    topic, records = kafka.create_topic(), labelled(60_000)
    tuning = {"optimiser__timeout_seconds": 2, "optimiser__window_rows": 300, "optimiser__every_rows": 300}
    daemon = start_daemon(topic, optimiser__min_window_rows=100, **tuning, **QUICK).wait_until_ready()
    with Feeder(kafka, topic, records, rate=500):
        for fault, complaint in ((signal.SIGKILL, "its process ended"), (signal.SIGSTOP, "it ran past")):
            (worker,) = daemon.wait_for(lambda: [pid for pid in children(daemon) if is_running(pid)])
            os.kill(worker, fault)
            daemon.wait_for(lambda: complaint in daemon.log)  # noqa: B023
        daemon.wait_for(lambda: daemon.metric("optimisations_total", result="failed") >= 2)
        so_far = learned(daemon.state)
        daemon.wait_for(lambda: learned(daemon.state) > so_far)
        (worker,) = daemon.wait_for(lambda: [pid for pid in children(daemon) if is_running(pid)])
        daemon.kill()
        wait_for(lambda: not is_running(worker), "the orphan's end")
        records.clear()


def test_the_optimiser_runs_beside_learning_and_each_record_is_learned_once(kafka, start_daemon):
    topic, records = kafka.create_topic(), labelled(120_000)
    tuning = {"optimiser__window_rows": 500, "optimiser__every_rows": 500, "optimiser__min_window_rows": 100}
    tuning |= {"optimiser__size_weight": 0.004, "optimiser__margin": 0.01}
    daemon = start_daemon(topic, optimiser__generations=5, **tuning, **QUICK).wait_until_ready()
    with Feeder(kafka, topic, records):
        daemon.wait_for(lambda: daemon.metric("optimisations_total", result="promoted"))
        records.clear()
    sent = len(kafka.records(topic))
    daemon.wait_for(lambda: daemon.metric("records_total") == sent)
    assert learned(daemon.stop().state) == sent == len(answers(kafka, topic))


@linux
def test_a_full_disk_is_a_clear_stop_with_the_last_checkpoint_intact(kafka, start_daemon, run_to_end):
    topic, records = kafka.create_topic(), labelled(3000, width=30)
    kafka.produce(topic, records[:20])
    daemon = start_daemon(topic, optimiser__enabled=False, **QUICK)
    daemon.wait_for(lambda: learned(daemon.state) == 20)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
    kafka.produce(topic, records[20:])
    assert daemon.wait() == 1
    assert "cannot write to the state" in daemon.log
    assert "Traceback" not in daemon.log
    assert 20 <= learned(daemon.state) < 3000
    assert learned(run_to_end(topic)) == 3000
