"""What waits is in the checkpoint's own files."""

import random
import shutil
import uuid
from pathlib import Path

import numpy as np
import pytest

from tests.service.labels.samples import bench_in, label, reasons
from tests.service.samples import Bench, fingerprint, labelled, with_late_labels


def rows(ids):
    return {"ids": list(ids), "features": [[i % 3, 2.0] for i in ids]}


def labels(ids):
    return {"ids": list(ids), "labels": ["abc"[i % 3] for i in ids]}


def sizes(folder):
    return {
        file.name: file.stat().st_size for kind in ("rows", "index") for file in folder.glob(f"all/*.{kind}")
    }


@pytest.mark.parametrize("local", [True, False], ids=["on a disk", "in an object store"])
def test_many_small_checkpoints_make_few_files_and_lose_nothing(tmp_path, local):
    state = tmp_path / "state" if local else f"memory://{uuid.uuid4().hex}"
    records = with_late_labels(labelled(400), 250)
    unbroken, bench = Bench(tmp_path).feed(records), Bench(state)
    for start in range(0, 480, 8):
        bench.feed(records[start : start + 8]).checkpoint()
    assert len(bench.shard.checkpoints.folder.sizes()) < 45
    assert fingerprint(Bench(state).feed(records[480:]).model()) == fingerprint(unbroken.model())


def test_a_checkpoint_writes_only_what_has_changed(tmp_path):
    bench = bench_in(tmp_path).feed([rows(range(20_000))]).checkpoint()
    before = sizes(tmp_path)
    bench.feed([rows(range(20_000, 20_100)), labels(range(100))]).checkpoint()
    assert (
        0
        < sum(size for name, size in sizes(tmp_path).items() if name not in before)
        < sum(before.values()) / 50
    )


def test_the_disk_stays_bounded_under_overload_and_all_is_joined_when_it_ends(tmp_path):
    limit, rng = 2**18, random.Random(0)
    bench, learned = bench_in(tmp_path, labels__max_gigabytes=limit / 2**30), [0]
    for turn in range(50):
        first = turn * 500
        bench.feed([rows(range(first, first + (500 if turn < 30 else 50)))])
        if turn >= 10:
            due = range(first - 5000, first - 5000 + (500 if turn < 40 else 50))
            learned.append(bench.feed([labels(rng.sample(due, len(due)))]).model().n_learned)
        bench.checkpoint()
        newest = bench.shard.checkpoints.restore(lambda manifest: manifest)
        assert sum(file.size for _, file in newest.join.parts) <= 1.25 * limit
        ids = bench.shard.join.room.index.known + 1500  # it is not compacted for the sake of so few
        assert sum(file.size for file in newest.join.index) <= 80 * ids
        assert bench.shard.join.room.index.known <= bench.shard.join.room.pending + limit / 128
    each_turn = np.diff(learned)
    assert 0.35 * 500 < each_turn[:20].min() <= each_turn[:20].max() < 0.65 * 500
    assert each_turn[-5:].tolist() == [50] * 5
    assert set(reasons(bench)) <= {"row_dropped", "no_row"}
    assert learned[-1] + len(bench.dead_letters) + bench.shard.join.room.early_labels == 30 * 500 + 10 * 50


def test_the_index_is_compacted_while_a_checkpoint_is_under_way(tmp_path):
    bench = bench_in(tmp_path, labels__horizon_seconds=1).feed([rows(range(5000))])
    bench.checkpoint().feed([rows(range(5000, 5100))], timestamps=[20_000]).shard.begin_checkpoint(0)
    bench.feed([labels(range(5000, 5050))], timestamps=[20_000]).checkpoint().checkpoint()
    assert len(bench.shard.join.room.index.entries) == 100
    bench = bench_in(tmp_path).feed([labels(range(5040, 5100))], timestamps=[20_000])
    assert (bench.model().n_learned, reasons(bench)) == (100, ["repeated_label"] * 10)


def test_an_hourly_generation_is_let_go_if_it_keeps_too_many_old_rows(tmp_path):
    for name, gigabytes, kept in (("roomy", 1, True), ("tight", 2**-12, False)):
        bench = (
            bench_in(tmp_path / name, labels__max_gigabytes=gigabytes).feed([rows(range(2500))]).checkpoint()
        )
        for start in range(0, 2500, 625):
            bench.feed([labels(range(start, start + 625))]).checkpoint()
        bench.checkpoint().checkpoint()
        assert (1 in bench.shard.checkpoints.lineage()) == kept


def test_what_waited_in_version_0_1_carries_on(tmp_path):
    """In the example, ids 0 to 24 are joined, rows 25 to 39 wait, and so do labels 40 to 44. Never write it again."""

    def row(i):
        return {"id": i, "features": {"amount": i % 7 + 0.5, "shop": "ab"[i % 2], "gap": None}}

    shutil.copytree(Path(__file__).with_name("saved-0.1"), tmp_path / "state")
    Bench(tmp_path / "state").checkpoint()
    bench = Bench(tmp_path / "state")
    assert (bench.model().n_learned, bench.shard.join.room.pending) == (25, 20)
    records = [*map(row, [3, *range(40, 45)]), *(label(i, "xy"[i % 2]) for i in [3, *range(25, 40)])]
    bench.feed(records, timestamps=[1_767_225_700_000] * len(records))
    assert (bench.model().n_learned, bench.shard.join.room.pending, len(bench.dead_letters)) == (45, 0, 1)
    assert bench.model().predict_one(row(51)["features"]) == "y"
