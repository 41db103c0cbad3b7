"""What the daemon makes of real speech, judged from the predictions topic."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.daemon.lab import fill, frames, kafka, run_to_end, running, scratch, spoken
from benchmarks.tables import show
from stream_ecos import SECoSClassifier, save
from stream_ecos.service.operations import inspect_state
from tests.deploy.test_monitoring import prometheus
from tests.rig import wait_for


def _hits(topic, labels):
    """Whether each row's answer was right. Each must have exactly one."""
    answers = sorted(kafka().read(f"{topic}.predictions"), key=lambda answer: int(answer["id"]))
    assert [int(answer["id"]) for answer in answers] == list(range(len(labels)))
    return np.array([answer["prediction"] for answer in answers]) == np.array(labels)


def speech(data):
    """`replay` at 1,000 records a second into `run` with default settings, while Prometheus scrapes it."""
    topic, labels = kafka().create_topic(), frames(data)[1]
    replay = [Path(sys.executable).with_name("stream-ecos"), "replay", data / "speech" / "phonemes.csv.gz"]
    replay += ["--brokers", kafka().address, "--topic", topic, "--rate", "1000"]
    with running(topic) as daemon, prometheus(daemon.address, scratch()) as has_data:
        daemon.wait_until_ready()
        subprocess.run([*replay, "--drop", "speaker", "--drop", "utterance"], check=True)
        seen = f'stream_ecos_records_total{{outcome="learned"}} == {len(labels)} and on() stream_ecos_accuracy > 0'
        wait_for(lambda: has_data(seen), "Prometheus to see every record")
        runs = daemon.metric("optimisation_duration_seconds_count")
        counts = [
            runs,
            *(daemon.metric("optimisations_total", result=r) for r in ("promoted", "rejected", "failed")),
        ]
        counts.append(daemon.metric("rollbacks_total"))
        (model,) = inspect_state(str(daemon.stop().state))["models"]
    hits = _hits(topic, labels)
    show(
        "Speech at 1,000 records a second",
        [
            "Answered",
            "Learned",
            "Accuracy",
            "Nodes",
            "GA runs",
            "Promoted",
            "Rejected",
            "Failed",
            "Rolled back",
        ],
        [[len(hits), model["learned"], 100 * float(hits.mean()), model["nodes"], *map(int, counts)]],
    )
    for decision in model["decisions"]:
        print(json.dumps({name: value for name, value in decision.items() if name != "parameters"}))


def speakers(data):
    """A base model learns the first two speakers. The other four then speak at once, an utterance's worth in turn."""
    X, labels, names = frames(data)
    known = np.isin(names, list(dict.fromkeys(names))[:2])
    base, folder = SECoSClassifier(), scratch()
    base.learn_many(X.to_numpy()[known], np.array(labels)[known])
    save(base, folder / "base.secos")
    records, names = list(spoken(data, len(labels))), np.array(names)
    place = {name: np.flatnonzero(names == name) for name in dict.fromkeys(names[~known].tolist())}
    order = sorted((n // 100, i, n) for rows in place.values() for n, i in enumerate(rows.tolist()))
    rows, early = [i for _, i, _ in order], np.array([n < 500 for *_, n in order])

    def lines():
        for per in ("topic", "key"):
            for start in ({}, {"model__base": str(folder / "base.secos")}):
                sent = [records[i] | {"id": n} for n, i in enumerate(rows)]
                topic = fill(kafka().create_topic(), sent, names[rows].tolist())
                daemon = run_to_end(topic, model__per=per, optimiser__enabled=False, **start)
                hits = 100.0 * _hits(topic, [labels[i] for i in rows])
                nodes = sum(model["nodes"] for model in inspect_state(str(daemon.state))["models"])
                each = [hits[names[rows] == name].mean() for name in place]
                yield [per, "base" if start else "nothing", hits.mean(), hits[early].mean(), *each, nodes]

    header = ["One model for each", "Started from", "Accuracy", "Each one's first 500 rows", *place, "Nodes"]
    show("New speakers, GA off", header, lines())
