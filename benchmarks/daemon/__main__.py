"""The daemon on Apache Kafka. It needs Linux, Java and Maven, and for `speech`, Prometheus."""

from benchmarks.daemon import accuracy, faults, scale, soak, speed
from benchmarks.streams import main

main(
    __doc__,
    [
        *(accuracy.speech, accuracy.speakers),
        *(speed.throughput, speed.batches, speed.latency, speed.isolation),
        *(faults.kills, faults.tuned_kills, faults.damage, faults.outages, faults.fuzz, soak.soak),
        *(scale.group, scale.takeover, scale.keys, scale.crowded_keys, scale.checkpoints, scale.instances),
    ],
)
