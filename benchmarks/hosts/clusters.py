"""Old brokers, a cluster with a broker down, and a broker that moves."""

import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.daemon.lab import scratch
from benchmarks.hosts.common import failed_checks, noise, problems, run_to_end, running
from benchmarks.tables import show
from tests.rig import LOCAL_KAFKA, Broker, free_port, listening, wait_for
from tests.service.audit import learned
from tests.service.samples import labelled

_POM = """<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>a</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
_JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def _jars(version):
    """With a ZooKeeper that runs on Java 17."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    if not (jars := cache / "stream-ecos" / f"kafka-{version}").exists():
        wanted = [("org.apache.kafka", "kafka_2.12", version), ("org.apache.zookeeper", "zookeeper", "3.5.9")]
        (pom := scratch() / "pom.xml").write_text(
            _POM.format("".join(_DEPENDENCY.format(*w) for w in wanted))
        )
        fetch = ["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        subprocess.run(fetch, check=True, stdout=subprocess.DEVNULL)
    return f"{jars}/*"


@contextmanager
def _old_broker(version):
    folder = scratch()
    broker = Broker(folder)
    keeper = f"dataDir={folder}/zk\nclientPortAddress=127.0.0.1\nclientPort={broker.port + 1}\nadmin.enableServer=false"
    kafka = (
        f"log.dirs={folder}/data\nlisteners=PLAINTEXT://{broker.address}\n"
        f"zookeeper.connect=127.0.0.1:{broker.port + 1}\n"
        "offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\ngroup.initial.rebalance.delay.ms=0\n"
        "log.cleaner.enable=false"
    )
    servers = [("org.apache.zookeeper.server.ZooKeeperServerMain", keeper, 1), ("kafka.Kafka", kafka, 0)]
    with ExitStack() as stack:
        for main, properties, shift in servers:
            (file := folder / f"{main}.properties").write_text(properties)
            command = [*_JAVA, "-cp", _jars(version), main, file]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
            wait_for(lambda shift=shift: listening(broker.port + shift), main)
        yield broker


def versions():
    """Two runs of 300 records each; then the topic is made anew with more records than were read."""

    def line(name, server):
        with server as broker:
            topic, folder, runs = broker.create_topic(), scratch(), []
            for seed in (0, 1):
                broker.produce(topic, labelled(300, seed))
                runs.append(run_to_end(broker.address, topic, folder).finish())
            counts = [learned(runs[0].state), len(broker.records(f"{topic}.predictions"))]
            checks = failed_checks(broker.address, topic, folder)
            with broker.admin() as admin:
                admin.delete_topics([topic])
                wait_for(lambda: topic not in admin.list_topics())
            time.sleep(1)
            broker.produce(broker.create_topic(name=topic), labelled(700, seed=2))
            refused = run_to_end(broker.address, topic, folder)
            flag = refused.log.rpartition("--accept ")[2].strip()
            run_to_end(broker.address, topic, folder, "--accept", flag).finish()
            return [
                name,
                *counts,
                len(checks),
                sum(map(noise, runs)),
                f"`{flag}`",
                learned(refused.state) - 600,
            ]

    current = (LOCAL_KAFKA.parent / "pom.xml").read_text().partition("kafka_2.13")[2].split("<version>")[1]
    servers = {name: _old_broker(name) for name in ("2.3.1", "2.7.2")} | {
        current.split("<")[0]: Broker(scratch())
    }
    header = ["Kafka", "Learned of 600", "Answers", "Failed checks", "Stray log lines"]
    header += ["A new topic of the same name stops it for", "Then learned of 700"]
    show("Versions of Kafka", header, (line(*each) for each in servers.items()))


def partial():
    """Each broker holds the only copy of one input partition. The outputs and the group have three replicas."""
    ports = [free_port() for _ in range(3)]
    shared = [f"controller.quorum.voters=1@127.0.0.1:{ports[0] + 1}", "default.replication.factor=3"]
    shared.append("offsets.topic.replication.factor=3")
    plain = [["process.roles=broker", f"listeners=PLAINTEXT://127.0.0.1:{port}"] for port in ports]
    plain = [
        [*own, "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"] for own in plain
    ]
    brokers = [
        Broker(scratch(), *shared, f"node.id={n + 1}", *(plain[n] if n else []), port=port)
        for n, port in enumerate(ports)
    ]
    addresses, first = ",".join(broker.address for broker in brokers), brokers[0]

    def produce(seed, partitions):
        for partition in partitions:
            first.produce("t", labelled(100, seed + partition), partition=partition)

    def line(when, within_reach, daemon):
        daemon.wait_for(lambda: daemon.metric("records_total") >= within_reach)
        return [
            when,
            within_reach,
            int(daemon.metric("records_total")),
            ", ".join(problems(daemon)) or "none",
        ]

    def lines():
        with first.admin() as admin:
            wait_for(lambda: len(admin.describe_cluster()["brokers"]) == 3)
            admin.create_topics({"t": {"assignments": {0: [1], 1: [2], 2: [3]}}}, wait_for_metadata=True)
            admin.create_topics(["p", "d"], wait_for_metadata=True)
        produce(0, range(3))
        with running(addresses, "t", scratch()) as steady:
            yield line("All three are up", 300, steady)
            brokers[2].kill()
            steady.wait_for(lambda: problems(steady) == ["leaderless"])
            produce(10, range(2))
            yield line("One is killed", 500, steady)
            other = {"kafka__predictions_topic": "p", "kafka__dead_letters_topic": "d"}
            with running(addresses, "t", scratch(), "--until-end", "--group", "late", **other) as late:
                yield line("A new `--until-end` run meanwhile, which waits", 400, late)
                brokers[2].start()
                yield [
                    "That run's checkpoint, once the broker is back",
                    500,
                    learned(late.finish().state),
                    "",
                ]
            produce(20, range(3))
            steady.wait_for(lambda: not problems(steady))
            yield line("The first daemon, once the broker is back", 800, steady)
            yield ["Its checkpoint", 800, learned(steady.stop().state), ""]

    with ExitStack() as stack:
        for broker in brokers:
            stack.enter_context(broker)
        show(
            "Three brokers with one down",
            ["When", "Records within reach", "Learned", "Problems shown"],
            lines(),
        )


def moved():
    """`--brokers` names two addresses. The broker advertises only the first, and later only the second."""
    folder, old, new = scratch(), free_port(), free_port()
    listeners = f"listeners=PLAINTEXT://127.0.0.1:{new},CONTROLLER://127.0.0.1:{old + 1}"
    voters = f"controller.quorum.voters=1@127.0.0.1:{old + 1}"
    with Broker(folder, port=old) as before:
        topic = before.create_topic(2)
        before.produce(topic, labelled(300))
        with running(f"{before.address},127.0.0.1:{new}", topic, scratch()) as daemon:
            daemon.wait_for(lambda: daemon.metric("records_total") == 300)
            before.kill()
            shown = daemon.wait_for(lambda: problems(daemon))
            with Broker(folder, listeners, voters, port=new) as after:
                after.produce(topic, labelled(300, seed=1))
                daemon.wait_for(
                    lambda: daemon.metric("records_total") == 600 and daemon.get("/readyz")[0] == 200
                )
                line = [
                    ", ".join(shown),
                    learned(daemon.stop().state),
                    len(after.records(f"{topic}.predictions")),
                ]
    show("Every address changes", ["Problem shown meanwhile", "Learned of 600", "Answers"], [line])
