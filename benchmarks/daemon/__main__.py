"""The daemon on Apache Kafka. It needs Linux, Java and Maven, and for `speech`, Prometheus."""

from benchmarks.daemon import accuracy, faults, formats, scale, soak, speed
from benchmarks.streams import main

main(
    __doc__,
    [
        *(accuracy.speech, accuracy.speakers),
        *(speed.throughput, speed.batches, speed.latency, speed.isolation),
        *(formats.same_answers, formats.format_rates),
        *(faults.kills, faults.tuned_kills, faults.damage, faults.outages, faults.fuzz, soak.soak),
        *(scale.group, scale.takeover, scale.keys, scale.crowded_keys, scale.checkpoints, scale.instances),
    ],
)
