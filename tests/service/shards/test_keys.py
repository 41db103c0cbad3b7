"""Where a key's model lives, and for how long."""

from stream_ecos.service.shards.owned import OwnedShards
from tests.service.samples import Bench, labelled

RECORDS = labelled(400)
START, DAY = 1_600_000_000_000, 86_400_000
EXPIRING = {"model__per": "key", "model__idle_seconds": 7 * 86_400, "model__max_keys": 3}


def on_day(bench, day, *keys, record=RECORDS[0]):
    return bench.feed([record] * 3 * len(keys), keys * 3, [START + day * DAY] * 3 * len(keys))


def test_an_idle_key_expires_for_good_and_makes_room(tmp_path):
    bench = on_day(Bench(tmp_path, **EXPIRING), 0, b"a", b"b", b"c").checkpoint()
    assert len(on_day(bench, 5, b"a", b"d").dead_letters) == 3
    assert len(on_day(bench, 9, b"d").checkpoint().dead_letters) == 3
    restarted = Bench(tmp_path, **EXPIRING)
    assert set(restarted.shard.models.keys) == {b"a", b"d"}
    assert restarted.monitor.key_scores.counts().total == restarted.store.totals().keys == 2
    assert on_day(restarted, 10, b"b").model(b"b").n_learned == 3


def test_a_key_that_is_only_answered_is_not_idle_after_a_restart(tmp_path):
    bench = on_day(Bench(tmp_path, **EXPIRING), 0, b"a", b"b").checkpoint()
    on_day(bench, 6, b"a", record={"features": RECORDS[0]["features"]}).checkpoint()
    assert set(on_day(Bench(tmp_path, **EXPIRING), 9, b"c").shard.models.keys) == {b"a", b"c"}


def test_a_key_gets_a_tuner_only_once_it_has_learned_enough(tmp_path):
    given = {"model__per": "key", "optimiser__enabled": True}
    Bench(tmp_path, **given).feed(RECORDS, [b"busy"] * 390 + [b"quiet"] * 10).feed(
        RECORDS[:2], [b"busy", b"quiet"]
    ).checkpoint()
    models = Bench(tmp_path, **given).shard.models
    assert models.get(b"busy").tuner and not models.get(b"quiet").tuner


def instance(folder, partition):
    bench = Bench(folder, partition=partition, partitions=2, model__per="key")
    shards = OwnedShards(bench.settings, bench.store)
    shards.add(bench.shard)
    shards.look_around().result()
    return bench, shards


def test_a_key_that_another_instance_has_gets_no_second_model(tmp_path):
    instance(tmp_path, 1)[0].feed(RECORDS[:4], [b"k", None] * 2).checkpoint()
    other, _ = instance(tmp_path, 0)
    other.feed(RECORDS[:4], [b"x", b"k", None, b"x"])
    assert (other.dead_letters, set(other.shard.models.keys)) == ([(1, "wrong_partition")], {b"x", None})


def test_of_two_models_made_at_once_only_the_first_partitions_goes_on(tmp_path, caplog):
    both = [instance(tmp_path, partition) for partition in (0, 1)]
    for bench, _ in both:
        bench.feed(RECORDS[:3], [b"k"] * 3).checkpoint()
    for bench, shards in both:
        shards.look_around().result()
        bench.feed(RECORDS[:1], [b"k"])
    assert [bench.dead_letters for bench, _ in both] == [[], [(3, "wrong_partition")]]
    assert "Key 'k' has come in partitions 0 and 1" in caplog.text


def test_one_stuck_shard_shows_though_another_checkpoints(tmp_path):
    (stuck, shards), (other, _) = instance(tmp_path, 0), instance(tmp_path, 1)
    shards.add(other.shard)
    stuck.feed(RECORDS[:3], [b"a"] * 3).shard.begin_checkpoint(outputs=3)
    before = shards.unsaved_seconds
    other.feed(RECORDS[:3], [b"b"] * 3).checkpoint()
    assert shards.unsaved_seconds > before > 0 == other.shard.unsaved_seconds
