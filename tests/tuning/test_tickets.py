import msgspec
import numpy as np
import pytest

from stream_ecos.learners.tasks import CLASSIFY
from stream_ecos.tuning.tickets import Served, Ticket, as_served


def stored(tickets):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(tickets), type=list[Ticket])


@pytest.mark.parametrize("n_classes", [2, 8, 40])
def test_a_ticket_gives_back_the_likeliest_classes_and_the_positive_one(n_classes):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(n_classes), 50)
    classes, best = list(range(n_classes)), probabilities.argmax(axis=1).tolist()
    served = Served(best, probabilities, classes, version=0, learned=7, positive=1)
    answers = as_served(stored(served.tickets()), classes)
    assert answers.predictions == best
    for labels in (best, [1] * 50):
        assert np.array_equal(answers.probability_of(labels), served.probability_of(labels))
    assert answers.probabilities.sum(axis=1) == pytest.approx(1)


def test_a_ticket_keeps_a_regressors_interval():
    bounds = {"low": np.array([np.nan, 1.0])}
    served = Served([None, 2.0], np.empty((2, 0)), [], extras=bounds, version=0, learned=[0, 1])
    answers = as_served(stored(served.tickets()), None)
    assert answers.predictions == [None, 2.0]
    assert np.array_equal(answers.extras["low"], bounds["low"], equal_nan=True)


def test_a_ticket_of_format_1_has_a_prediction_but_no_loss():
    answers = as_served(stored([[12, "a", 0, None]]), ["a"])
    assert answers.predictions == ["a"]
    assert np.isnan(CLASSIFY.losses(answers, ["a"])).all()
