"""The daemon on Apache Kafka. It needs Linux, Java and Maven, and for `speech`, Prometheus."""

from benchmarks.daemon import accuracy, faults, formats, keys, scale, soak, speed
from benchmarks.streams import main

main(
    __doc__,
    [
        *(accuracy.speech, accuracy.speakers),
        *(speed.throughput, speed.batches, speed.latency, speed.isolation),
        *(formats.same_answers, formats.format_rates),
        *(faults.faults, scale.group, faults.fuzz, soak.soak),
        *(keys.keys, keys.checkpoints, scale.takeover, scale.instances),
    ],
)
