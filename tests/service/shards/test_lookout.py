"""A shard without labels: a detector's answers, and drift alarms for any learner."""

import json
import logging

import numpy as np
import pytest

from benchmarks.anomalies import streams
from tests.service.samples import Bench

DETECTOR = {"model__learner": "secos-anomaly"}


def records(rows):
    return [{"features": row} for row in rows]


def verdicts(bench):
    return [(answer["score"], answer["anomaly"]) for answer in map(json.loads, bench.answers)]


@pytest.mark.parametrize("per", ["topic", "key"])
def test_a_jump_in_one_of_a_hundred_devices_is_flagged_on_its_first_row(tmp_path, per):
    rows = streams.devices(np.random.default_rng(1), 20_001).to_dict("records")
    rows[-1]["heat"] += 10
    keys = [row["device"].encode() for row in rows]
    bench = Bench(tmp_path, model__per=per, **DETECTOR).feed(records(rows[:-1]), keys)
    assert verdicts(bench)[0] == (None, None)
    assert sum(bool(flag) for _, flag in verdicts(bench)) < 60
    bench.shard.pipeline._lookout._allowance = 1
    bench.feed(records(rows[-1:]), keys[-1:])
    assert verdicts(bench)[-1][1] is True
    latest = bench.monitor.status().anomalies[-1]
    assert (latest.offset, latest.causes[0]["feature"]) == (20_000, "heat")
    assert bench.outcomes == {"learned": 20_001}


def test_a_restart_in_the_middle_of_a_fault_changes_no_answer(tmp_path):
    rows = np.random.default_rng(2).normal(size=(1500, 3))
    rows[600:, 0] += 10
    sent, settings = records(rows.tolist()), {"model__parameters": {"patience": 400}, **DETECTOR}
    whole = Bench(tmp_path / "whole", **settings).feed(sent)
    first = Bench(tmp_path / "cut", **settings).feed(sent[:800]).checkpoint()
    second = Bench(tmp_path / "cut", **settings).feed(sent[800:])
    assert verdicts(first) + verdicts(second) == verdicts(whole)
    assert second.model().accepted_changes == 1


@pytest.mark.parametrize("kind", [bool, int])
def test_labels_score_a_detector_and_teach_it_nothing(tmp_path, kind):
    rng = np.random.default_rng(3)
    rows, odd = rng.normal(size=(2000, 3)), rng.random(2000) < 0.01
    rows[odd] *= 20
    plain = records(rows.tolist())
    labelled = [record | {"label": kind(label)} for record, label in zip(plain, odd, strict=True)]
    bench = Bench(tmp_path / "labelled", **DETECTOR).feed(labelled)
    assert bench.monitor.status().quality.auc > 0.95
    assert verdicts(bench) == verdicts(Bench(tmp_path / "plain", **DETECTOR).feed(plain))


@pytest.mark.parametrize("settings", [{}, {"model__learner": "secos-regressor", "model__per": "key"}])
def test_drift_is_named_without_labels_or_an_optimiser(tmp_path, caplog, settings):
    rows = streams.changed(np.random.default_rng(4), 4000, 3000, "new units")
    bench = Bench(tmp_path, **settings)
    with caplog.at_level(logging.WARNING):
        for start in range(0, 4000, 500):
            bench.feed(records(rows[start : start + 500]), [b"%d" % (i % 50) for i in range(500)])
    assert [(drift.field, drift.kind) for drift in bench.monitor.status().drifts] == [("amount", "values")]
    assert "Drift: Field 'amount' has shifted" in caplog.text
