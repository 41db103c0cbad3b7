import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from stream_ecos import GARBFClassifier, load, save
from stream_ecos.errors import InputError

LABELS = ["warm", "cold", "cold"] * 30
COLUMNS = {
    "colour": ["red", "blue", "green"] * 29 + ["red", None, "green"],
    "id": [f"row {number}" for number in range(90)],
    "noise": np.random.default_rng(0).normal(size=90),
    "day": np.datetime64("2020-01-01", "ms") + np.arange(90).astype("timedelta64[D]"),
}


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame(COLUMNS), pd.DataFrame(COLUMNS).astype({"colour": "category"}), pl.DataFrame(COLUMNS)],
    ids=["pandas", "categorical", "polars"],
)
def test_a_frame_may_hold_categories_and_times(frame, tmp_path):
    save(GARBFClassifier(random_state=0).fit(frame, LABELS), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.score(frame[:87], LABELS[:87]) == 1
    assert model.feature_names_in_[model.feature_importances_.argmax()] == "colour"
    assert set(model.centroids_[model.centroid_labels_ == "warm", 0]) == {"red"}
    assert model.to_secos().predict_one({"colour": "red"}) == "warm"
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["colour", "noise"]])


def test_text_is_refused_by_a_model_that_was_fitted_to_numbers():
    model = GARBFClassifier(random_state=0).fit(pd.DataFrame({"a": COLUMNS["noise"]}), LABELS)
    with pytest.raises(ValueError, match="could not convert"):
        model.predict(pd.DataFrame({"a": ["red"]}))


def test_a_grid_search_runs_over_a_pipeline_whose_encoder_is_sparse():
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), GARBFClassifier(random_state=0))
    grid = GridSearchCV(pipeline, {"garbfclassifier__max_centroids": np.array([1, 3])}, cv=2)
    assert grid.fit(pd.DataFrame(COLUMNS)[["colour"]], LABELS).best_score_ > 0.95


def test_a_sparse_matrix_too_large_to_write_out_is_refused():
    with pytest.raises(InputError, match="TruncatedSVD"):
        GARBFClassifier().fit(sparse.csr_array((90, 10**7)), LABELS)


@pytest.mark.parametrize("name", ["centroids_", "centroid_labels_", "feature_importances_"])
def test_an_unfitted_model_says_so(name):
    with pytest.raises(NotFittedError):
        getattr(GARBFClassifier(), name)
