"""The commands that talk to Apache Kafka, or read what the daemon left."""

import json
from pathlib import Path

from stream_ecos import load
from tests.cli.sample import sample_rows
from tests.rig import Daemon


def test_replay_keeps_order_types_and_missing_values(cli, kafka):
    topic = kafka.create_topic(partitions=3)
    Path("d.csv").write_text("a;on;Label\n1,5;true;0\n;false;\n3;true;2\n")
    assert cli(f"replay d.csv --brokers {kafka.address} --topic {topic} --rate 500").code == 0
    assert kafka.read(topic) == [
        {"id": "0", "features": {"a": 1.5, "on": True}, "label": 0},
        {"id": "1", "features": {"on": False}},
        {"id": "2", "features": {"a": 3, "on": True}, "label": 2},
    ]


def test_the_daemon_reads_a_replayed_file_as_evaluate_does(cli, kafka, tmp_path):
    lines = (
        f"{i % 20:03};{i % 28 + 1}.01.2026;{i % 7},5;parcel {i % 3} was very late today;{'xy'[i % 20 > 9]}\n"
        for i in range(200)
    )
    Path("d.csv").write_text("store;day;sum;note;label\n" + "".join(lines))
    topic = kafka.create_topic()
    sent = cli(f"replay d.csv --category store --brokers {kafka.address} --topic {topic}")
    assert "give the daemon --category store" in sent.err
    Daemon(
        kafka.address, topic, tmp_path, "--until-end", "--category", "store", optimiser__enabled=False
    ).finish()
    cli("export state live")
    cli("evaluate d.csv --category store --save offline")
    live, offline, row = (
        load("live"),
        load("offline"),
        {"store": "007", "sum": 2, "note": "late", "day": "2026-01-09"},
    )
    assert live.feature_kinds == {"store": "category", "day": "time", "note": "text", "sum": "number"}
    assert live.predict_proba_one(row) == offline.predict_proba_one(row)


def test_keys_and_ids_are_not_features(cli, kafka):
    topic = kafka.create_topic(partitions=3)
    Path("d.csv").write_text("ref,who,a\nr1,007,1\n")
    assert (
        cli(f"replay d.csv --brokers {kafka.address} --topic {topic} --key who --id ref --unlabelled").code
        == 0
    )
    (record,) = kafka.records(topic)
    assert (record.key, json.loads(record.value)) == (b"007", {"id": "r1", "features": {"a": 1}})


def test_a_record_that_the_broker_refuses_fails_the_replay(cli, kafka):
    topic = kafka.create_topic(**{"cleanup.policy": "compact"})  # It takes no record without a key.
    outcome = cli(f"replay data.csv --brokers {kafka.address} --topic {topic}")
    assert outcome.code == 1 and "did not take a record" in outcome.err


def test_a_table_goes_from_replay_to_an_exported_model_and_back_a_generation(cli, kafka, tmp_path):
    topic = kafka.create_topic()
    where = f"--brokers {kafka.address} --topic {topic}"
    Path("s.toml").write_text("[[phase]]\nrows = 300\nlabel_delay = 20\ncorrupt = 0.1\n")
    for flags in ("", "--scenario s.toml"):
        assert cli(f"replay data.csv {where} {flags}").code == 0
        Daemon(kafka.address, topic, tmp_path, "--until-end", optimiser__enabled=False).finish()
    damaged = len(kafka.records(f"{topic}.dead-letters"))
    (model,) = cli("inspect state --json").json["models"]
    assert 15 < damaged < 45 and model["learned"] == 900 - damaged
    assert f"{model['learned']}" in cli("inspect state").out

    checked = cli(f"check {where} --state state")
    assert checked.code == 0 and f'kafka.topic = "{topic}"' in checked.out

    assert cli("export state model").code == 0
    assert sum(load("model").predict_one(row) == label for row, label in sample_rows()) > 540

    assert cli("rollback state").code == 0
    assert cli("inspect state --json").json["models"][0]["learned"] < model["learned"]
