"""The kernels under the paper's rules, against a plain NumPy network."""

import numpy as np
import pytest

from stream_ecos import SECoSClassifier, SECoSRegressor
from tests.reference import Reference
from tests.secos.kernels.test_equations import weights

SETTINGS = [
    {},
    {
        "sensitivity_threshold": 0.8,
        "error_threshold": 0.4,
        "learning_rate_one": 0.1,
        "learning_rate_two": 0.9,
    },
    {"aggregation_distance": 0.2, "aggregation_difference": 0.3},
]


def clusters(seed, features, classes, low):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(classes), rng.integers(classes, size=400)])
    X = np.clip(rng.uniform(low, 1, (classes, features))[y] + rng.normal(0, 0.15, (len(y), features)), low, 1)
    X[[50, 90]] = 0
    return X, y


def assert_same_network(model, reference):
    incoming, outgoing = weights(model)
    assert model.n_nodes == reference.n > 2
    np.testing.assert_allclose(incoming, reference.incoming[: reference.n], atol=1e-5)
    np.testing.assert_allclose(outgoing, reference.outgoing[: reference.n], atol=1e-5)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(("features", "classes", "low"), [(5, 2, 0), (78, 19, 0), (17, 3, -0.2)])
def test_the_classifier_grows_the_same_network(settings, features, classes, low):
    X, y = clusters(1, features, classes, low)
    model = SECoSClassifier.paper(**settings)
    reference, expected = Reference(features, classes, model.parameters), []
    for x, label in zip(X, y, strict=True):
        expected.append(reference.recall(x)[3] if reference.n else np.zeros(classes))
        reference.learn(x, np.eye(classes)[label])
    predictions, answered = model.test_then_train(X, y), np.any(expected, axis=1)
    assert predictions[answered].tolist() == np.argmax(expected, axis=1)[answered].tolist()
    assert_same_network(model, reference)


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_network_for_one_phoneme_grows_the_same_way(settings):
    X, y = clusters(2, 26, 4, 0)
    model = SECoSRegressor.paper(**settings)
    reference = Reference(26, 1, model.parameters, classify=False)
    for x, label in zip(X, y, strict=True):
        reference.learn(x, np.array([label == 0], float))
    model.learn_many(X, y == 0)
    assert_same_network(model, reference)
    np.testing.assert_allclose(model.predict_many(X), [reference.recall(x)[3][0] for x in X], atol=1e-5)
