"""The speech through Apache Kafka and a GA-RBF daemon, which is killed half way and started again."""

import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.ga_rbf.common import SPEECH, parser, read
from stream_ecos.service.operations import inspect_state
from tests.rig import Broker, Daemon

STEP = 1000
"""Records sent at once, a second apart, so that refits have time to finish while the stream flows."""


def main() -> None:
    rows, labels = read(parser(__doc__).parse_args().data / SPEECH)
    pairs = enumerate(zip(rows.tolist(), labels.tolist(), strict=True))
    records = [{"id": str(n), "features": row, "label": label} for n, (row, label) in pairs]
    settings = {"model__learner": "ga-rbf", "checkpoint__every_seconds": 3}
    half = len(records) // 2 // STEP * STEP
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "kafka")) as broker:
        topic = broker.create_topic()
        for part, last in ((records[:half], False), (records[half:], True)):
            daemon = Daemon(broker.address, topic, folder, **settings)
            try:
                daemon.wait_until_ready()
                for start in range(0, len(part), STEP):
                    broker.produce(topic, part[start : start + STEP])
                    time.sleep(1)
                runs = {
                    r: daemon.metric("optimisations_total", result=r)
                    for r in ("promoted", "rejected", "failed")
                }
                if last:
                    daemon.stop()
            finally:
                daemon.kill()
            (model,) = inspect_state(str(daemon.state))["models"]
            print(
                f"{'Stopped' if last else 'Killed'}: refits {runs}; checkpoint of {model['learned']:,} rows"
            )
        Daemon(broker.address, topic, folder, "--until-end", **settings).finish()
        (model,) = inspect_state(str(daemon.state))["models"]
        answers = {int(answer["id"]): answer["prediction"] for answer in broker.read(f"{topic}.predictions")}
    print(f"Sent {len(records):,}, learned {model['learned']:,}, answered {len(answers):,}")
    accuracy = np.mean([labels[n] == answer for n, answer in answers.items()])
    print(f"Accuracy {accuracy:.1%}, {model['nodes']} centroids")
    print(dict(Counter(f"{decision['kind']}: {decision['reason']}" for decision in model["decisions"])))


if __name__ == "__main__":
    main()
