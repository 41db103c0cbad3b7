import json

import numpy as np
import pandas as pd
import pytest

from stream_ecos import SECoSClassifier, SECoSRegressor
from tests.synthetic import rings

X, Y = rings(3000)
FRAME = pd.DataFrame(X * [1000, 0.001, 1, 1] + [5000, 0, 0, 0], columns=["east", "north", "noise", "hum"])
ROW = {"east": 5600.0, "north": 0.0, "noise": 0.0, "hum": 0.0}


@pytest.fixture(scope="module")
def model():
    model = SECoSClassifier()
    model.learn_many(FRAME, np.array(["inner", "ring"])[Y])
    return model


def test_relevances_pick_out_the_features_that_matter(model):
    relevances = model.feature_relevances
    assert sum(relevances.values()) == pytest.approx(1)
    assert relevances["east"] + relevances["north"] > 0.9


def test_an_explanation_names_the_nodes_and_features_behind_the_prediction(model):
    report = json.loads(json.dumps(model.explain_one(ROW), allow_nan=False))
    leader, feature = report["nodes"][0], report["features"][0]
    assert report["prediction"] == leader["label"] == "ring"
    assert feature["feature"] == "east"
    assert feature["node_value"] == model.node_table()["features"]["east"][leader["node"]]
    assert all(word in model.debug_one(ROW) for word in ("'ring'", "east", "5600", str(leader["node"])))


def test_novelty_needs_no_labels_and_rises_with_distance(model):
    scores = [model.novelty_one(ROW | {"east": east}) for east in (5600, 6500, 20_000)]
    assert scores == sorted(scores)
    assert scores[0] < 0.7 < 0.95 < scores[2] < 1 == SECoSClassifier().novelty_one(ROW)


def test_the_node_table_is_in_the_users_units():
    model = SECoSRegressor()
    model.learn_many([{"metres": 1500.0, "kind": "road"}, {"metres": 90_000.0, "kind": "rail"}], [3.5, 1200])
    table = model.node_table()
    assert table["features"]["metres"] == pytest.approx([1500, 90_000])
    assert table["features"]["kind"].tolist() == ["road", "rail"]
    assert table["target"][1] == pytest.approx(1200)
