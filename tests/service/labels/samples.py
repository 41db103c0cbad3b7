"""Small records, and a shard whose shape is settled."""

from tests.service.samples import Bench

HOUR = 3_600_000


def row(id_, value=1.0):
    return {"id": id_, "features": [value, 2.0]}


def label(id_, value="a"):
    return {"id": id_, "label": value}


def bench_in(folder, **settings):
    fixed = {"records__vector_length": 2, "records__label_type": "text", "labels__horizon_seconds": 3600}
    return Bench(folder, **fixed | settings)


def reasons(bench):
    return [str(reason) for _, reason in bench.dead_letters]
