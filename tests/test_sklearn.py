import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import stream_ecos
from stream_ecos.sklearn import SECoSClassifier, SECoSRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [SECoSClassifier, SECoSRegressor])
def test_scikit_learns_checks_pass(kind):
    results = check_estimator(kind(), on_fail=None)
    assert {
        one["check_name"]: str(one["exception"])[:300] for one in results if one["status"] == "failed"
    } == {}
    check_dataframe_column_names_consistency(kind.__name__, kind())


def orders(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "shop": rng.choice(["north", "south", None], rows),
            "store": rng.integers(100, 104, rows),
            "sum": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(3, 1, rows)),
            "at": pd.date_range("2026-01-01", periods=rows, freq="min"),
        }
    )
    return frame, np.where((frame["shop"] == "north") != (frame["store"] % 2 == 0), "late", "fine")


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_a_mixed_frame_gives_the_river_estimators_answers(convert):
    frame, y = orders(1200)
    X, kinds = convert(frame), {"store": "category"}
    model, twin = SECoSClassifier(kinds=kinds), stream_ecos.SECoSClassifier(kinds=kinds)
    model.partial_fit(X[:500], y[:500]).partial_fit(X[500:1000], y[500:1000])
    twin.learn_many(frame[:1000], y[:1000])
    expected = twin.predict_proba_many(frame[1000:])[model.classes_]
    assert model.predict_proba(X[1000:]) == pytest.approx(expected.to_numpy(), abs=1e-6)
    assert model.score(X[1000:], y[1000:]) > 0.9


def test_a_grid_search_takes_a_mixed_frame():
    frame, y = orders(600)
    search = GridSearchCV(SECoSRegressor(), {"kinds": [{"store": "ignore"}, {"store": "category"}]}, cv=2)
    assert search.fit(frame, y == "late").best_params_ == {"kinds": {"store": "category"}}
