"""Topics on which only the positives are labelled."""

import json
import time

import pytest

from stream_ecos.service.settings import SettingsError
from tests.service.labels.samples import bench_in, label, reasons, row
from tests.service.samples import Bench, fingerprint, labelled, settings_for

WAITING = {"labels__default": "no", "labels__wait_seconds": 10}


def test_rows_are_learned_in_their_order_whenever_the_positives_come(tmp_path):
    rows = [record | {"label": "yes" if record["label"] == "a" else "no"} for record in labelled(150)]
    settings = WAITING | {"records__vector_length": 4}
    timed = [(1000 * i, {"id": r["id"], "features": r["features"]}) for i, r in enumerate(rows)]
    models = []
    for name, delays, sent in (
        ("all", [9500], ("yes", "no")),
        ("positives", [1, 9000, -500, 4000], ("yes",)),
    ):
        labels = [
            (1000 * i + delays[i % len(delays)], label(r["id"], r["label"]))
            for i, r in enumerate(rows)
            if r["label"] in sent
        ]
        times, records = zip(*sorted(timed + labels, key=lambda pair: pair[0]), strict=True)
        bench = bench_in(tmp_path / name, **settings).feed(records, timestamps=[t + 1000 for t in times])
        bench.shard.idle(to_the_end=True)
        assert (bench.model().n_learned, bench.dead_letters) == (150, [])
        models.append((fingerprint(bench.model()), bench.predictions))
    assert models[0] == models[1]


def test_the_last_label_in_the_wait_holds_and_one_after_it_is_too_late(tmp_path):
    records = [row(1), row(2), label(1, "maybe"), label(1, "yes"), label(2, "yes")]
    bench = bench_in(tmp_path, **WAITING).feed(records, timestamps=[0, 0, 1000, 9000, 11_000])
    assert bench.model().classes == ["yes", "no"]
    assert bench.dead_letters == [(2, "conflicting_label"), (4, "too_late")]


def test_a_row_with_its_own_label_or_without_an_id_waits_like_the_others(tmp_path):
    records = [
        row(None),
        row(None) | {"label": "yes"},
        {"features": [[1, 2], [3, 4]]},
        row(1) | {"label": "yes"},
    ]
    bench = bench_in(tmp_path, **WAITING).feed(records)
    assert (bench.model().n_learned, len(bench.answers)) == (0, 4)
    bench.feed([row(2)], timestamps=[20_000])
    assert (bench.model().n_learned, bench.model().classes, bench.account.defaulted) == (5, ["no", "yes"], 3)


def test_a_wait_ends_by_the_clock_only_once_the_topic_has_been_read(tmp_path):
    now = int(time.time() * 1000)
    bench = bench_in(tmp_path, **WAITING).feed([row(1), row(2)], timestamps=[now - 60_000, now - 50_000])
    bench.shard.idle()
    assert bench.model().n_learned == 0, "older records may still be on their way"
    bench.snapshot(ends=3)
    bench.shard.idle(to_the_end=True)
    assert bench.model().n_learned == 0, "the unread record may be a label"
    bench.feed([row(3)], timestamps=[now]).shard.idle(to_the_end=True)
    assert (bench.model().n_learned, bench.shard.join.room.rows) == (2, 1)


def test_the_default_takes_the_type_of_the_topics_labels(tmp_path):
    settings = WAITING | {"labels__default": "0", "records__label_type": "boolean"}
    bench = bench_in(tmp_path, **settings).feed([row(1), row(2)], timestamps=[0, 20_000])
    assert json.dumps(bench.model().classes) == "[false]"


def test_a_held_label_is_learned_though_the_default_is_then_taken_away(tmp_path):
    bench_in(tmp_path, **WAITING).feed([row(1), row(2), label(1, "yes")]).checkpoint()
    bench = bench_in(tmp_path).feed([row(3)], timestamps=[4_000_000])
    assert (bench.model().classes, bench.unjoined, reasons(bench)) == (["yes"], {"expired": 1}, [])


def test_a_default_needs_its_wait():
    with pytest.raises(SettingsError, match="go together"):
        settings_for(labels__default=False)


@pytest.mark.parametrize("per", ["topic", "key"])
def test_a_model_that_knows_one_class_gives_no_confidence(tmp_path, per):
    records = [row(None, i) | {"label": name} for i, name in enumerate("aaaabab")]
    bench = Bench(tmp_path, model__per=per, answers__positive="a").feed(records, [b"k"] * 7)
    answers = list(map(json.loads, bench.answers))
    assert [answer["prediction"] for answer in answers[:5]] == [None, *"aaaa"]
    for field in ("confidence", "probability"):
        assert [answer[field] is None for answer in answers] == [True] * 5 + [False] * 2
