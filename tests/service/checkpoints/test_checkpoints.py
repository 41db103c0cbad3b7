import itertools
import logging
import shutil
from pathlib import Path

import pytest

from stream_ecos.service import operations
from stream_ecos.service.checkpoints.history import Fenced
from stream_ecos.service.checkpoints.store import Folder, StateError
from stream_ecos.service.settings import StateConflict
from tests.service.samples import Bench, fingerprint, labelled, with_late_labels

RECORDS = with_late_labels(labelled(200), 20)
KEYS = [record["id"][-1].encode() for record in RECORDS]
TIGHT = {"model__per": "key", "checkpoint__keep": 2, "checkpoint__keep_hourly": 0}


def feed_to(bench, end):
    start = bench.shard.offsets["t", 0]
    return bench.feed(RECORDS[start:end], KEYS[start:end])


def models(bench):
    return {key: fingerprint(bench.model(key)) for key in bench.shard.models.keys}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return models(feed_to(Bench(tmp_path_factory.mktemp("unbroken"), **TIGHT), None))


def three_generations(folder, **settings):
    bench = Bench(folder, **TIGHT | settings)
    for end in (100, 150, 200):
        feed_to(bench, end).checkpoint()
    return bench


def before_operation(monkeypatch, number, action):
    """Call `action` just before the store's `number`th write, listing or removal. The list says if it was."""
    counter, called = itertools.count(), []

    def hook(original):
        def hooked(*arguments):
            if next(counter) == number:
                called.append(True)
                action()
            return original(*arguments)

        return hooked

    remove = hook(Folder.remove)
    monkeypatch.setattr(Folder, "remove", lambda folder, names: [remove(folder, [name]) for name in names])
    monkeypatch.setattr(Folder, "write", hook(Folder.write))
    monkeypatch.setattr(Folder, "sizes", hook(Folder.sizes))
    return called


@pytest.mark.parametrize("step", range(7))
def test_a_crash_at_any_step_of_a_checkpoint_changes_no_model(tmp_path, monkeypatch, unbroken, step):
    def crash():
        raise SystemExit

    bench = feed_to(three_generations(tmp_path), 250)
    before_operation(monkeypatch, step, crash)
    with pytest.raises(SystemExit):
        bench.checkpoint()
    restarted = Bench(tmp_path, **TIGHT)
    assert restarted.shard.offsets["t", 0] == (200 if step < 4 else 250)
    assert models(feed_to(restarted, None)) == unbroken


@pytest.mark.parametrize("successor_checkpoints", [0, 3])
@pytest.mark.parametrize("step", range(7))
def test_an_owner_frozen_at_any_step_damages_nothing_when_it_wakes(
    tmp_path, monkeypatch, unbroken, step, successor_checkpoints, caplog
):
    def take_over():
        successors.append(Bench(tmp_path, **TIGHT))
        for end in (260, 270, 280)[:successor_checkpoints]:
            feed_to(successors[0], end).checkpoint()

    former, successors = feed_to(three_generations(tmp_path), 250), []
    before_operation(monkeypatch, step, take_over)
    with pytest.raises(Fenced):
        former.checkpoint()
        feed_to(former, 255).checkpoint()
    feed_to(successors[0], 300).checkpoint()
    third = Bench(tmp_path, **TIGHT)
    assert third.shard.offsets["t", 0] == 300
    assert models(feed_to(third, None)) == unbroken
    assert "Falling back" not in caplog.text


def test_records_learned_while_a_checkpoint_is_under_way_stay_out_of_it(tmp_path, unbroken):
    bench = feed_to(Bench(tmp_path, **TIGHT), 100)
    bench.shard.begin_checkpoint(0)
    feed_to(bench, 130).shard.models.trim(0)
    bench.checkpoint()
    assert models(feed_to(Bench(tmp_path, **TIGHT), None)) == unbroken


def test_nothing_is_written_until_the_outputs_are_confirmed(tmp_path):
    bench = feed_to(Bench(tmp_path), 100)
    bench.shard.begin_checkpoint(outputs=60)
    assert not bench.shard.continue_checkpoint(confirmed=59, seconds=1)
    assert bench.shard.draft.writing is None


@pytest.mark.parametrize("kind", ["manifest", "models", "rows", "index"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:40] + b"?!" + data[42:]])
def test_a_damaged_newest_generation_falls_back_and_says_so(tmp_path, unbroken, caplog, kind, damage):
    three_generations(tmp_path)
    newest = max(tmp_path.glob(f"*/*.{kind}"))
    newest.write_bytes(damage(newest.read_bytes()))
    with caplog.at_level(logging.WARNING):
        bench = Bench(tmp_path, **TIGHT)
    assert "Falling back to generation 2" in caplog.text
    feed_to(bench, None).checkpoint()
    assert models(Bench(tmp_path, **TIGHT)) == unbroken


def test_a_file_that_vanishes_under_its_owner_stops_it_before_any_clean_up(tmp_path):
    bench = three_generations(tmp_path)
    max(tmp_path.glob("*/*.models")).unlink()
    with pytest.raises(StateError, match="is missing or cut short"):
        feed_to(bench, 201).checkpoint()
    assert Bench(tmp_path, **TIGHT).shard.offsets["t", 0] == 150


def test_state_with_no_whole_generation_is_refused(tmp_path):
    three_generations(tmp_path)
    for manifest in tmp_path.glob("*/*.manifest"):
        manifest.write_bytes(b"")
    with pytest.raises(StateConflict, match=r"no usable checkpoint.*--accept missing-state"):
        Bench(tmp_path, **TIGHT)
    assert not Bench(tmp_path, accept=["missing-state"], **TIGHT).shard.models.keys


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model__learner": "secos-paper"}, "made with model.learner 'secos'"),
        ({"kafka__group": "other"}, "made with kafka.group"),
        ({"model__parameters": {"max_nodes": 9}}, "--accept changed-settings"),
        ({"records__label_field": "churn"}, "has learned 'label'.*--accept changed-settings"),
    ],
)
def test_settings_that_contradict_the_checkpoint_are_refused(tmp_path, settings, message):
    three_generations(tmp_path)
    with pytest.raises(StateConflict, match=message):
        Bench(tmp_path, **TIGHT, **settings)


def test_a_checkpoint_writes_only_the_keys_that_changed_and_the_folder_stays_small(tmp_path):
    keys = [b"%d" % i for i in range(200)]
    bench = Bench(tmp_path, **TIGHT).feed(labelled(200), keys).checkpoint()
    everything = bench.monitor.checkpoint_bytes
    bench.feed(labelled(1), keys).checkpoint()
    assert bench.monitor.checkpoint_bytes - everything < everything / 50
    for start in range(0, 200, 4):
        bench.feed(labelled(4), keys[start:]).checkpoint()
    files = list(tmp_path.glob("*/*"))
    assert len(files) < 40
    assert sum(file.stat().st_size for file in files) < 3 * everything
    assert sum(model["learned"] for model in operations.inspect_state(str(tmp_path))["models"]) == 401


def test_the_first_generation_of_each_recent_hour_is_kept(tmp_path, monkeypatch):
    bench = Bench(tmp_path, checkpoint__keep=2, checkpoint__keep_hourly=3)
    for quarter in range(20):
        monkeypatch.setattr("time.time", lambda quarter=quarter: 900.0 * quarter)
        feed_to(bench, 10 * quarter + 10).checkpoint()
    assert operations.inspect_state(str(tmp_path))["shards"][0]["generations"] == [9, 13, 17, 19, 20]


def test_a_rollback_rewinds_the_offsets_with_the_models(tmp_path, unbroken):
    three_generations(tmp_path, checkpoint__keep=3)
    with pytest.raises(StateError, match="which has 1, 2, 3"):
        operations.rollback(str(tmp_path), 9)
    operations.rollback(str(tmp_path), 1)
    bench = Bench(tmp_path, **TIGHT)
    assert bench.shard.offsets["t", 0] == 100
    assert models(feed_to(bench, None)) == unbroken


def test_each_rollback_goes_further_back(tmp_path):
    three_generations(tmp_path, checkpoint__keep=3)
    for offset in (150, 100):
        operations.rollback(str(tmp_path))
        assert operations.inspect_state(str(tmp_path))["shards"][0]["offsets"] == {"t:0": offset}
    with pytest.raises(StateError, match="no earlier generation"):
        operations.rollback(str(tmp_path))


def test_spelling_out_a_default_is_no_change(tmp_path):
    three_generations(tmp_path)
    assert Bench(tmp_path, **TIGHT, model__parameters={"rules": "adaptive"}).shard.offsets["t", 0] == 200


def test_a_model_is_exported_by_its_key(tmp_path):
    bench = three_generations(tmp_path)
    assert fingerprint(operations.export_model(str(tmp_path), "3")) == models(bench)[b"3"]
    assert operations.export_model(str(tmp_path), "3", generation=2).n_learned < bench.model(b"3").n_learned
    with pytest.raises(StateError, match="give --key"):
        operations.export_model(str(tmp_path))


def test_state_saved_by_the_first_release_still_opens(tmp_path, caplog):
    """The example is what `three_generations` wrote in version 0.1. Never write it again after a release."""
    shutil.copytree(Path(__file__).with_name("saved-0.1"), tmp_path / "state")
    bench = Bench(tmp_path / "state", **TIGHT)
    assert (bench.shard.offsets["t", 0], bench.shard.checkpoints.last) == (200, 3)
    recalled = [
        bench.model(r["id"][-1].encode()).predict_one(dict(enumerate(r["features"]))) == r["label"]
        for r in labelled(200)[:90]
    ]
    assert sum(recalled) > 70
    feed_to(bench, None).checkpoint()
    assert "Falling back" not in caplog.text
    assert bench.outcomes == {"predicted": 90, "joined": 110}
    assert sum(bench.model(key).n_learned for key in bench.shard.models.keys) == 200
