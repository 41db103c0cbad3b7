import numpy as np
import pytest

from stream_ecos import SECoSClassifier, SECoSRegressor
from stream_ecos.service.http.description import MAP_NODES, describe


def test_the_map_parts_classes_that_noise_would_hide():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=4000)
    rows = random.normal(size=(4000, 20))
    rows[:, 7] += 6 * labels
    picture = describe(SECoSClassifier.from_prototypes(rows, labels), {})
    x, values = np.array(picture["map"]["x"]), np.array(picture["map"]["values"])
    assert len(x) <= MAP_NODES < picture["nodes"]
    assert abs(np.corrcoef(x, values == "1")[0, 1]) > 0.9


@pytest.mark.parametrize("learner", [SECoSClassifier, SECoSRegressor])
@pytest.mark.parametrize(
    "rows",
    [
        [{"a": 1}],
        [{"a": 1}] * 9,
        [{"a": 1e30}, {"a": 0.1}, {"b": 2}, {"a": None, "b": 3}],
        [{"colour": "red"}, {"colour": "blue", "flag": True}, {"flag": False}],
    ],
)
def test_odd_models_get_a_finite_map(learner, rows):
    model = learner()
    model.learn(rows, [i % 3 for i in range(len(rows))])
    places = describe(model, {})["map"]
    assert len(places["x"]) == model.n_nodes and np.isfinite([places["x"], places["y"]]).all()


def test_a_model_that_has_learned_nothing_has_no_map():
    assert describe(SECoSClassifier(), {})["map"] is None
