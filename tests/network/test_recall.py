"""The adaptive forward pass, against the same formulas in NumPy."""

import numpy as np
import pytest
from scipy.special import softmax

from stream_ecos import SECoSClassifier
from stream_ecos.network import layout


@pytest.mark.parametrize(("nodes", "features", "classes"), [(20, 3, 2), (65, 17, 5), (700, 40, 18)])
def test_the_nearest_nodes_vote_and_the_linear_model_joins_them(nodes, features, classes):
    rng = np.random.default_rng(nodes)
    y = rng.integers(classes, size=2020)
    X = (rng.normal(size=(classes, features))[y] + rng.normal(0, 3, (len(y), features))) * 50 + 1000
    model = SECoSClassifier(max_nodes=nodes)
    model.learn_many(X[:2000], y[:2000])
    learned, state = model.network.learned, model.network.state
    table, columns = learned["feature_table"], learned["features"]
    assert model.n_nodes == nodes

    for x, probabilities in zip(X[2000:], model.predict_proba_many(X[2000:]), strict=True):
        held = (x - columns["origin"]) * columns["factor"]
        distances = np.abs(learned["incoming"] - held) @ (table[layout.RELEVANCE] * table[layout.INVERSE])
        active = np.argsort(distances, kind="stable")[:16]
        near = distances[active]
        shares = learned["nodes"]["mass"][active] * (near + 0.02 * near[-1]) ** -state["sharpness"]
        vote = shares / shares.sum() @ learned["outgoing"][active]
        standard = np.clip((held - table[layout.CENTRE]) * table[layout.INVERSE], -5, 5)
        linear = learned["linear"][0] + standard @ learned["linear"][1:]
        expected = softmax(state["vote_weight"] * np.log(vote + 0.02) + state["linear_weight"] * linear)
        assert model.network.working(x).active.tolist() == active.tolist()
        np.testing.assert_allclose(probabilities, expected, atol=1e-3)
