"""The cycle of window, job, catch-up, trial and probation, driven as the daemon drives it."""

import numpy as np
import pytest

from stream_ecos import SECoSClassifier
from stream_ecos.learners.breeding import Result
from stream_ecos.storage.archive import pack, unpack
from stream_ecos.tuning.settings import TuningSettings
from stream_ecos.tuning.tuner import Tuner
from tests.synthetic import as_dicts, rings, snapshot

GOOD = SECoSClassifier().parameters
BAD = GOOD | {"max_nodes": 6, "relevance_rate": 0.0}


def tuner_with(parameters, **settings):
    tuner = Tuner(SECoSClassifier(**parameters), TuningSettings(**settings))
    feed(tuner, 1000)
    return tuner


def feed(tuner, rows):
    for _ in range(rows // 100):
        tuner.serve(*rings(100, seed=tuner.model.n_learned))


def offer(tuner, parameters, meanwhile=300):
    """Run a window, and answer its job with a challenger that has these parameters."""
    tuner.open_window(0)
    while not (job := tuner.take_job(0)):
        feed(tuner, 100)
    challenger = job.snapshot.adopting(SECoSClassifier(**parameters))
    challenger.learn(*job.window[:2])
    feed(tuner, meanwhile)
    tuner.finish_job(Result(challenger, parameters, []))
    while tuner.advance():
        pass
    return challenger


def next_verdict(tuner):
    last = tuner.decisions[-1:]
    while tuner.decisions[-1:] == last:
        feed(tuner, 100)
    return tuner.decisions[-1]["kind"], tuner.decisions[-1]["reason"]


def test_a_better_challenger_goes_live_having_learned_every_row_once():
    tuner = tuner_with(BAD)
    expected = tuner.model.adopting(SECoSClassifier(**GOOD))
    offer(tuner, GOOD)
    assert next_verdict(tuner) == ("promoted", "better")
    decision = tuner.decisions[-1]
    assert (decision["parameters"], decision["version"]) == (GOOD, 1)
    assert decision["challenger"]["loss"] < decision["live"]["loss"]
    assert next_verdict(tuner) == ("confirmed", "held_up")
    while expected.n_learned < tuner.model.n_learned:
        expected.learn_many(*rings(100, seed=expected.n_learned))
    assert snapshot(tuner.model) == snapshot(expected)


def test_a_worse_challenger_leaves_no_trace_on_the_live_model():
    tuner, untuned = tuner_with(GOOD), tuner_with(GOOD, enabled=False)
    offer(tuner, BAD)
    assert next_verdict(tuner) == ("rejected", "worse")
    feed(untuned, tuner.model.n_learned - 1000)
    assert snapshot(tuner.model) == snapshot(untuned.model)


def test_a_promoted_model_that_does_worse_is_rolled_back():
    tuner = tuner_with(GOOD | {"max_nodes": 30})
    former = tuner.model
    offer(tuner, GOOD)
    assert next_verdict(tuner) == ("promoted", "better")
    tuner.model.configure(max_nodes=2, hidden_rate=0.0)
    assert next_verdict(tuner) == ("rolled_back", "worse")
    assert (tuner.model, tuner.version) == (former, 2)
    assert former.n_learned == tuner.decisions[-1]["learned"]


def test_when_the_stream_runs_too_far_ahead_the_parameters_go_on_trial():
    tuner = tuner_with(BAD, backlog_rows=200)
    bred = offer(tuner, GOOD, meanwhile=500)
    assert next_verdict(tuner) == ("promoted", "better")
    assert tuner.decisions[-1]["caught_up"] is False
    assert tuner.model is not bred
    assert tuner.model.parameters == GOOD


@pytest.mark.parametrize("centre", [(6, 6, 6, 6), (1.2, -1.2, 0.5, 0.1)], ids=["apart", "beside the others"])
def test_a_challenger_that_has_lost_a_silent_class_is_rejected(centre):
    tuner = tuner_with(GOOD | {"max_nodes": 30})
    tuner.configure(max_nodes=4096)
    tuner.serve(np.random.default_rng(0).normal(centre, 0.02, (8, 4)), ["rare"] * 8)
    tuner.model.active_nodes = 1
    offer(tuner, GOOD).forget_class("rare")
    assert next_verdict(tuner) == ("rejected", "forgot_class")
    assert tuner.decisions[-1]["forgotten"] == ["rare"]


def test_the_margin_is_spent_only_once():
    tuner = tuner_with(GOOD, margin=0.03)
    tuner._record.margin_spent = 0.03
    offer(tuner, smaller := GOOD | {"max_nodes": 200})
    assert next_verdict(tuner)[0] == "rejected"
    tuner = tuner_with(GOOD, margin=0.5)
    offer(tuner, smaller)
    assert next_verdict(tuner) == ("promoted", "smaller")
    decision = tuner.decisions[-1]
    assert tuner._record.margin_spent == pytest.approx(
        decision["challenger"]["error"] - decision["live"]["error"]
    )


def test_the_phases_follow_in_order_and_a_change_by_hand_ends_them():
    tuner, phases = (
        tuner_with(GOOD | {"active_nodes": 1, "relevance_rate": 0}, population=10, generations=2),
        [],
    )
    for step in (lambda: tuner.open_window(0), lambda: feed(tuner, 1000)):
        phases.append(tuner.phase.name)
        step()
    job = tuner.take_job(0)
    for step in (lambda: tuner.finish_job(job.run()), tuner.advance, lambda: tuner.forget_class(1)):
        phases.append(tuner.phase.name)
        step()
    assert [*phases, tuner.phase.name] == ["idle", "collecting", "searching", "catching_up", "trial", "idle"]
    assert (tuner.version, tuner.model.classes, len(tuner.importances)) == (1, [0], 4)


def test_a_trial_goes_on_from_a_checkpoint():
    tuner = tuner_with(BAD)
    offer(tuner, GOOD)
    feed(tuner, 200)
    restored = Tuner.from_state(unpack(pack(tuner.to_state())), tuner.settings)
    assert next_verdict(restored) == next_verdict(tuner) == ("promoted", "better")
    assert snapshot(restored) == snapshot(tuner)


def test_late_labels_judge_the_answers_that_were_served_and_set_the_jobs_delay():
    """Both models would be right by the time each label comes, but only the challenger was when asked."""
    tuner = tuner_with(BAD)
    offer(tuner, GOOD)
    X, y = rings(600, seed=1)
    served = tuner.serve(X, [None] * 600)
    tuner.learn_late(X, y.tolist(), served.tickets())
    assert tuner.decisions[-1]["live"]["error"] == np.mean(np.array(served.predictions) != y)
    assert tuner.decisions[-1]["live"]["loss"] == pytest.approx(
        -np.log(served.probability_of(y.tolist())).mean()
    )

    tuner, waiting = tuner_with(GOOD), []
    tuner.open_window(0)
    for x, label in zip(as_dicts(rings(1040)[0]), rings(1040)[1].tolist(), strict=True):
        waiting.append(([x], [label], tuner.serve([x], [None]).tickets()))
        if len(waiting) > 40:
            tuner.learn_late(*waiting.pop(0))
    assert tuner.take_job(0).window.delays.tolist() == [*range(40)] + [40] * 960


@pytest.mark.parametrize(("labels", "reason"), [([], "idle"), ([0, 1] * 5, "tiny"), ([1] * 300, "one_class")])
def test_a_window_that_time_closes_is_skipped_if_it_cannot_be_used(labels, reason):
    tuner = tuner_with(GOOD)
    tuner.open_window(0)
    tuner.serve(rings(len(labels))[0], labels)
    assert (tuner.take_job(899), tuner.busy) == (None, True)
    assert (tuner.take_job(900), tuner.busy) == (None, False)
    assert [(event.kind, event.reason) for event in tuner.drain_events()] == [("skipped", reason)]


def quiet_tuner(**settings):
    """One whose next window is 10,000 rows away."""
    tuner = tuner_with(GOOD, **settings)
    feed(tuner, 39_000)
    tuner.open_window(0)
    tuner.fail_job("died")
    tuner.drain_events()
    feed(tuner, 1000)
    assert not tuner.need(0)
    return tuner


def test_windows_fall_due_by_time_and_by_rows():
    tuner = quiet_tuner()
    assert (tuner.need(3599), tuner.need(3600) > 0) == (0, True)
    feed(tuner, 9000)
    assert tuner.need(0) > 0


@pytest.mark.parametrize(("cooldown", "drifts"), [(500, 1), (5000, 0)])
def test_a_rise_in_loss_opens_a_window_early_but_not_within_the_cooldown(cooldown, drifts):
    tuner = quiet_tuner(drift_cooldown_rows=cooldown)
    tuner.serve(rings(500)[0], np.random.default_rng(1).integers(2, size=500).tolist())
    assert [event.kind for event in tuner.drain_events()] == ["drift"] * drifts
    assert bool(tuner.need(0)) == bool(drifts)
