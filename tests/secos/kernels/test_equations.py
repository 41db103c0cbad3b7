"""The paper's equations, each on an example small enough to work out on paper."""

import numpy as np
import pytest
from scipy.spatial.distance import braycurtis

from stream_ecos import SECoSClassifier, SECoSRegressor

NODE, NEAR = {"a": 0.2, "b": 0.6}, {"a": 0.3, "b": 0.5}  # D = (0.1 + 0.1) / (0.5 + 1.1) = 0.125


def weights(model):
    net, nodes = model.network.net, slice(model.n_nodes)
    return net.incoming[nodes, : net.state["n_inputs"]], net.outgoing[nodes, : net.state["n_outputs"]]


def one_node(target=1.0, **parameters):
    model = SECoSRegressor.paper(**parameters)
    model.learn_one(NODE, target)
    return model


def test_eq_1_the_output_is_the_weight_times_one_minus_the_distance():
    assert one_node(0.8).predict_one(NEAR) == pytest.approx(0.8 * 0.875)


def test_eq_2_is_the_sum_of_differences_over_the_sum_of_sums():
    assert one_node().novelty_one(NEAR) == pytest.approx(0.125)


@pytest.mark.parametrize("low", [0, -0.3])
def test_eq_2_is_the_bray_curtis_distance(low):
    for node, x in np.random.default_rng(0).uniform(low, 1, (20, 2, 37)):
        model = SECoSRegressor.paper()
        model.learn_many(node[None], [1])
        assert model.novelty_one(dict(enumerate(x))) == pytest.approx(min(braycurtis(node, x), 1), rel=1e-5)


def test_eq_2_takes_zero_over_zero_as_zero():
    model = SECoSRegressor.paper()
    model.learn_one({"a": 0.0}, 1)
    assert model.predict_one({"a": 0.0}) == 1


def test_eq_3_moves_the_winner_toward_the_row():
    model = one_node(error_threshold=0.2, learning_rate_one=0.25)
    model.learn_one(NEAR, 1)
    np.testing.assert_allclose(weights(model)[0], [[0.2 + 0.25 * 0.1, 0.6 - 0.25 * 0.1]], rtol=1e-6)


@pytest.mark.parametrize(("desired", "error"), [(0.85, 0.15), (0.6, -0.1)])
def test_eq_4_moves_the_output_by_desired_minus_calculated(desired, error):
    model = one_node(0.8, error_threshold=0.2, learning_rate_two=0.4)  # answers 0.7
    model.learn_one(NEAR, desired)
    np.testing.assert_allclose(weights(model)[1], [[0.8 + 0.4 * 0.875 * error]], rtol=1e-6)


@pytest.mark.parametrize(
    ("sensitivity", "error", "nodes"), [(0.87, 0.13, 1), (0.88, 0.13, 2), (0.87, 0.12, 2)]
)
def test_a_node_is_added_below_the_sensitivity_or_above_the_error_threshold(sensitivity, error, nodes):
    model = one_node(sensitivity_threshold=sensitivity, error_threshold=error)
    model.learn_one(NEAR, 1)
    assert model.n_nodes == nodes


def test_a_new_class_adds_a_column_and_leaves_old_outputs_as_they_were():
    model = SECoSClassifier.paper()
    model.learn_one(NODE, "x")
    model.learn_one(NEAR, "y")
    incoming, outgoing = weights(model)
    np.testing.assert_allclose(incoming, [[0.2, 0.6], [0.3, 0.5]], rtol=1e-6)
    assert outgoing.tolist() == [[1, 0], [0, 1]]


def test_a_new_feature_leaves_old_answers_as_they_were():
    model = one_node(0.8)
    model.learn_one({"a": 0.9, "b": 0.05, "c": 0.9}, 0)
    assert model.feature_names == ["a", "b", "c"]
    assert model.predict_one(NEAR) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("distance", "difference", "merges"), [(0.13, 0.21, 1), (0.12, 0.21, 0), (0.13, 0.19, 0)]
)
def test_aggregation_averages_nodes_within_both_thresholds(distance, difference, merges):
    model = one_node(0.8, aggregation_distance=distance, aggregation_difference=difference)
    model.learn_one(NEAR, 1)
    assert model.counters == {"added": 2, "merged": merges, "evicted": 0}
    if merges:
        np.testing.assert_allclose(np.hstack(weights(model)), [[0.25, 0.55, 0.9]], rtol=1e-6)


def test_many_of_n_averages_the_active_nodes_by_activation():
    model = SECoSRegressor.paper(active_nodes=2)
    model.learn_many(np.array([[0.2], [0.6]]), [1, 0.5])
    near, far = 1 - 0.1 / 0.5, 1 - 0.3 / 0.9
    assert model.predict_one({0: 0.3}) == pytest.approx((near**2 + 0.5 * far**2) / (near + far))


def test_at_the_budget_a_new_node_replaces_the_one_longest_without_a_win():
    model = SECoSRegressor.paper(max_nodes=2)
    model.learn_many(np.array([[0.1], [0.4], [0.1], [0.9]]), [1, 1, 1, 1])
    assert model.node_table()["features"][0] == pytest.approx([0.1, 0.9])
