import json
import random

import msgspec
import pytest

from stream_ecos import SECoSClassifier
from tests.service.samples import Bench, fingerprint, labelled, with_late_labels


def payments(count, no=False, yes=True):
    rng = random.Random(0)
    amounts = [rng.random() for _ in range(count)]
    return [{"features": [a], "label": yes if rng.random() < 0.4 * (a > 0.8) else no} for a in amounts]


def answers(folder, records, **settings):
    return [json.loads(answer) for answer in Bench(folder, **settings).feed(records).answers]


@pytest.mark.parametrize(("no", "yes"), [(False, True), (0, 1), ("0", "1")])
def test_the_positive_class_is_predicted_from_its_threshold_whatever_the_labels_type(tmp_path, no, yes):
    found = answers(tmp_path, payments(600, no, yes), answers__positive="1", answers__threshold=0.2)
    assert found[0]["probability"] is None
    found = found[100:]
    assert [repr(a["prediction"]) for a in found] == [
        repr(yes if a["probability"] >= 0.2 else no) for a in found
    ]
    assert sum(0.2 <= answer["probability"] < 0.5 for answer in found) > 10
    assert all(a["confidence"] == a["probability"] for a in found if a["prediction"] == yes)


def test_asking_for_more_changes_nothing_that_is_learned(tmp_path):
    more = {
        "answers__positive": "a",
        "answers__threshold": 0.1,
        "answers__probabilities": 2,
        "answers__novelty": True,
    }
    records = with_late_labels(labelled(200), 5)
    asked, plain = Bench(tmp_path / "asked", **more).feed(records), Bench(tmp_path / "plain").feed(records)
    assert fingerprint(asked.model()) == fingerprint(plain.model())


def test_the_likeliest_classes_are_given_in_order_and_named_as_json_would(tmp_path):
    last = answers(tmp_path / "three", labelled(200), answers__probabilities=2)[-1]
    (best, share), (_, second) = last["probabilities"].items()
    assert (best, share) == (last["prediction"], last["confidence"]) and second <= share
    flags = answers(tmp_path / "two", payments(300), answers__probabilities=5)
    assert {name for answer in flags for name in answer["probabilities"] or ()} == {"true", "false"}


def test_a_regressor_gives_an_interval_of_the_coverage_asked_for(tmp_path):
    rng = random.Random(0)
    records = [{"features": [x := rng.random()], "label": 10 * x + rng.gauss(0, 1)} for _ in range(2000)]
    found = answers(tmp_path, records, model__learner="secos-regressor", answers__coverage=0.8)
    assert [found[0][name] for name in ("prediction", "confidence", "low", "high")] == [None] * 4
    covered = [a["low"] <= r["label"] <= a["high"] for a, r in zip(found[500:], records[500:], strict=True)]
    assert 0.75 < sum(covered) / len(covered) < 0.85


@pytest.mark.parametrize("learner", ["secos", "secos-regressor"])
def test_a_row_unlike_all_others_is_the_most_novel(tmp_path, learner):
    records = [record | {"label": ord(record["label"])} for record in labelled(300)]
    found = answers(
        tmp_path, [*records, {"features": [-30, 30, -30, 30]}], answers__novelty=True, model__learner=learner
    )
    assert found[-1]["novelty"] > max(answer["novelty"] for answer in found[-100:-1])


def test_answers_name_their_model(tmp_path):
    assert answers(tmp_path / "a", labelled(1))[0]["model"] == "stream-ecos.t"
    assert answers(tmp_path / "b", labelled(1), model__name="trial")[0]["model"] == "trial"


def test_a_batch_gets_the_same_fields_as_lists_even_in_parts(tmp_path, monkeypatch):
    records, more = labelled(100), {"answers__positive": "a", "answers__probabilities": 2}
    singles = answers(tmp_path / "singles", records, **more)
    monkeypatch.setattr(Bench, "max_answer_bytes", 3000)
    bench = Bench(tmp_path / "batch", records__format="msgpack", **more)
    parts = [msgspec.msgpack.decode(part) for part in bench.feed([msgspec.msgpack.encode(records)]).answers]
    assert len(parts) > 1 and max(map(len, bench.answers)) <= 3000
    for many, one in {"ids": "id", "probability": "probability", "probabilities": "probabilities"}.items():
        assert [value for part in parts for value in part[many]] == [answer[one] for answer in singles]


@pytest.mark.parametrize("late", [False, True])
def test_a_records_weight_counts_as_it_does_in_python(tmp_path, late):
    records, model = [record | {"weight": i % 4} for i, record in enumerate(labelled(100))], SECoSClassifier()
    for record in records:
        model.learn_one(dict(enumerate(record["features"])), record["label"], w=record["weight"])
    if late:
        halves = (("id", "features", "weight"), ("id", "label"))
        records = [{name: record[name] for name in half} for record in records for half in halves]
    probe = {0: 0.5, 1: 0.5, 2: 0.0, 3: 0.0}
    learned = Bench(tmp_path / "weighed").feed(records).model().predict_proba_one(probe)
    unweighed = (
        Bench(tmp_path / "not", records__weight_field="").feed(records).model().predict_proba_one(probe)
    )
    assert learned == pytest.approx(model.predict_proba_one(probe)) != unweighed
