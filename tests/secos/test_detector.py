"""The anomaly detector, on generated streams."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, datasets

import stream_ecos
from benchmarks.anomalies import streams
from stream_ecos import SECoSAnomalyDetector
from stream_ecos.errors import InputError
from stream_ecos.learners.answers import AnswerOptions

ALARM = 0.999


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def trained(rows, **parameters):
    detector = SECoSAnomalyDetector(**parameters)
    detector.learn_many(rows)
    return detector


def cause(detector, x):
    report = detector.explain_one(x)
    assert report["prediction"] is True
    return report["causes"][0]


def test_it_passes_rivers_checks(monkeypatch, rng):
    """river's own rows for detectors are a download, so these stand in for them."""
    frame, odd = streams.numbers(rng, 300), rng.random(300) < 0.05
    frame.loc[odd, "x3"] += 40
    rows = list(zip(frame.to_dict("records"), odd.tolist(), strict=True))
    monkeypatch.setattr(datasets.CreditCard, "__iter__", lambda _: iter(rows))
    checks.check_estimator(SECoSAnomalyDetector())


@pytest.mark.parametrize("name", ["8 numbers", "heavy tails", "categories", "events"])
def test_a_score_is_the_share_of_normal_rows_that_are_less_strange(name, rng):
    scores = SECoSAnomalyDetector().test_then_train(streams.STEADY[name](rng, 40_000))[100:]
    assert np.quantile(scores, [0.25, 0.5, 0.9]) == pytest.approx([0.25, 0.5, 0.9], abs=0.03)
    assert 0.0005 <= np.mean(scores >= ALARM) <= 0.002


def test_the_false_alarm_rate_can_be_set(rng):
    answers = SECoSAnomalyDetector(false_alarm_rate=0.02).serve(streams.numbers(rng, 20_000), [None] * 20_000)
    assert np.mean(answers.predictions[100:]) == pytest.approx(0.02, abs=0.005)


def test_there_is_no_verdict_during_the_warm_up(rng):
    detector = SECoSAnomalyDetector()
    assert (detector.score_one({"a": 1}), detector.predict_one({"a": 1})) == (0.0, None)
    answers = detector.serve(streams.numbers(rng, 150), [None] * 150)
    assert [verdict is None for verdict in answers.predictions] == [True] * 100 + [False] * 50
    assert np.isnan(answers.extras["score"]).tolist() == [True] * 100 + [False] * 50


def test_a_stream_that_never_varies_raises_no_alarm_until_it_does():
    detector = SECoSAnomalyDetector()
    assert detector.test_then_train([{"volts": 5.1, "state": "on"}] * 3000).max() < 0.9
    assert cause(detector, {"volts": 5.2, "state": "on"})["usual"] == pytest.approx(5.1)
    assert cause(detector, {"volts": 5.1, "state": "off"})["usual"] == "on"


def test_a_jump_in_one_of_a_hundred_devices_is_found_with_its_field(rng):
    rows = streams.devices(rng, 5050).to_dict("records")
    detector = trained(rows[:5000])
    for x in rows[5000:]:
        found = cause(detector, x | {"heat": x["heat"] + 10})
        assert (found["feature"], found["given"]) == ("heat", f"device = {x['device']}")
        assert found["usual"] == pytest.approx(x["heat"], abs=4)


def test_values_that_are_odd_only_at_night_are_found(rng):
    at = pd.date_range("2026-01-05", periods=8000, freq="5min")
    day = (at.hour >= 7) & (at.hour < 20)
    frame = streams.numbers(rng, 8000).assign(
        at=at.astype(str), power=rng.normal(np.where(day, 100, 20), 3), door=np.where(day, "open", "shut")
    )
    detector, usual = trained(frame), dict.fromkeys(frame.columns[:8], 50.0)
    noon = usual | {"at": "2026-02-03 12:10:00", "power": 100.0, "door": "open"}
    night = usual | {"at": "2026-02-03 03:10:00", "power": 20.0, "door": "shut"}
    assert not detector.predict_one(noon)
    assert not detector.predict_one(night)
    assert cause(detector, night | {"power": 100.0})["usual"] == pytest.approx(20, abs=1)
    found = cause(detector, noon | {"at": night["at"]})
    assert found["given"].startswith("at from 03:00 to 03:59")
    assert {found["feature"] for found in detector.explain_one(noon | {"at": night["at"]})["causes"]} == {
        "power",
        "door",
    }


def test_a_gap_is_strange_only_where_there_have_been_none(rng):
    frame = streams.numbers(rng, 3000, 3)
    frame.loc[rng.random(3000) < 0.2, "x2"] = np.nan
    detector = trained(frame)
    assert not detector.predict_one({"x0": 50, "x1": 50})
    found = cause(detector, {"x0": 50, "x2": 50})
    assert (found["feature"], found["value"], round(found["usual"])) == ("x1", None, 50)


def test_a_broken_relation_between_usual_values_is_found(rng):
    speed = rng.uniform(0, 100, 5000)
    detector = trained(pd.DataFrame({"speed": speed, "flow": 2 * speed + rng.normal(size=5000)}))
    assert cause(detector, {"speed": 20, "flow": 160})["given"] == "similar rows"


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1e-3, 1.7e9)])
def test_units_and_origins_do_not_matter(scale, offset, rng):
    rows = rng.normal(size=(3001, 3))
    rows[-1, 1] = 10
    scores = SECoSAnomalyDetector().test_then_train(rows * scale + offset)
    assert scores[-1] >= ALARM
    assert np.mean(scores >= ALARM) < 0.005


@pytest.mark.parametrize("wild", [1e25, -1e299, np.inf])
def test_a_wild_first_value_does_no_lasting_harm(wild, rng):
    rows = rng.normal(size=(1001, 3))
    rows[0, 1], rows[-1, 1] = wild, 10
    scores = SECoSAnomalyDetector().test_then_train(rows)
    assert scores[-1] >= ALARM
    assert np.mean(scores >= ALARM) < 0.01


def test_a_fault_is_not_learned_however_often_it_comes_back(rng):
    rows, faulty = rng.normal(size=(40_000, 4)), np.zeros(40_000, bool)
    faulty[3000:4500] = faulty[22_000:23_500] = faulty[39_000:] = True
    rows[faulty, 0] += 10
    alarms = SECoSAnomalyDetector().test_then_train(rows) >= ALARM
    assert alarms[faulty].all()
    assert alarms[~faulty].mean() < 0.002


@pytest.mark.parametrize("change", [lambda x: x + 10, lambda x: (x + 5) * 1000, lambda x: x * np.nan])
def test_a_lasting_change_is_accepted_after_the_stated_time(change, rng):
    rows = rng.normal(size=(9001, 4))
    rows[3000:, 0], rows[-1, 1] = change(rows[3000:, 0]), 10
    detector = SECoSAnomalyDetector()
    alarms = detector.test_then_train(rows) >= ALARM
    assert alarms[3000:5000].all()
    assert alarms[5010:].mean() < 0.003
    assert alarms[-1]
    assert detector.accepted_changes == 1


def test_a_state_that_keeps_returning_joins_what_is_normal(rng):
    rows = rng.normal(size=(16_000, 3))
    rows[np.arange(16_000) // 400 % 2 == 1, 0] += 20
    alarms = SECoSAnomalyDetector().test_then_train(rows) >= ALARM
    assert alarms[400:800].all()
    assert alarms[8000:].mean() < 0.003


def test_one_devices_fault_is_held_back_and_then_accepted(rng):
    frame = streams.devices(rng, 60_000)
    own = np.flatnonzero((frame["device"] == "d7") & (frame.index > 10_000))
    frame.loc[own, "heat"] += 15
    alarms = SECoSAnomalyDetector(patience=200).test_then_train(frame) >= ALARM
    assert alarms[own[:200]].all()
    assert alarms[own[250:]].mean() < 0.05


def test_batches_single_rows_and_saved_models_agree(rng, tmp_path):
    frame = streams.events(rng, 1500)
    frame.loc[700:, "weight"] += 20
    rows, options = frame.to_dict("records"), AnswerOptions(novelty=True)
    whole, detector, singly = SECoSAnomalyDetector(patience=300), SECoSAnomalyDetector(patience=300), []
    expected = whole.test_then_train(frame)
    for number, x in enumerate(rows):
        if number % 250 == 0:
            stream_ecos.save(pickle.loads(pickle.dumps(detector.copy())), tmp_path / "model")
            detector = stream_ecos.load(tmp_path / "model")
        detector.score_one(rows[number // 2])
        singly.append(detector.score_one(x))
        detector.serve_one(x, None, options=options) if number % 7 == 0 else detector.learn_one(x)
    assert singly == expected.tolist()
    assert whole.accepted_changes == 1
    assert detector.score_many(frame).tolist() == whole.score_many(frame).tolist()


def test_a_field_can_be_forgotten_and_the_budget_cut(rng):
    frame = streams.devices(rng, 5001)
    detector, x = trained(frame[:5000]), frame.iloc[5000].to_dict()
    assert detector.forget_feature("volts")
    detector.max_nodes = 100
    assert len(detector.node_table()["features"]["heat"]) == 100
    assert set(detector.feature_relevances) == {"heat", "speed", "device"}
    assert cause(detector, x | {"speed": x["speed"] + 20})["feature"] == "speed"
    assert "speed" in detector.debug_one(x | {"speed": 1e6})


@pytest.mark.parametrize("parameters", [{"false_alarm_rate": 0}, {"patience": 1.5}, {"max_nodes": 0}])
def test_impossible_parameters_are_refused(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        SECoSAnomalyDetector(**parameters)
