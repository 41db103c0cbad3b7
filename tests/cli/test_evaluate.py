"""`evaluate`'s scores, and the files that must be read as the topic and Python read them."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from stream_ecos import SECoSClassifier, SECoSRegressor, load
from stream_ecos.cli import scoring
from tests.cli.sample import sample_rows


@pytest.mark.parametrize("delay", [0, 1, 70, 1000])
def test_scores_are_those_of_a_row_loop_with_late_labels(cli, monkeypatch, delay):
    monkeypatch.setattr(scoring, "_MOST_ROWS", 50)
    report = cli(f"evaluate data.csv --delay {delay} --positive high --threshold 0.3 --json --save m").json
    rows, model, answers = list(sample_rows()), load("m").clone(), []
    for i in range(len(rows) + delay):
        if i < len(rows):
            answers.append(model.predict_proba_one(rows[i][0]))
        if i >= delay:
            model.learn_one(*rows[i - delay])
    assert model.label_delay == delay
    truth = [label == "high" for _, label in rows]
    high = np.array([answer.get("high", 0) for answer in answers])
    given = [answer.get(label, 0) for answer, (_, label) in zip(answers, rows, strict=True)]
    assert report["log_loss"] == pytest.approx(-np.log(np.maximum(given, 1e-6)).mean())
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(truth, high))
    assert report["average_precision"] == pytest.approx(metrics.average_precision_score(truth, high))
    assert report["recall"] == pytest.approx(metrics.recall_score(truth, high >= 0.3), abs=0.01)
    assert load("m").predict_proba_one(rows[0][0]) == model.predict_proba_one(rows[0][0])


def test_baselines_and_peers_get_their_labels_as_late(cli):
    Path("d.csv").write_text("a,label\n" + "".join(f"{i % 7},{'xy'[i // 10 % 2]}\n" for i in range(200)))
    prompt, late = (cli(f"evaluate d.csv --json --compare --delay {n}").json["compared"] for n in (0, 9))
    assert (prompt[-1]["accuracy"], late[-1]["accuracy"]) == (0.9, 0)
    assert "log_loss" in next(run for run in late if "Logistic" in run["model"])


def test_of_two_classes_the_rarer_is_positive_and_more_have_none(cli):
    Path("d.csv").write_text("a,label\n" + "1,ok\n1,ok\n9,fraud\n" * 30)
    report = cli("evaluate d.csv --json").json
    assert report["positive"] == "fraud" and report["auc"] > 0.9 and report["precision"] > 0.9
    Path("d.csv").write_text("a,label\n" + "1,x\n5,y\n9,z\n" * 30)
    assert {"auc", "log_loss"} & cli("evaluate d.csv --json").json.keys() == {"log_loss"}


def test_a_regressor_is_not_scored_before_it_has_answered(cli):
    draw = random.Random(0)
    rows = [({"a": a}, 1013 + 2 * a) for a in (draw.random() for _ in range(600))]
    Path("d.csv").write_text("a,label\n" + "".join(f"{x['a']},{y}\n" for x, y in rows))
    model, errors = SECoSRegressor(), []
    for x, y in rows:
        errors.append(abs(model.predict_one(x) - y))
        model.learn_one(x, y)
    report = cli("evaluate d.csv --regression --json").json
    assert report["mae"] == pytest.approx(np.mean(errors[1:])) and report["r2"] > 0.9


def signups():
    draw = random.Random(0)
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(
        [draw.randrange(365 * 86400) for _ in range(300)], "s"
    )
    notes = [f"the parcel was {draw.choice(['late', 'fine'])} today" for _ in times]
    return pd.DataFrame(
        {"at": times, "note": notes, "z": range(300), "label": np.where(times.month > 6, "new", "old")}
    )


def test_times_and_text_give_the_same_model_from_any_format(cli):
    frame = signups()
    frame.to_csv("d.csv")
    frame.to_parquet("d.parquet")
    frame.assign(id=range(300)).to_json("d.jsonl", orient="records", lines=True, date_format="iso")
    head = '@attribute at date "yyyy-MM-dd HH:mm:ss"\n@attribute note string\n'
    head += "@attribute z real\n@attribute label {old,new}\n@data\n"
    Path("d.arff").write_text(head + "".join(f"'{a}','{b}',{c},{d}\n" for a, b, c, d in frame.values))
    expected = SECoSClassifier()
    expected.learn_many(frame.drop(columns="label"), frame["label"])
    row = {"at": "2026-07-01", "note": "it was late"}
    for name in ("d.csv", "d.parquet", "d.jsonl", "d.arff"):
        outcome = cli(f"evaluate {name} --json --save m")
        assert outcome.json["features"] == 3 and outcome.json["accuracy"] > 0.85
        assert "read as time: 'at'" in outcome.err and ("'id' only tells rows apart" in outcome.err) == (
            name == "d.jsonl"
        )
        assert load("m").predict_proba_one(row) == expected.predict_proba_one(row)


def test_a_category_travels_with_the_model(cli):
    Path("d.csv").write_text("store,label\n" + "".join(f"{i % 20:03},{i % 2}\n" for i in range(400)))
    cli("evaluate d.csv --category store --save m")
    assert load("m").feature_kinds == {"store": "category"} and load("m").predict_one({"store": "007"}) == 1
    assert cli("evaluate d.csv --model m --json").json["accuracy"] == 1


def test_a_stray_word_among_numbers_is_named(cli):
    Path("d.csv").write_text("a,label\n" + "1.5,x\n" * 50 + "#DIV/0!,x\n")
    assert "'#DIV/0!' is not of the kind that 'a' holds" in cli("evaluate d.csv").err


def test_an_encoded_number_is_warned_of(cli):
    Path("d.jsonl").write_text(
        "".join(json.dumps({"sum": f"A{i}==", "label": i % 2}) + "\n" for i in range(200))
    )
    assert "'sum' hardly ever repeats" in cli("evaluate d.jsonl").err
