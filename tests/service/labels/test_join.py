import json
import time

import numpy as np
import pytest

from stream_ecos.service.settings import Accept
from stream_ecos.tuning.phases import Trial
from tests.service.labels.samples import HOUR, bench_in, label, reasons, row
from tests.service.samples import Bench, fingerprint, labelled, with_late_labels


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


@pytest.mark.parametrize(
    ("records", "hours", "learned", "expected"),
    [
        ([row(1), label(1), label(1)], [0, 0, 0], 1, ["repeated_label"]),
        ([row(1), label(1), label(1, "b")], [0, 0, 0], 1, ["conflicting_label"]),
        ([label(1), label(1, "b"), row(1)], [0, 0, 0], 1, ["conflicting_label"]),
        ([label(1), row(1) | label(1, "b")], [0, 0], 1, ["conflicting_label"]),
        ([row(1), label(1)], [0, 1.1], 0, ["too_late"]),
        ([label(1), row(2)], [0, 1.1], 0, ["no_row"]),
        ([row(1), label(1), row(1), label(1)], [0, 0.9, 1.8, 1.8], 1, ["repeated_label"]),
        ([row(1), label(1), row(1), label(1)], [0, 0, 3, 3], 2, []),
        ([row(1), label(1), row(1, 5.0), label(1, "b")], [0, 0, 0, 0], 2, []),
        (
            [row(1), label(1), label(1, "b"), row(1, 5.0), label(1, "c")],
            [0] * 5,
            1,
            ["conflicting_label"] * 2,
        ),
    ],
)
def test_a_label_that_is_not_learned_is_dead_lettered_as_it_came(tmp_path, records, hours, learned, expected):
    bench = bench_in(tmp_path).feed(records, timestamps=[int(hour * HOUR) for hour in hours])
    assert (bench.model().n_learned, reasons(bench)) == (learned, expected)
    assert list(map(json.loads, bench.dead_values)) == [records[offset] for offset, _ in bench.dead_letters]


def test_a_label_from_a_batch_is_dead_lettered_alone_and_can_be_sent_again(tmp_path):
    batch = {"ids": [1, 2], "labels": ["a", "b"]}
    bench = bench_in(tmp_path).feed([batch, row(1), row(3)], timestamps=[0, 0, 2 * HOUR])
    assert (bench.dead_letters, json.loads(bench.dead_values[0])) == ([(0, "no_row")], label(2, "b"))
    assert bench.feed([row(2), *bench.dead_values], timestamps=[2 * HOUR] * 2).model().classes == ["a", "b"]


def test_a_label_without_its_rows_key_is_dead_lettered_at_once(tmp_path):
    bench = bench_in(tmp_path, model__per="key").feed([row(1), label(1), label(1)], [b"k", None, b"k"])
    assert (bench.dead_letters, bench.model(b"k").n_learned) == ([(1, "no_row")], 1)


def test_only_labels_that_meet_a_row_use_up_the_class_cap(tmp_path):
    bench = bench_in(tmp_path, records__max_classes=2).feed([label(i, f"junk {i}") for i in range(50)])
    bench.feed([*map(row, "pqr"), {"ids": ["p", "q", "r"], "labels": ["a", "b", "c"]}, row(7)])
    assert (bench.model().classes, reasons(bench)) == (["a", "b"], ["too_many_classes"] * 2)
    assert list(map(json.loads, bench.dead_values)) == [label("r", "c"), label(7, "junk 7")]
    assert len(bench.answers) == 4


def test_a_row_is_learned_late_just_as_it_came(tmp_path):
    features = {"big": 10**30, "shop": "é", "gap": None, "n": 3}
    rows = [{"id": i, "features": features | {"x": i / 3}, "w": i + 0.5} for i in range(5)]
    settings = {"records__weight_field": "w", "records__label_type": "text"}
    late = Bench(tmp_path / "late", **settings)
    for one in rows:
        late.feed([one]).checkpoint()
        late = Bench(tmp_path / "late", **settings).feed([label(one["id"], "ab"[one["id"] % 2])])
    at_once = Bench(tmp_path, **settings).feed([one | {"label": "ab"[one["id"] % 2]} for one in rows])
    assert late.model().n_learned == 5
    assert late.model().predict_proba_one(rows[0]["features"]) == at_once.model().predict_proba_one(
        rows[0]["features"]
    )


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


def test_rows_without_times_take_that_of_the_next_record_that_has_one(tmp_path):
    now = int(time.time() * 1000)
    bench_in(tmp_path).feed([row(1), row(2), row(3)], timestamps=[now - 99 * HOUR, -1, -1]).checkpoint()
    bench = bench_in(tmp_path).feed([label(2)], timestamps=[now - 2 * HOUR])
    assert (bench.model().n_learned, reasons(bench.feed([label(3)], timestamps=[now]))) == (1, ["too_late"])


def test_a_replay_that_reads_the_features_first_joins_what_the_first_run_joined(tmp_path):
    bench, days = bench_in(tmp_path, kafka__labels_topic="l"), [24 * HOUR * i for i in range(50)]
    bench.fetch([row(i) for i in range(50)], timestamps=days)
    delays = [2 * HOUR if i == 7 else 1000 for i in range(50)]
    bench.feed([label(i) for i in range(50)], None, [d + t for d, t in zip(delays, days, strict=True)], "l")
    assert bench.model().n_learned == 49


def test_a_full_store_keeps_a_sample_and_dead_letters_the_other_labels(tmp_path):
    bench = bench_in(tmp_path, labels__max_gigabytes=2**-12).feed([row(i) for i in range(4000)])
    assert 0.95 * 2**18 < bench.shard.join.room.nbytes <= 2**18
    assert bench.unjoined["dropped"] + bench.shard.join.room.rows == 4000
    bench.feed([label(i) for i in range(4000)])
    assert bench.model().n_learned + len(bench.dead_letters) == 4000
    assert {reason for _, reason in bench.dead_letters} == {"row_dropped"}
    quarters = np.bincount([(offset - 4000) // 1000 for offset, _ in bench.dead_letters])
    assert quarters.min() > 0.8 * quarters.max() > 100


def test_each_key_has_ids_of_its_own(tmp_path):
    bench = bench_in(tmp_path, model__per="key").feed([row(1), row(1), label(1)], [b"a", b"b", b"b"])
    assert (bench.model(b"a").n_learned, bench.model(b"b").n_learned) == (0, 1)


def test_a_sparse_flat_row_is_not_taken_for_a_label(tmp_path):
    records = [{"id": "q", "w0": 1}, *({"id": i, f"w{i}": 1, "label": "a"} for i in range(20))]
    assert bench_in(tmp_path, records__layout="flat").feed(records).outcomes == {
        "predicted": 1,
        "learned": 20,
    }


@pytest.mark.parametrize("restart", [False, True])
def test_a_flat_record_that_lacks_a_field_of_its_waiting_row_is_its_label(tmp_path, restart):
    rows = [{"id": i, "x": i, "y": 1, "shop": "s"} for i in range(5)]
    labels = [{"id": i, "label": "a", "labelled_at": 1.7e9} for i in range(5)]
    echo, whole = labels[2] | {"shop": "s"}, rows[3] | {"label": "a"}
    bench = bench_in(tmp_path, records__layout="flat").feed([*rows[:4], labels[0]])
    if restart:
        bench.checkpoint()
        bench = bench_in(tmp_path, records__layout="flat")
    bench.feed([labels[0], labels[1], echo, whole, rows[4], labels[4]])
    assert (bench.outcomes["learned"], reasons(bench)) == (1, ["repeated_label"])
    assert (sorted(bench.model().feature_names), bench.model().n_learned) == (["shop", "x", "y"], 5)


def test_what_waits_in_a_shape_that_is_no_longer_taken_ends_in_the_dead_letters(tmp_path):
    bench_in(tmp_path).feed([row(1), label(2)]).checkpoint()
    bench = bench_in(tmp_path, accept=[Accept.CHANGED_SETTINGS], records__vector_length=3).feed([label(1)])
    assert bench.dead_letters == [(1, "no_row"), (2, "row_dropped")]


@pytest.mark.parametrize("delay", [-3, 0, 30])
@pytest.mark.parametrize("settings", [{}, {"model__per": "key"}, {"optimiser__enabled": True}], ids=str)
def test_rows_and_labels_that_take_turns_end_as_they_would_one_at_a_time(tmp_path, settings, delay):
    records = with_late_labels(labelled(120), delay)
    keys = [b"%d" % (int(record["id"][2:]) % 3) for record in records]
    settings = settings | {"records__vector_length": 4, "records__label_type": "text"}
    together, apart = (
        Bench(tmp_path / "together", **settings).feed(records, keys),
        Bench(tmp_path, **settings),
    )
    for record, key in zip(records, keys, strict=True):
        apart.feed([record], [key])
    assert (together.answers, together.outcomes) == (apart.answers, apart.outcomes)
    assert together.monitor.status().overall_accuracy == apart.monitor.status().overall_accuracy
    for key in apart.shard.models.keys:
        assert fingerprint(together.model(key)) == fingerprint(apart.model(key))


def test_a_challenger_on_trial_takes_the_same_turns_as_the_live_model(tmp_path):
    records, ends = with_late_labels(labelled(150, seed=1), 20), []
    for size in (1, 300):
        bench = Bench(tmp_path / str(size), optimiser__enabled=True).feed(labelled(100))
        tuner = bench.shard.models.get(None).tuner
        challenger = tuner.model.copy()
        challenger.configure(active_nodes=1)
        tuner._begin(Trial(challenger, tuner._comparison(10_000), {}, {}))
        for start in range(0, 300, size):
            bench.feed(records[start : start + size])
        assert (challenger.n_learned, tuner.phase.comparison.rows) == (250, 150)
        ends.append((fingerprint(tuner.model), fingerprint(challenger), bench.answers))
    assert ends[0] == ends[1]
