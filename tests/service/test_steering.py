"""Rolling back over a span, changing parameters and forgetting, all without losing the rest."""

import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from stream_ecos import SECoSClassifier, save
from stream_ecos.cli.app import app
from stream_ecos.errors import InputError
from stream_ecos.service import operations
from stream_ecos.service.checkpoints.spans import Span
from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.settings import StateConflict
from tests.service.samples import Bench, fingerprint, labelled, with_late_labels

START = 1_600_000_000_000
MINUTE = 60_000
GOOD = labelled(180)
SPOILED = [record | {"label": "b" if record["label"] == "a" else "a"} for record in GOOD]
THE_HOUR = "2020-09-13T13:26:40Z..2020-09-13T14:25:40Z"
"""Of records 60 to 119, at one a minute."""


def read_on(folder, records, every=1000, **settings):
    """Carry a state on to the end of `records`, with a checkpoint after each so many."""
    bench = Bench(folder, checkpoint__keep=20, **settings)
    for at in range(bench.shard.offsets["t", 0], len(records), every):
        part = records[at : at + every]
        keys = [record["id"][-1].encode() for record in part]
        bench.feed(part, keys, [START + MINUTE * (at + i) for i in range(len(part))]).checkpoint()
    return bench


def models(bench):
    return {key: fingerprint(bench.model(key)) for key in bench.shard.models.keys}


@pytest.mark.parametrize("per", ["topic", "key"])
@pytest.mark.parametrize(("every", "resumed"), [(25, 50), (1000, 0)], ids=["a checkpoint before it", "none"])
@pytest.mark.parametrize("span", [THE_HOUR, "60..119"])
def test_skipping_an_hour_of_wrong_labels_gives_the_model_that_never_saw_them(
    tmp_path, span, every, resumed, per
):
    topic = GOOD[:60] + SPOILED[60:120] + GOOD[120:]
    never = models(read_on(tmp_path / "never", GOOD[:60] + GOOD[120:], model__per=per))
    assert models(read_on(tmp_path, topic, every, model__per=per)) != never
    operations.rollback(str(tmp_path), skip=Span.parse(span))
    (shard,) = operations.inspect_state(str(tmp_path))["shards"]
    assert (shard["offsets"], len(shard["skipped"])) == ({"t:0": resumed}, 1)
    read_on(tmp_path, topic[:80], model__per=per)
    bench = read_on(tmp_path, topic, model__per=per)
    assert (models(bench), bench.outcomes) == (never, {"skipped": 40, "learned": 60})


def test_a_second_span_keeps_the_first_skipped(tmp_path):
    topic = with_late_labels(GOOD, 3)
    read_on(tmp_path, topic, 50)
    for span in ("300..319", "120..139"):
        operations.rollback(str(tmp_path), skip=Span.parse(span))
        bench = read_on(tmp_path, topic, 50)
    assert models(bench) == models(read_on(tmp_path / "never", topic[:120] + topic[140:300] + topic[320:]))


def test_going_back_before_a_wrong_setting_gives_the_model_of_the_right_one(tmp_path):
    read_on(tmp_path, GOOD[:70], 25)
    assert len(read_on(tmp_path, GOOD, 25, records__max_bytes=10).dead_letters) == 110
    operations.rollback(str(tmp_path), before=Span.at(str(START + 70 * MINUTE)))
    bench = read_on(tmp_path, GOOD)
    assert (models(bench), bench.outcomes) == (models(read_on(tmp_path / "right", GOOD)), {"learned": 110})


def test_a_generation_that_has_read_the_span_is_refused(tmp_path):
    read_on(tmp_path, GOOD, 50)
    with pytest.raises(StateError, match="generation 2 has read records"):
        operations.rollback(str(tmp_path), 2, skip=Span.parse(THE_HOUR))


def test_offsets_mean_nothing_across_partitions(tmp_path):
    read_on(tmp_path, GOOD, kafka__labels_topic="l")
    with pytest.raises(StateError, match="give times"):
        operations.rollback(str(tmp_path), skip=Span.parse("1..2"))


@pytest.mark.parametrize(
    "text", ["", "5", "5..", "9..5", "5..2030-01-01", "noon..night", "1..2..3", f"1..{10**30}"]
)
def test_a_span_that_cannot_be_read_is_refused(text):
    with pytest.raises(InputError, match="span"):
        Span.parse(text)


def test_a_span_may_be_in_milliseconds_or_any_time_zone():
    assert Span.parse(f"{START}..2020-09-13T15:26:40+02:00") == Span("timestamp", START, START + 60 * MINUTE)


@pytest.mark.parametrize("per", ["topic", "key"])
def test_a_changed_parameter_reaches_every_model_and_nothing_is_lost(tmp_path, per):
    read_on(tmp_path, GOOD, model__per=per, model__parameters={"active_nodes": 4})
    changed = {"model__per": per, "model__parameters": {"max_nodes": 5}}
    Bench(tmp_path, accept=["changed-settings"], **changed).checkpoint()
    found = operations.inspect_state(str(tmp_path))["models"]
    assert {(m["parameters"]["max_nodes"], m["parameters"]["active_nodes"]) for m in found} == {(5, 16)}
    assert (sum(m["learned"] for m in found), max(m["nodes"] for m in found)) == (180, 5)
    assert Bench(tmp_path, **changed).shard.offsets["t", 0] == 180


def test_kinds_and_the_cap_on_features_reach_new_and_saved_models(tmp_path):
    records = [r | {"features": {"shop": i % 7, f"f{i // 20}": 1.0}} for i, r in enumerate(GOOD)]
    assert read_on(tmp_path, records[:20]).model().feature_kinds == {"f0": "number", "shop": "number"}
    given = {"records__kinds": {"shop": "category"}, "records__max_features": 4}
    with pytest.raises(StateConflict, match=r"records\.kinds.*--accept changed-settings"):
        Bench(tmp_path, **given)
    model = read_on(tmp_path, records, accept=["changed-settings"], **given).model()
    assert (model.feature_kinds["shop"], len(model.feature_names), model.n_learned) == ("category", 4, 180)
    assert operations.inspect_state(str(tmp_path))["models"][0]["kinds"]["shop"] == "category"


def test_a_parameter_that_cannot_change_stops_the_daemon(tmp_path):
    read_on(tmp_path, GOOD)
    with pytest.raises(StateConflict, match="rules cannot change"):
        Bench(tmp_path, accept=["changed-settings"], model__parameters={"rules": "paper"})


def test_parameters_override_a_base_models(tmp_path):
    base = SECoSClassifier(active_nodes=3)
    base.learn([dict(enumerate(r["features"])) for r in GOOD], [r["label"] for r in GOOD])
    save(base, tmp_path / "base")
    model = read_on(
        tmp_path, GOOD[:5], model__base=str(tmp_path / "base"), model__parameters={"max_nodes": 9}
    ).model()
    assert (model.max_nodes, model.active_nodes, model.n_learned) == (9, 3, 185)


def test_a_forgotten_key_starts_afresh_and_the_others_stay(tmp_path):
    before = models(read_on(tmp_path, GOOD, 100, model__per="key"))
    assert operations.forget(str(tmp_path), keys=["3"]) == ["forgot key '3' in 1 model(s)"]
    del before[b"3"]
    assert models(Bench(tmp_path, model__per="key")) == before
    assert read_on(tmp_path, GOOD + GOOD[:10], model__per="key").model(b"3").n_learned == 1


def test_a_class_and_a_feature_are_forgotten_and_a_rollback_brings_them_back(tmp_path):
    records = [
        r | {"features": dict(zip("wxyz", r["features"], strict=True)), "label": ord(r["label"])}
        for r in GOOD
    ]
    before = models(read_on(tmp_path, records, model__per="key"))
    operations.forget(str(tmp_path), classes=["97"])
    operations.forget(str(tmp_path), keys=["3"], features=["x"])
    bench = Bench(tmp_path, model__per="key")
    assert {label for key in before for label in bench.model(key).classes} == {98, 99}
    for key, forgotten in ((b"3", True), (b"4", False)):
        low, high = (bench.model(key).predict_proba_one({"w": 0, "x": x, "y": 0.5, "z": 0}) for x in (-1, 2))
        assert (low == high) is forgotten
    operations.rollback(str(tmp_path), 1)
    assert models(Bench(tmp_path, model__per="key")) == before


def test_nothing_is_forgotten_unless_all_is_found(tmp_path):
    read_on(tmp_path, GOOD)
    with pytest.raises(StateError, match="has no class 'z', so nothing"):
        operations.forget(str(tmp_path), classes=["a", "z"])
    assert len(Bench(tmp_path).model().classes) == 3


def test_a_key_is_forgotten_from_a_state_of_the_first_release(tmp_path):
    shutil.copytree(Path(__file__).with_name("checkpoints") / "saved-0.1", tmp_path / "state")
    operations.forget(str(tmp_path / "state"), keys=["3"])
    assert [m["key"] for m in operations.inspect_state(str(tmp_path / "state"))["models"]] == list(
        "012456789"
    )


def test_each_keys_quality_survives_eviction_and_a_restart(tmp_path):
    mixed = [
        r | {"label": "abc"[i // 10 % 3]} if i % 10 == 7 else r
        for i, r in enumerate(labelled(600, noise=0.1))
    ]
    bench = read_on(tmp_path, mixed[:300], model__per="key")
    bench.shard.models.trim(0)
    worst = read_on(tmp_path, mixed, model__per="key").monitor.key_scores.worst(10)
    unbroken = read_on(tmp_path / "unbroken", mixed, model__per="key").monitor.key_scores
    assert worst == [unbroken.summary(one["key"].encode()) for one in worst]
    qualities = {m["key"]: m["quality"] for m in operations.inspect_state(str(tmp_path))["models"]}
    assert min(qualities, key=lambda key: qualities[key]["accuracy"]) == worst[0]["key"] == "7"


def test_the_commands_skip_a_span_of_a_real_topic(kafka, run_to_end, tmp_path):
    topic, moments = kafka.create_topic(), []
    for part in (GOOD[:60], SPOILED[60:120], GOOD[120:]):
        moments.append(datetime.now(UTC).isoformat())
        time.sleep(0.01)
        kafka.produce(topic, part)
        state = run_to_end(topic) if len(moments) != 2 else None
        time.sleep(0.01)
    said = CliRunner().invoke(app, ["rollback", state, "--skip", "..".join(moments[1:])])
    assert "and skips" in said.output, said.output
    exported = operations.export_model(run_to_end(topic))
    assert fingerprint(exported) == fingerprint(read_on(tmp_path / "never", GOOD[:60] + GOOD[120:]).model())
    assert len(kafka.read(f"{topic}.predictions")) == 240
    shown = CliRunner().invoke(app, ["inspect", state]).output
    assert all(words in shown for words in ("never learned: 20", "accuracy", "number: 0, 1, 2, 3"))
    assert "forgot class 'a' in 1 model" in CliRunner().invoke(app, ["forget", state, "--class", "a"]).output
