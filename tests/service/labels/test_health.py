"""What the log and `/status` say of labels."""

import json

import pytest

from stream_ecos.service.metrics.labels import LabelHealth
from tests.rig import Daemon
from tests.service.labels.samples import HOUR, bench_in, label, reasons, row
from tests.service.samples import with_late_labels

MANY = range(300)
ROWS, LABELS = [row(i, i) for i in MANY], [label(i, "ab"[i % 2]) for i in MANY]
LABELLED = [one | other for one, other in zip(ROWS, LABELS, strict=True)]


def problems(bench, health=None):
    (health or LabelHealth(bench.account, bench.monitor)).review([bench.shard.join], now=True)
    return {str(kind): problem.reason for kind, problem in bench.monitor.health.reported().items()}


@pytest.mark.parametrize(
    ("settings", "records", "expected", "words"),
    [
        ({}, with_late_labels(LABELLED, 150), {}, ""),
        ({}, ROWS, {"no_labels": "label_field"}, "is 'label' the right records.label_field?"),
        ({}, LABELLED + ROWS, {"labels_stopped": "stopped"}, "none in the last 300 rows"),
        ({}, ROWS + [label(-1 - i) for i in MANY], {"labels_unjoined": "no_row"}, "records.id_field"),
        ({"model__per": "key"}, ROWS + LABELS, {"labels_unjoined": "no_key"}, "no key"),
        ({}, ROWS + LABELS * 3, {"labels_unjoined": "ids_restart"}, "600 of the last 900"),
        ({}, ROWS + [row(i, -1) for i in MANY] + LABELS, {"ids": "ids_restart"}, "used again"),
        ({"labels__max_megabytes": 0.02}, ROWS + LABELS, {"ids": "forgotten"}, "memory of joined ids"),
        (
            {"labels__max_gigabytes": 2**-17},
            ROWS + LABELS,
            {"waiting_rows_full": "full", "labels_unjoined": "row_dropped"},
            "labels.max_gigabytes",
        ),
        ({}, ROWS + LABELS[::2], {"one_class": "one_class"}, "set labels.default"),
    ],
)
def test_the_likely_cause_is_named(tmp_path, caplog, settings, records, expected, words):
    keys = [b"k" if "features" in record else None for record in records]
    found = problems(bench_in(tmp_path, **settings).feed(records, keys))
    assert expected.items() <= found.items()
    assert found.keys() - expected.keys() <= ({"ids"} if "waiting_rows_full" in found else set())
    assert words in " ".join(
        record.message for record in caplog.records if record.name.endswith("metrics.labels")
    )


def test_a_problem_is_logged_once_and_cleared_when_it_ends(tmp_path, caplog):
    bench = bench_in(tmp_path).feed(ROWS).feed(LABELS, timestamps=[3 * HOUR] * 300)
    health = LabelHealth(bench.account, bench.monitor)
    assert problems(bench, health) == problems(bench, health) == {"labels_unjoined": "too_late"}
    assert caplog.text.count("the latest came 3.0 hours after its row") == 1
    assert (
        problems(bench.feed(ROWS + LABELS + [row(-1), label(-1)], timestamps=[3 * HOUR] * 602), health) == {}
    )


def test_labels_that_come_in_daily_batches_have_not_stopped_even_after_a_restart(tmp_path):
    bench_in(tmp_path).feed(ROWS + LABELS).checkpoint()
    bench = bench_in(tmp_path)
    assert problems(bench.feed([row(300 + i) for i in range(500)])) == {}
    assert problems(bench.feed([row(900 + i) for i in range(800)])) == {"labels_stopped": "stopped"}


@pytest.mark.parametrize("restart", [False, True])
def test_records_whose_label_field_was_renamed_are_answered_and_dead_lettered(tmp_path, restart):
    bench = bench_in(tmp_path).feed(LABELLED[:50])
    if restart:
        bench.checkpoint()
        bench = bench_in(tmp_path)
    renamed = [row(i) | {"target": "a"} for i in range(50, 55)]
    bench.feed([*renamed[:2], row(99), LABELLED[0], *renamed[2:]])
    assert (list(map(json.loads, bench.dead_values)), bench.outcomes["predicted"]) == (renamed, 6)
    assert problems(bench) == {"labels_stopped": "label_renamed"}


def test_a_flat_label_under_another_name_does_not_replace_its_row(tmp_path):
    records = [{"id": 1, "x": 1, "y": 2}, {"id": 1, "outcome": "a"}, label(1)]
    bench = bench_in(tmp_path, records__layout="flat").feed(records)
    assert (reasons(bench), sorted(bench.model().feature_names)) == (["label_renamed"], ["x", "y"])


def test_a_run_ends_by_counting_what_it_did_not_learn_and_fails_if_it_could_use_nothing(kafka, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, [*ROWS[:10], *LABELS[:5], LABELS[0], label("stray")])
    daemon = Daemon(kafka.address, topic, tmp_path, "--until-end", log__format="json").finish()
    closing = json.loads(daemon.log.splitlines()[-1])
    assert (closing["learned"], closing["dead_letters"]) == (5, {"repeated_label": 1})
    assert closing["waiting"] == {"rows": 5, "labels": 1}
    kafka.produce(topic, [b"not a record", LABELS[1]])
    daemon = Daemon(kafka.address, topic, tmp_path, "--until-end")
    assert daemon.wait() == 1
    assert "none of the 2 records" in daemon.log
