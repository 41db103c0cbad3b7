import copy
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from stream_ecos import GARBFClassifier, load, save
from stream_ecos.storage.archive import ArchiveError, pack, unpack
from stream_ecos.storage.models import model_from_tree, model_to_tree
from tests.rbf.test_stream import quick, state, untidy

SAVED = Path(__file__).parent / "saved"
X, Y = load_iris(return_X_y=True, as_frame=True)


def save_examples(version):
    """Run by hand for a release that changes the format. Earlier examples stay as they are."""
    save(GARBFClassifier(random_state=0).fit(X, Y), SAVED / f"classifier-{version}.secos")
    model = quick(window=100)
    model.learn(*untidy(300))
    save(model, SAVED / f"stream-{version}.secos")


def through_a_file(model, folder):
    save(model, folder / "model")
    return load(folder / "model")


@pytest.mark.parametrize(
    "classes", [[3, 5, 8], ["é", "", "0"], [True, False, True], np.array(["a", "b", "c"], object)]
)
def test_a_classifier_comes_back_the_same(tmp_path, classes):
    model = GARBFClassifier(generations=np.int64(2), random_state=0).fit(X, np.asarray(classes)[Y])
    loaded = through_a_file(model, tmp_path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert (loaded.get_params(), loaded.history_) == (model.get_params(), model.history_)
    assert list(loaded.feature_names_in_) == list(X.columns)


def test_an_unfitted_classifier_comes_back_unfitted(tmp_path):
    with pytest.raises(NotFittedError):
        through_a_file(GARBFClassifier(random_state=np.random.RandomState(0)), tmp_path).predict(X)


@pytest.mark.parametrize("stop", [0, 1, 100, 420])
def test_a_stream_classifier_resumes_as_if_it_had_never_stopped(tmp_path, stop):
    rows, labels = untidy(700)
    model = quick()
    model.learn(rows[:stop], labels[:stop])
    loaded = through_a_file(model, tmp_path)
    for each in (model, loaded):
        each.learn(rows[stop:], labels[stop:])
    assert state(loaded) == state(model)


def test_models_saved_by_version_0_1_still_open():
    assert load(SAVED / "classifier-0.1.secos").score(X, Y) > 0.95
    model = load(SAVED / "stream-0.1.secos")
    assert model.n_learned == 272
    assert model.predict_one({"a": 6.0, "b": 0.0, "colour": "r"}) == 0
    model.learn(*untidy(300))


def arrays_in(tree, path=()):
    for key, value in tree.items():
        if isinstance(value, np.ndarray):
            yield (*path, key)
        elif isinstance(value, dict):
            yield from arrays_in(value, (*path, key))


@pytest.mark.parametrize("name", ["classifier", "stream"])
def test_an_array_of_the_wrong_shape_type_or_range_is_refused(name):
    good = unpack((SAVED / f"{name}-0.1.secos").read_bytes())
    paths = list(arrays_in(good))
    assert len(paths) >= 8
    for *parents, key in paths:
        faults = [lambda a: a[1:], lambda a: a[..., None], lambda a: np.zeros(a.shape, np.int32)]
        if key in ("columns", "owners", "labels"):
            faults += [lambda a: a + 1000, lambda a: a - 1000]
        elif key not in ("rows", "support"):
            faults.append(lambda a: a * np.nan)
        for fault in faults:
            branch = tree = copy.deepcopy(good)
            for parent in parents:
                branch = branch[parent]
            branch[key] = fault(branch[key])
            with pytest.raises(ArchiveError):
                model_from_tree(tree)


@pytest.mark.parametrize(
    "fault",
    [
        lambda state: state.update(version=2),
        lambda state: state["classes"]["labels"].pop(),
        lambda state: state.update(reading=quick().to_state()["reading"]),
        lambda state: state["parameters"].update(window=5),
        lambda state: state["online"]["window"].update(cursor=-1),
        lambda state: state["online"]["window"].update(cursor=3),
    ],
)
def test_a_stream_state_that_contradicts_itself_is_refused(fault):
    model = quick()
    model.learn(*untidy(50))
    tree = unpack(pack(model_to_tree(model)))
    fault(tree["state"])
    with pytest.raises(ArchiveError):
        model_from_tree(tree)
