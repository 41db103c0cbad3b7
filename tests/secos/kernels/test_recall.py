"""The adaptive forward pass, against the same formulas in NumPy."""

import numpy as np
import pytest
from scipy.special import softmax

from stream_ecos import SECoSClassifier
from stream_ecos.secos.kernels import layout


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
        assert model.network.working(x).active[:16].tolist() == active.tolist()
        np.testing.assert_allclose(probabilities, expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["heavy tails", "drift", "shrinking", "ties"])
def test_the_rounded_search_finds_the_nearest_node(kind):
    rng, time = np.random.default_rng(0), np.arange(30_000)[:, None]
    X = {
        "heavy tails": rng.standard_t(1.5, (len(time), 5)),
        "drift": rng.normal(size=(len(time), 5)) + time * [0, 0.01, 1, -1e3, 0],
        "shrinking": rng.normal(size=(len(time), 5)) * np.where(time < 100, 1e3, 1),
        "ties": rng.integers(3, size=(len(time), 5)) * 1.0,
    }[kind]
    model = SECoSClassifier()
    model.learn_many(X[:-200], rng.integers(3, size=len(X) - 200))
    learned = model.network.learned
    for x in X[-200:]:
        work = model.network.working(x)
        value, scale = work.per_feature[[layout.VALUE, layout.SCALE], :5]
        distances = np.sort(np.abs(learned["incoming"] - value) @ scale)
        found = work.per_active[layout.DISTANCE, :16]
        assert found[0] == pytest.approx(distances[0], rel=1e-4)
        assert found.mean() == pytest.approx(distances[:16].mean(), rel=0.03)
