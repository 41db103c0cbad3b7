import json
from itertools import groupby, pairwise

import numpy as np
import pytest

from stream_ecos import SECoSClassifier
from stream_ecos.errors import InputError
from stream_ecos_sim.corpus import CORPUS, read_corpus
from stream_ecos_sim.records import encode
from stream_ecos_sim.scenario import Phase, Scenario, bundled_scenarios, load_scenario, play


@pytest.fixture(scope="module")
def corpus():
    return read_corpus()


def events(corpus, **phase):
    return play(Scenario((Phase(**phase),)), corpus)[0].events


def test_accuracy_drops_with_each_new_speaker_and_recovers(corpus):
    assert CORPUS.stat().st_size < 4_000_000
    hits = np.array(SECoSClassifier().serve(corpus.matrix, corpus.labels).predictions) == corpus.labels
    ends = np.cumsum([len(list(rows)) for _, rows in groupby(corpus.column("speaker"))])
    for change, end in pairwise(ends[:4]):
        before, after, later = (hits[at : at + 300].mean() for at in (change - 300, change, end - 300))
        assert after < min(before, later) - 0.1


@pytest.mark.parametrize("name", bundled_scenarios())
def test_a_scenario_repeats_for_its_seed(corpus, name):
    first, second = (play(load_scenario(name), corpus) for _ in range(2))
    assert first == second
    assert all(stage.events for stage in first)


def test_another_seed_gives_another_stream(corpus):
    assert play(load_scenario("corrupt"), corpus, seed=1) != play(load_scenario("corrupt"), corpus)


def test_the_papers_sets_share_no_utterance_and_only_a_and_b_are_learned(corpus):
    stages = {stage.name: stage.events for stage in play(load_scenario("abc"), corpus)}
    utterances = corpus.column("utterance")
    a, b, c = ({utterances[event.row] for event in stages[name]} for name in ("A", "B", "C-after"))
    assert not (a & b or b & c or a & c)
    assert {corpus.labels[event.row] for event in stages["C-after"]} == {"IH", "EH", "AE"}
    assert [name for name in stages if any(event.label for event in stages[name])] == ["A", "B"]


def test_a_fade_hands_over_gradually(corpus):
    speakers = corpus.column("speaker")
    old = [speakers[e.row] == speakers[0] for e in events(corpus, fade_from=(1,), speakers=(2,), rows=3000)]
    np.testing.assert_allclose(np.reshape(old, (3, -1)).mean(axis=1), [5 / 6, 1 / 2, 1 / 6], atol=0.05)


def test_noise_changes_its_share_of_labels(corpus):
    wrong = [event.label != corpus.labels[event.row] for event in events(corpus, rows=5000, label_noise=0.2)]
    assert np.mean(wrong) == pytest.approx(0.2, abs=0.02)


def test_late_labels_follow_their_rows_and_all_arrive(corpus):
    records = [json.loads(value) for _, value in encode(corpus, events(corpus, rows=4, label_delay=2))]
    order = [(record["id"][-1], "label" in record) for record in records]
    assert "".join(place for place, _ in order) == "01203123"
    assert [labelled for _, labelled in order] == [False, False, False, True, False, True, True, True]
    assert records[0] == {"id": "1-0", "features": corpus.take([0]).rows()[0]}
    assert records[3] == {"id": "1-0", "label": corpus.labels[0]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[phase]]\nlabel_nois = 0.1", "did you mean label_noise"),
        ("[[phase]]\ncorrupt = 5", "<= 1"),
        ("[[phase", "cannot use"),
        ("[[phase]]\nspeakers = ['bob']", "no speaker 'bob'; the table has 8"),
        ("[[phase]]\nonly = ['ih']", "label 'ih'"),
        ("[[phase]]\nrepeat = 'A'", "not an earlier phase"),
        ("[[phase]]\n[[phase]]", "no rows are left for phase '2'"),
    ],
)
def test_a_mistake_in_a_scenario_is_named(corpus, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        play(load_scenario(str(tmp_path / "s.toml")), corpus)
