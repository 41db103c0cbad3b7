"""Every label ends somewhere, and where does not depend on batches or restarts."""

import json
import random
from collections import Counter

import pytest

from stream_ecos.service.labels.layout import State
from tests.service.labels.samples import bench_in
from tests.service.samples import fingerprint


def scenario(rng):
    """Settings, and records with their keys and times: late, early, repeated, orphaned and without a time."""
    settings = {
        "labels__horizon_seconds": rng.choice([0.05, 0.3, 100]),
        "model__per": rng.choice(["topic", "key"]),
    }
    settings |= rng.choice([{}, {"labels__max_gigabytes": 2**-18}, {"labels__max_megabytes": 2**-9}])
    settings |= rng.choice([{}, {"labels__default": "c", "labels__wait_seconds": rng.choice([0.02, 0.2])}])
    timed, delay, sizes = [], rng.choice([5, 100, 1000]), rng.choice([[1], [1, 1, 3]])
    for i in range(0, 750, 5):
        ids = [rng.randrange(i + 3) if rng.random() < 0.1 else i + n for n in range(rng.choice(sizes))]
        key, rows = b"%d" % (i % 2), [[id_ % 5, rng.randrange(2)] for id_ in ids]
        record = {"ids": ids, "features": rows} if ids[1:] else {"id": ids[0], "features": rows[0]}
        if not ids[1:] and rng.random() < 0.1:
            record["label"] = "a"
        timed += [(i, key, record)] * rng.choice([0, 1, 1, 1, 1, 1, 2])
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            labels = rng.choices("ab", k=len(ids))
            record = {"ids": ids, "labels": labels} if ids[1:] else {"id": ids[0], "label": labels[0]}
            timed.append((i + rng.randint(-20, delay), key if rng.random() < 0.95 else None, record))
    timed.sort(key=lambda one: one[0])
    return settings, [
        (-1 if rng.random() < 0.1 else 100 + time + rng.randrange(9), *rest) for time, *rest in timed
    ]


def run(folder, settings, records, cuts, rng=None):
    """Returns the last bench, and the dead letters and defaulted rows of all. With `rng`, it restarts at some cuts."""
    bench, dead, defaulted = bench_in(folder, **settings), [], 0
    for start, end in zip([0, *cuts], [*cuts, len(records)], strict=True):
        times, keys, values = zip(*records[start:end], strict=True)
        bench.feed(values, keys, times)
        if end == len(records) or rng.random() < 0.2:
            dead += zip(bench.dead_letters, bench.dead_values, strict=True)
            defaulted += bench.checkpoint().account.defaulted
            bench = bench_in(folder, **settings)
    return bench, dead, defaulted


@pytest.mark.parametrize("seed", range(20))
def test_labels_sent_are_learned_dead_lettered_or_waiting(tmp_path, seed):
    rng = random.Random(seed)
    settings, records = scenario(rng)
    cuts = sorted(rng.sample(range(1, len(records)), 25))
    bench, dead, defaulted = run(tmp_path / "broken", settings, records, cuts, rng)

    sent = sum(len(record.get("labels", ())) + ("label" in record) for _, _, record in records)
    models = {key: bench.model(key) for key in bench.shard.models.keys}
    learned = sum(model.n_learned for model in models.values()) - defaulted
    waiting = bench.shard.join.room.index.count(State.EARLY, State.HELD)
    assert sent == learned + len(dead) + waiting
    assert all("label" in json.loads(value) for _, value in dead)
    assert bench.shard.join.room.fill <= 1

    unbroken, unbroken_dead, _ = run(tmp_path / "unbroken", settings, records, [])
    assert Counter(dead) == Counter(unbroken_dead)
    assert all(fingerprint(model) == fingerprint(unbroken.model(key)) for key, model in models.items())
