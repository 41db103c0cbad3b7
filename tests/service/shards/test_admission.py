import pytest

from stream_ecos.service.settings import StateConflict
from tests.service.samples import Bench, fingerprint, labelled, with_late_labels

GOOD = labelled(20)
ODD = [
    ({"features": [1, 2], "label": "a"}, "wrong_length"),
    ({"features": [1, 2, 3, 4], "label": 7}, "wrong_label_type"),
    ({"features": [[1, 2]] * 5, "labels": ["a"] * 5}, "wrong_length"),
]


@pytest.fixture
def clean(tmp_path):
    return Bench(tmp_path / "clean").feed(GOOD)


@pytest.mark.parametrize("position", [0, 1, 10])
@pytest.mark.parametrize(("odd", "reason"), ODD)
def test_one_odd_record_condemns_only_itself(tmp_path, clean, odd, reason, position):
    bench = Bench(tmp_path).feed([*GOOD[:position], odd, *GOOD[position:]])
    assert bench.dead_letters == [(position, reason)]
    assert bench.predictions == clean.predictions
    assert fingerprint(bench.model()) == fingerprint(clean.model())


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("odd", "reason"), ODD)
def test_an_odd_first_record_that_came_alone_is_answered_but_never_learned(
    tmp_path, clean, odd, reason, restart
):
    bench, dead_letters, answers = Bench(tmp_path), [], []
    for record in [odd, *GOOD[:4]]:
        bench.feed([record])
        if restart:
            dead_letters += bench.checkpoint().dead_letters
            answers += bench.answers
            bench = Bench(tmp_path)
    bench.feed(GOOD[4:])
    assert dead_letters + bench.dead_letters == [(0, reason)]
    assert len(answers + bench.answers) == 21
    assert fingerprint(bench.model()) == fingerprint(clean.model())


def test_the_first_records_are_answered_at_once_and_scored_by_those_answers(tmp_path):
    same = [record | {"label": "a"} for record in GOOD]
    bench = Bench(tmp_path).feed(same[:2])
    assert (bench.predictions, bench.model().n_learned) == ([None, "a"], 0)
    assert (bench.feed(same[2:4]).predictions, bench.model().n_learned) == ([None, "a", "a", "a"], 4)
    assert bench.monitor.scorer.totals() == (4, 3)


def test_a_trickle_with_late_labels_gives_the_model_that_a_backlog_does(tmp_path):
    records, trickle = with_late_labels(GOOD, 2), Bench(tmp_path)
    for record in records:
        trickle.feed([record])
    assert fingerprint(trickle.model()) == fingerprint(Bench(tmp_path / "backlog").feed(records).model())
    assert trickle.outcomes == {"predicted": 20, "joined": 20}


def test_a_large_batch_settles_the_shape_alone(tmp_path):
    assert Bench(tmp_path).feed([{"features": [[1, 2]] * 32, "labels": ["a"] * 32}]).model().n_learned == 32


def test_at_the_end_of_the_topic_a_tie_goes_to_the_first(tmp_path):
    bench = Bench(tmp_path).feed([GOOD[0], ODD[0][0]])
    bench.shard.idle(to_the_end=True)
    assert bench.outcomes == {"learned": 1, "dead_letter": 1}


def test_settings_fix_the_shape_from_the_first_record(tmp_path):
    bench = Bench(tmp_path, records__vector_length=4, records__label_type="text")
    bench.feed([ODD[0][0]] * 5 + [ODD[1][0]] * 5 + GOOD[:1])
    assert bench.outcomes == {"dead_letter": 10, "learned": 1}


def test_a_shape_that_contradicts_the_checkpoint_is_refused(tmp_path):
    Bench(tmp_path).feed(GOOD).checkpoint()
    with pytest.raises(StateConflict, match=r"vector_length is 5.*has 4.*--accept changed-settings"):
        Bench(tmp_path, records__vector_length=5)
    bench = Bench(tmp_path, accept=["changed-settings"], records__vector_length=5)
    assert bench.feed(labelled(5, width=5)).model().n_learned == 25
