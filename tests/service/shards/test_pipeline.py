import json
import math

import numpy as np
import pytest

from stream_ecos import SECoSClassifier, save
from stream_ecos.service.settings import SettingsError
from tests.service.samples import Bench, fingerprint, labelled, with_late_labels

RECORDS = labelled(300)
X, Y = np.array([r["features"] for r in RECORDS]), [r["label"] for r in RECORDS]


def test_the_daemon_predicts_and_learns_as_the_estimator_does(tmp_path):
    model, bench = SECoSClassifier(), Bench(tmp_path).feed(RECORDS)
    assert bench.predictions == model.serve(X, Y).predictions
    assert fingerprint(bench.model()) == fingerprint(model)
    first, last = json.loads(bench.answers[0]), json.loads(bench.answers[-1])
    assert first == {
        "id": "0-0", "prediction": None, "confidence": None, "model": "stream-ecos.t", "model_version": 0,
        "partition": 0, "offset": 0,
    }  # fmt: skip
    assert 1 / 3 <= last["confidence"] <= 1


@pytest.mark.parametrize("size", [1, 7])
def test_the_size_of_a_poll_changes_nothing(tmp_path, size):
    records = [*with_late_labels(RECORDS, 5), b"junk", None, *labelled(50, seed=1)]
    records[3]["features"] = [1, "red", None, 4]
    settled = {"records__vector_length": 4, "records__label_type": "text"}
    whole, pieces = Bench(tmp_path / "whole").feed(records), Bench(tmp_path / "pieces", **settled)
    for start in range(0, len(records), size):
        pieces.feed(records[start : start + size])
    assert pieces.answers == whole.answers
    assert fingerprint(pieces.model()) == fingerprint(whole.model())
    assert whole.outcomes == {
        "predicted": 300,
        "joined": 300,
        "dead_letter": 1,
        "tombstone": 1,
        "learned": 50,
    }


def test_a_batch_is_answered_by_one_batch_unless_that_would_not_fit(tmp_path, monkeypatch):
    batch = {"features": X.tolist(), "labels": Y, "ids": list(range(300))}
    fixed = {"records__vector_length": 4, "records__label_type": "text"}
    (whole,) = map(json.loads, Bench(tmp_path, **fixed).feed([batch]).answers)
    assert whole["predictions"] == Bench(tmp_path).feed(RECORDS).predictions
    monkeypatch.setattr(Bench, "max_answer_bytes", 2000)
    parts = Bench(tmp_path, **fixed).feed([batch]).answers
    assert max(map(len, parts)) <= 2000
    parts = list(map(json.loads, parts))
    assert [p for part in parts for p in part["predictions"]] == whole["predictions"]
    assert all(part["first_row"] == part["ids"][0] for part in parts)


@pytest.mark.parametrize(
    ("record", "settings", "reason"),
    [
        (lambda i: {"features": [i], "label": f"l{i}"}, {"records__max_classes": 10}, "too_many_classes"),
        (
            lambda i: {"features": [i], "label": "a"},
            {"model__per": "key", "model__max_keys": 10},
            "too_many_keys",
        ),
    ],
)
def test_a_cap_holds_across_a_restart_and_what_is_known_goes_on(tmp_path, record, settings, reason):
    numbers = [*range(15), 3]
    records, keys = [record(i) for i in numbers], [b"%d" % i for i in numbers]
    Bench(tmp_path, **settings).feed(records[:8], keys[:8]).checkpoint()
    bench = Bench(tmp_path, **settings).feed(records[8:], keys[8:])
    assert bench.dead_letters == [(offset, reason) for offset in range(10, 15)]
    assert bench.outcomes["learned"] == 3


def test_each_key_has_the_model_that_its_records_alone_would_give(tmp_path):
    keys = [None, b"", b"../../etc", b"\xff\x00"]
    bench = Bench(tmp_path, model__per="key").feed(RECORDS, keys * 75)
    for i, key in enumerate(keys):
        alone = SECoSClassifier()
        alone.serve(X[i::4], Y[i::4])
        assert fingerprint(bench.model(key)) == fingerprint(alone)


@pytest.mark.parametrize("learner", ["secos", "secos-regressor"])
def test_a_row_at_a_time_for_many_keys_gives_what_a_batch_for_each_does(tmp_path, learner):
    records = [
        r | {"label": ord(r["label"]) + i % 3 * 10, "weight": 1 + i % 2} for i, r in enumerate(RECORDS)
    ]
    records = records[:150] + [{"id": r["id"], "features": r["features"]} for r in records[150:]]
    records += [{"id": r["id"], "label": ord(r["label"]) + i % 3 * 10} for i, r in enumerate(RECORDS[150:])]
    keys, given = [b"%d" % (i % 3) for i in range(450)], {"model__per": "key", "model__learner": learner}
    whole, pieces = Bench(tmp_path / "whole", **given).feed(records, keys), Bench(tmp_path, **given)
    for start in range(0, 450, 9):
        pieces.feed(records[start : start + 9], keys[start : start + 9])
    assert pieces.answers == whole.answers
    assert pieces.monitor.scorer.quality().log_loss == whole.monitor.scorer.quality().log_loss
    assert all(fingerprint(pieces.model(key)) == fingerprint(whole.model(key)) for key in set(keys))


def test_idle_models_leave_memory_and_come_back_unchanged(tmp_path):
    keys = [b"%d" % (i % 30) for i in range(300)]
    roomy, tight = (
        Bench(tmp_path / "a", model__per="key").feed(RECORDS, keys),
        Bench(tmp_path, model__per="key"),
    )
    for start in range(0, 300, 10):
        tight.feed(RECORDS[start : start + 10], keys[start : start + 10]).shard.models.trim(0)
        assert len(tight.shard.models.resident) == 1
        if start % 70 == 0:
            tight.checkpoint()
    assert tight.answers == roomy.answers
    restored = Bench(tight.checkpoint().settings.checkpoint.state, model__per="key")
    assert all(fingerprint(restored.model(key)) == fingerprint(roomy.model(key)) for key in set(keys))


def test_a_new_key_starts_from_the_base_model(tmp_path):
    base = SECoSClassifier()
    base.learn(X, Y)
    save(base, tmp_path / "base")
    bench = Bench(tmp_path, model__per="key", model__base=str(tmp_path / "base"))
    bench.feed(labelled(3, seed=1), [b"a", b"a", b"b"])
    assert None not in bench.predictions
    assert (bench.model(b"a").n_learned, bench.model(b"b").n_learned) == (302, 301)
    with pytest.raises(SettingsError, match="holds a SECoSClassifier"):
        Bench(tmp_path / "other", model__learner="secos-regressor", model__base=str(tmp_path / "base"))


@pytest.mark.parametrize("learner", ["secos-paper", "secos-regressor", "ga-rbf"])
def test_every_learner_resumes_exactly(tmp_path, learner):
    records = [{**r, "features": np.clip(r["features"], 0, 1).tolist()} for r in RECORDS]
    records = with_late_labels([{**r, "label": "abc".index(r["label"])} for r in records], 3)
    unbroken = Bench(tmp_path / "unbroken", model__learner=learner).feed(records)
    first = Bench(tmp_path, model__learner=learner).feed(records[:301]).checkpoint()
    second = Bench(tmp_path, model__learner=learner).feed(records[301:])
    assert first.answers + second.answers == unbroken.answers
    assert second.model().n_learned == 300


def test_models_beyond_a_few_megabytes_reach_the_checkpoint_through_a_file(tmp_path):
    records, keys = labelled(600, width=100), [b"%d" % (i % 300) for i in range(600)]
    bench = Bench(tmp_path, model__per="key").feed(records, keys)
    expected = {key: fingerprint(bench.model(key)) for key in keys}
    bench.shard.models.trim(0)
    assert bench.shard.models.evicted.nbytes > 3 * 2**20
    assert {key: fingerprint(bench.model(key)) for key in keys} == expected
    restored = Bench(bench.checkpoint().settings.checkpoint.state, model__per="key")
    assert {key: fingerprint(restored.model(key)) for key in keys} == expected


def test_a_poll_stops_at_the_record_whose_model_has_no_room_or_time(tmp_path):
    keys = [b"%d" % (i // 2) for i in range(100)]
    models = (
        Bench(tmp_path, model__per="key", model__max_megabytes=1).feed(RECORDS[:6], keys[:6]).shard.models
    )
    assert models.bring(keys, deadline=0) == 6
    assert models.bring(keys, deadline=math.inf) == 48


def test_records_that_do_not_fit_the_base_model_are_refused(tmp_path):
    base = SECoSClassifier()
    base.learn(X, Y)
    save(base, tmp_path / "base")
    named, numbered = {"features": {"x": 1}, "label": "a"}, [r | {"label": 1} for r in RECORDS[:3]]
    bench = Bench(tmp_path, model__base=str(tmp_path / "base")).feed([named, *numbered, *RECORDS[:3]])
    assert [reason for _, reason in bench.dead_letters] == ["bad_feature", *["wrong_label_type"] * 3]
    assert bench.model().n_learned == 303


def test_a_misspelt_parameter_gets_the_nearest_name(tmp_path):
    with pytest.raises(SettingsError, match="did you mean 'max_nodes'"):
        Bench(tmp_path, model__parameters={"maxnodes": 5})


def test_it_warns_once_of_missing_keys(tmp_path, caplog):
    Bench(tmp_path, model__per="key").feed(RECORDS).feed(RECORDS)
    assert caplog.text.count("records have none") == 1


def test_labels_that_were_never_learned_take_no_room_among_the_classes(tmp_path):
    orphans = [{"id": f"orphan {i}", "label": f"junk {i}"} for i in range(20)]
    bench = Bench(tmp_path, records__max_classes=4).feed(
        [*RECORDS[:20], *orphans, RECORDS[0] | {"label": "d"}]
    )
    assert (sorted(bench.model().classes), bench.dead_letters) == (["a", "b", "c", "d"], [])


def test_a_row_is_answered_though_the_label_that_waited_for_it_is_refused(tmp_path):
    early, row = {"id": "x", "label": "d"}, {"id": "x", "features": [1, 2, 3, 4]}
    bench = Bench(tmp_path, records__max_classes=3).feed([*RECORDS[:20], early, row, RECORDS[20]])
    assert [reason for _, reason in bench.dead_letters] == ["too_many_classes"]
    assert (len(bench.answers), bench.model().n_learned) == (22, 21)


def test_the_age_of_unsaved_records_ends_only_with_their_own_checkpoint(tmp_path):
    bench = Bench(tmp_path)
    assert bench.shard.unsaved_seconds == 0
    bench.feed(RECORDS[:10]).shard.begin_checkpoint(0)
    assert bench.feed(RECORDS[10:20]).checkpoint().shard.unsaved_seconds > 0
    assert bench.checkpoint().shard.unsaved_seconds == 0


def test_a_regressor_answers_null_until_it_has_learned(tmp_path):
    records = [{"features": [1], "label": label} for label in (None, 5, None, 5, 5)]
    assert Bench(tmp_path, model__learner="secos-regressor").feed(records).predictions == [
        None,
        None,
        5,
        5,
        5,
    ]
