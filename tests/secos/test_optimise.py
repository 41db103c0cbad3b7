import numpy as np
import pytest

from stream_ecos import SECoSClassifier, SECoSRegressor, optimise
from stream_ecos.errors import InputError
from stream_ecos.evolution.genetic import Genome
from stream_ecos.secos import objectives
from stream_ecos.secos.optimise import encoded
from tests.synthetic import accuracy, as_dicts, blobs, rings, snapshot

X, Y = blobs(900)
X = (X - X.min()) / np.ptp(X)
TRAIN, TEST = (X[300:700], Y[300:700]), (X[700:], Y[700:])


def started(model):
    model.learn_many(X[:300], Y[:300])
    return model


def test_eq_5_and_6_on_an_example_worked_out_on_paper():
    """The row at 0.8 becomes a node. The one at 0.21 only moves one. The test row at 0.25 is then wrong."""
    model = SECoSClassifier.paper()
    model.learn_many(np.array([[0.2]]), ["low"])
    train = np.array([[0.21], [0.8]]), ["low", "high"]
    test = np.array([[0.1], [0.25], [0.7], [0.9]]), ["low", "high", "high", "high"]
    examples, is_train = encoded(model, train, test)
    objective = objectives.PaperObjective(model.network, examples, is_train, size_weight=3)
    score = objective.score(Genome((0.5, 0.1, 0.5, 0.5, 0, 0), np.array([0.1, 0.2])))
    assert score == (pytest.approx(1 / (1 + 0) + 1 / (1 + 1 / 4) + 3 / (1 + 1 / 2)), 2)


@pytest.mark.parametrize("make", [SECoSClassifier.paper, SECoSClassifier, SECoSRegressor])
def test_the_result_depends_on_the_seed_alone_and_the_model_is_untouched(make):
    model = started(make())
    before = snapshot(model)
    one, other, reseeded = (
        optimise(model, TRAIN, TEST, 8, 5, seed, threads) for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert (one.history, snapshot(one.model)) == (other.history, snapshot(other.model))
    assert one.history != reseeded.history
    assert snapshot(model) == before
    assert (one.model.n_learned, one.model.parameters) == (700, one.params)
    assert np.all(np.diff([generation.best_fitness for generation in one.history]) >= 0)


@pytest.mark.parametrize("fitness", ["paper", "stream"])
@pytest.mark.parametrize("max_nodes", [60, 10_000])
def test_shared_distances_change_no_score(monkeypatch, fitness, max_nodes):
    model = started(SECoSClassifier.paper(max_nodes=max_nodes))
    shared = optimise(model, TRAIN, TEST, 10, 4, fitness=fitness)
    monkeypatch.setattr(objectives, "_MOST_SHARED", 0)
    assert optimise(model, TRAIN, TEST, 10, 4, fitness=fitness).history == shared.history


def test_the_papers_winner_is_the_network_that_was_scored():
    model = started(SECoSClassifier.paper())
    result = optimise(model, TRAIN, TEST)
    errors = [1 - accuracy(result.model.predict_many(rows), labels) for rows, labels in (TRAIN, TEST)]
    growth = abs(result.model.n_nodes - model.n_nodes) / 400
    assert len(result.history) == 20
    assert result.history[-1].best_fitness == pytest.approx(sum(1 / (1 + e) for e in (*errors, growth)))


def test_a_streams_fitness_is_the_log_loss_of_the_answers_as_they_were_served():
    model = started(SECoSClassifier())
    delays = np.minimum(np.arange(600) % 37, np.arange(600))

    def served_loss(learner):
        losses = []
        for turn in range(600):
            for row in np.flatnonzero(np.arange(600) - delays == turn):
                if row >= 400:
                    losses.append(
                        -np.log(learner.predict_proba_one(as_dicts(X[300 + row, None])[0])[Y[300 + row]])
                    )
            learner.learn(X[300 + turn, None], [Y[300 + turn]], None, [delays[turn]])
        return np.mean(losses)

    start = model.copy()
    examples = start.encode(X[300:], Y[300:], None, delays)
    objective = objectives.StreamObjective(start.network, examples, np.arange(600) < 400, 0, model.max_nodes)
    changed = model.clone({"active_nodes": 4}, include_attributes=True)
    genome = Genome(tuple(changed.parameters[name] for name in objective.genes), np.zeros(0))
    expected = 1 - served_loss(changed) / served_loss(model) - objective.change_cost
    assert objective.score(genome).fitness == pytest.approx(expected)


def test_a_heavier_size_term_gives_a_smaller_network():
    light, heavy = (optimise(SECoSClassifier(), rings(1000), rings(1000, 1), size_weight=w) for w in (0, 0.1))
    assert heavy.history[-1].nodes < light.history[-1].nodes / 2


def test_the_last_runs_best_starts_in_the_population():
    good = SECoSClassifier().parameters
    bad = SECoSClassifier(relevance_rate=0, active_nodes=1, learning_rate_one=1, error_threshold=1)
    result = optimise(bad, rings(500), rings(1000, seed=1), population=2, generations=1, also_try=good)
    assert result.params == good


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, TEST), "must each be a pair"),
        ((TRAIN, (X[:2], [None, None])), "test set has no labelled rows"),
        ((TRAIN, (X[:, :2], Y)), "columns do not cover"),
        ((TRAIN, TEST, 1), "population of 2 or more"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        optimise(started(SECoSClassifier()), *arguments)
