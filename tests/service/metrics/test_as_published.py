"""Every score equals the one worked out, by scikit-learn, from the answers that a shard published."""

import json

import numpy as np
import pytest
from sklearn import metrics

from tests.service.samples import labelled, with_late_labels

ROWS = 900

delays = pytest.mark.parametrize("delay", [None, 40])
models = pytest.mark.parametrize("per", ["topic", "key"])


def key_of(record):
    return b"key %d" % (int(record["id"].split("-")[1]) % 3)


def published(bench, records, delay):
    sent = records if delay is None else with_late_labels(records, delay)
    for start in range(0, len(sent), 170):
        bench.feed(part := sent[start : start + 170], list(map(key_of, part)))
    answers = {answer["id"]: answer for answer in map(json.loads, bench.answers)}
    return [answers[record["id"]] | {"label": record["label"], "key": key_of(record)} for record in records]


def column(answers, name, null=None):
    return np.array([null if answer[name] is None else answer[name] for answer in answers])


def assert_shown(server, expected):
    """`expected` maps a score's names in /status and in /metrics to its value."""
    quality = server.ask("/status").json["quality"]
    for (field, metric), value in expected.items():
        assert (quality[field], server.samples(metric)[None]) == pytest.approx((value, value)), field


def each_key(server, answers):
    listed = server.ask("/keys").json["keys"]
    assert len(listed) == 3
    for about in listed:
        yield (
            about,
            [answer for answer in answers if answer["key"].decode() == about["key"]][-about["rows"] :],
        )


@delays
@models
def test_a_classifier(serve_bench, per, delay):
    options = {"answers__positive": "rare", "answers__threshold": 0.3, "answers__probabilities": 2}
    bench, server = serve_bench(model__per=per, **options)
    records = [record | {"label": "rare" if record["label"] == "a" else "usual"} for record in labelled(ROWS)]
    answers = published(bench, records, delay)
    for (
        answer
    ) in answers:  # while a model knows one class it publishes no probability, but is scored as certain
        if answer["prediction"] and not answer["probabilities"]:
            answer |= {
                "probabilities": {answer["prediction"]: 1},
                "probability": answer["prediction"] == "rare",
            }
    labels, predictions = column(answers, "label"), column(answers, "prediction", "none")
    truth, given = labels == "rare", column(answers, "probability", 0.0)
    to_label = [(answer["probabilities"] or {}).get(answer["label"], 0) for answer in answers]
    expected = {
        ("accuracy", "accuracy"): metrics.accuracy_score(labels, predictions),
        ("kappa", "kappa"): metrics.cohen_kappa_score(labels, predictions),
        ("log_loss", "log_loss"): -np.log(np.maximum(to_label, 1e-6)).mean(),
        ("auc", "roc_auc"): metrics.roc_auc_score(truth, given),
        ("average_precision", "average_precision"): metrics.average_precision_score(truth, given),
        ("precision", "precision"): metrics.precision_score(truth, predictions == "rare"),
        ("recall", "recall"): metrics.recall_score(truth, predictions == "rare"),
    }
    assert_shown(server, expected)
    assert server.samples("correct_total") == {None: (labels == predictions).sum()}
    for about, own in each_key(server, answers) if per == "key" else ():
        assert about["accuracy"] == pytest.approx(np.mean(column(own, "label") == column(own, "prediction")))


@delays
@models
def test_a_regressor(serve_bench, per, delay):
    bench, server = serve_bench(model__per=per, model__learner="secos-regressor", answers__coverage=0.9)
    records = [record | {"label": 1013 + 2 * record["features"][0]} for record in labelled(ROWS)]
    answers = published(bench, records, delay)
    given = [answer for answer in answers if answer["prediction"] is not None]
    pair = column(given, "label"), column(given, "prediction")
    covered = [one["low"] <= one["label"] <= one["high"] for one in given if one["low"] is not None]
    expected = {
        ("coverage", "interval_coverage"): np.mean(covered),
        ("mae", "mean_absolute_error"): metrics.mean_absolute_error(*pair),
        ("rmse", "root_mean_squared_error"): metrics.root_mean_squared_error(*pair),
        ("r2", "r_squared"): metrics.r2_score(*pair),
    }
    assert_shown(server, expected)
    assert len(given) < ROWS and metrics.r2_score(*pair) > 0.5
    for about, own in each_key(server, answers) if per == "key" else ():
        assert about["r2"] == pytest.approx(metrics.r2_score(column(own, "label"), column(own, "prediction")))


def test_keys_keep_their_scores_out_of_memory_and_across_a_restart(serve_bench):
    bench, server = serve_bench(model__per="key", model__max_megabytes=0.01)
    published(bench, labelled(ROWS), None)
    before = server.ask("/keys").json
    bench.store.trim(bench.shard.models)
    assert (server.samples("models"), server.ask("/keys").json) == ({None: 1}, before)
    bench.checkpoint()
    after = serve_bench(model__per="key")[1]
    assert sorted(after.ask("/keys").json["keys"], key=str) == sorted(before["keys"], key=str)
    assert all(about["nodes"] and about["labelled"] == ROWS / 3 for about in before["keys"])


def test_keys_come_in_pages(serve_bench):
    bench, server = serve_bench(model__per="key")
    published(bench, labelled(90), None)
    first = server.ask("/keys?limit=2").json
    rest = server.ask(f"/keys?limit=2&offset={first['next_offset']}").json
    assert first["keys"] + rest["keys"] == server.ask("/keys").json["keys"]
    assert (first["total"], rest["next_offset"]) == (3, None)
    assert {server.ask(f"/keys?{bad}").status for bad in ("limit=1001", "limit=-1", "offset=x")} == {400}


def test_node_counters_only_rise_as_models_leave_memory_and_return(serve_bench):
    bench, server = serve_bench(model__per="key", model__max_megabytes=0.01)
    for seed in range(3):
        published(bench, labelled(90, seed), None)
        bench.store.trim(bench.shard.models)
    added = sum(bench.model(b"key %d" % key).counters["added"] for key in range(3))
    assert server.samples("node_changes_total")["added"] == added


def test_a_field_that_changes_its_kind_and_rows_of_unknown_names_are_counted_and_shown(serve_bench):
    bench, server = serve_bench()
    bench.feed([{"features": {"x": i % 7, "store": i % 5}, "label": i % 2} for i in range(300)])
    assert dict(server.ask("/model").json["kinds"]) == {"x": "number", "store": "number"}
    bench.feed([{"features": {"x": i % 7, "store": f"s{i % 5}"}, "label": i % 2} for i in range(3000)])
    bench.feed([{"features": {"X": 1}}] * 3)
    assert dict(server.ask("/model").json["kinds"]) == {"x": "number", "store": "category"}
    events = server.samples("field_events_total")
    assert (events["kind_changes"], events["unknown_rows"]) == (1, 3) and events["wrong_kind"] > 0
    assert server.ask("/status").json["field_events"] == {name: n for name, n in events.items() if n}
