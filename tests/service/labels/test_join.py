import time

import numpy as np
import pytest

from tests.service.samples import Bench, fingerprint, labelled, with_late_labels

HOUR = 3_600_000


def row(id_):
    return {"id": id_, "features": [1.0, 2.0]}


def label(id_, value="a"):
    return {"id": id_, "label": value}


def bench_in(folder, **settings):
    fixed = {"records__vector_length": 2, "records__label_type": "text", "labels__horizon_seconds": 3600}
    return Bench(folder, **fixed, **settings)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("records", "outcomes"),
    [
        ([row(1), label(1)], ["predicted", "joined"]),
        ([row(1), label("1")], ["predicted", "joined"]),
        ([label(1), row(1)], ["waiting", "joined"]),
        ([row(1), label(1), label(1)], ["predicted", "joined", "duplicate"]),
        ([label(1), label(1), row(1)], ["waiting", "duplicate", "joined"]),
        (
            [row(1), row(1), label(1), row(1), label(1)],
            ["predicted"] * 2 + ["joined", "predicted", "duplicate"],
        ),
        ([row(1), row(1) | label(1), label(1)], ["predicted", "learned", "duplicate"]),
        ([row(1), {"ids": [1, 2], "labels": ["a", "b"]}], ["predicted", "joined"]),
    ],
)
def test_an_id_is_learned_once_in_whatever_order_its_records_come(tmp_path, records, outcomes, restart):
    bench, seen = bench_in(tmp_path), []
    for record in records:
        before = bench.monitor.records.copy()
        seen += bench.feed([record]).monitor.records - before
        if restart:
            bench.checkpoint()
            bench = bench_in(tmp_path)
    assert seen == outcomes
    assert bench.model().n_learned == 1


def test_a_late_label_scores_the_prediction_that_was_served(tmp_path):
    taught = [row(None) | {"label": name} for name in "a" + "b" * 50]
    bench = bench_in(tmp_path).feed([taught[0], row(1), *taught[1:]])
    correct = bench.monitor.status().overall_accuracy * 51
    assert bench.predictions[1] == "a" != bench.predictions[-1]
    assert bench.feed([label(1, "a")]).monitor.status().overall_accuracy * 52 == pytest.approx(correct + 1)


def test_what_finds_no_partner_expires_by_record_time_and_is_counted(tmp_path):
    bench = bench_in(tmp_path).feed(
        [row(1), label(2), row(3), label(1)], timestamps=[0, 0, 2 * HOUR, 2 * HOUR]
    )
    assert bench.unjoined == {"expired": 1, "unknown": 1}
    assert bench.model().n_learned == 0


@pytest.mark.parametrize(("usual", "odd"), [(1, 1000), (0.9, 1)], ids=["from the future", "in a backfill"])
def test_one_stamp_far_ahead_expires_nothing(tmp_path, usual, odd):
    stamps = [int(time.time() * 1000 * factor) for factor in (usual, odd, usual)]
    bench = bench_in(tmp_path).feed([row(1), row(2), label(1)], timestamps=stamps)
    assert (bench.model().n_learned, bench.unjoined) == (1, {})


def test_a_replay_that_reads_the_features_first_joins_what_the_first_run_joined(tmp_path):
    bench, days = bench_in(tmp_path, kafka__labels_topic="l"), [24 * HOUR * i for i in range(50)]
    bench.fetch([row(i) for i in range(50)], timestamps=days)
    delays = [2 * HOUR if i == 7 else 1000 for i in range(50)]
    bench.feed([label(i) for i in range(50)], None, [d + t for d, t in zip(delays, days, strict=True)], "l")
    assert bench.model().n_learned == 49


def test_a_full_store_keeps_a_sample_and_dead_letters_the_other_labels(tmp_path):
    bench = bench_in(tmp_path, labels__max_gigabytes=2**-12).feed([row(i) for i in range(4000)])
    assert 0.95 * 2**18 < bench.shard.join.nbytes <= 2**18
    assert bench.unjoined["dropped"] + bench.shard.join.waiting_rows == 4000
    bench.feed([label(i) for i in range(4000)])
    assert bench.model().n_learned + len(bench.dead_letters) == 4000
    assert {reason for _, reason in bench.dead_letters} == {"row_dropped"}
    quarters = np.bincount([(offset - 4000) // 1000 for offset, _ in bench.dead_letters])
    assert quarters.min() > 0.8 * quarters.max() > 100


def test_each_key_has_ids_of_its_own(tmp_path):
    bench = bench_in(tmp_path, model__per="key").feed([row(1), row(1), label(1)], [b"a", b"b", b"b"])
    assert (bench.model(b"a").n_learned, bench.model(b"b").n_learned) == (0, 1)


def test_a_long_journal_is_rewritten_and_loses_nothing(tmp_path):
    records = with_late_labels(labelled(400), 150)
    unbroken, bench = Bench(tmp_path / "unbroken").feed(records), Bench(tmp_path)
    for start in range(0, 600, 8):
        bench.feed(records[start : start + 8]).checkpoint()
    assert len([*tmp_path.glob("all/*.rows"), *tmp_path.glob("all/*.index")]) < 40
    assert fingerprint(Bench(tmp_path).feed(records[600:]).model()) == fingerprint(unbroken.model())


def test_a_sparse_flat_row_is_not_taken_for_a_label(tmp_path):
    records = [{"id": "q", "w0": 1}, *({"id": i, f"w{i}": 1, "label": "a"} for i in range(20))]
    assert bench_in(tmp_path, records__layout="flat").feed(records).outcomes == {
        "predicted": 1,
        "learned": 20,
    }
