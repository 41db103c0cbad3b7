import pickle
from pathlib import Path

import numpy as np
import pytest

import stream_ecos
from stream_ecos import SECoSClassifier, load, save
from stream_ecos.errors import InputError
from stream_ecos.storage import archive
from stream_ecos.storage.archive import ArchiveError, pack, unpack
from stream_ecos.storage.models import model_from_tree, model_to_tree
from tests.synthetic import accuracy, row_loop, snapshot

KINDS = ["SECoSClassifier", "SECoSRegressor", "SelfOptimisingClassifier", "SelfOptimisingRegressor"]
SAVED = Path(__file__).parent / "saved"


def stream(start, stop):
    """Rows made by arithmetic alone, so that they are the same under any NumPy."""
    rows = [
        {"a": i * 0.618 % 1, ("b", 2): i * 0.414 % 1 * 1e6, "c": "xyé"[i % 3]} for i in range(start, stop)
    ]
    return rows, [int(x["a"] > 0.5) + int(x["c"] == "é") for x in rows]


def trained(kind):
    """The files in `saved` hold these models. Never rewrite those: add a folder for a new format."""
    model = getattr(stream_ecos, kind)()
    model.learn_many(*stream(0, 1500))
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_goes_on_exactly_as_the_original(kind, tmp_path):
    model = trained(kind)
    save(model, tmp_path / "model.secos")
    loaded = load(tmp_path / "model.secos")
    assert row_loop(loaded, *stream(1500, 1700)) == row_loop(model, *stream(1500, 1700))
    assert snapshot(loaded) == snapshot(model)
    assert [path.name for path in tmp_path.iterdir()] == ["model.secos"]


@pytest.mark.parametrize("kind", KINDS)
def test_models_saved_in_format_1_open_whole_and_go_on_learning(kind):
    model = load(SAVED / "format-1" / f"{kind}.secos")
    network = getattr(model, "model", model)
    assert (type(model).__name__, network.n_learned) == (kind, 1500)
    assert network.feature_names == [("b", 2), "a", "c"]
    assert set(network.node_table()["features"]["c"]) == set("xyé")
    rows, labels = stream(1500, 1700)
    assert accuracy(np.round(model.predict_many(rows).astype(float)), labels) > 0.97
    assert accuracy(np.round(row_loop(model, rows, labels)), labels) > 0.97


def test_models_saved_in_format_1_answer_as_release_0_1_did():
    rows = [*stream(1500, 1504)[0], {"a": 0.5, "c": "new"}]
    classifier, regressor = (load(SAVED / "format-1" / f"{kind}.secos") for kind in KINDS[:2])
    chances = [classifier.predict_proba_one(x)[1] for x in rows]
    assert chances == pytest.approx([0.021338, 0.998458, 0.998791, 0.999242, 0.743901], abs=1e-5)
    estimates = [regressor.predict_one(x) for x in rows]
    assert estimates == pytest.approx([0.226654, 0.938028, 1.000365, 0.998663, 0.819199], abs=1e-5)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-100], "cut short"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "checksum"),
        (lambda data: b"", "not saved by stream-ecos"),
        (lambda data: pickle.dumps(SECoSClassifier()), "not saved by stream-ecos"),
        (lambda data: pack({"kind": "save", "state": {}}), "unknown kind"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_with_the_cause(spoil, message, tmp_path):
    path = tmp_path / "model.secos"
    save(trained("SECoSClassifier"), path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ArchiveError, match=rf"model\.secos.*{message}"):
        load(path)


def test_a_later_format_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        data = pack({})
    with pytest.raises(ArchiveError, match="upgrade stream-ecos"):
        unpack(data)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path, model = tmp_path / "model.secos", SECoSClassifier()
    save(model, path)
    model.learn_one({"a": 1}, frozenset())
    with pytest.raises(InputError, match="cannot save frozenset"):
        save(model, path)
    assert load(path).n_learned == 0


def spoil_a_leaf(tree, rng):
    def leaves(branch):
        for key, value in branch.items():
            yield branch, key
            if isinstance(value, dict):
                yield from leaves(value)

    branch, key = (found := list(leaves(tree)))[rng.integers(len(found))]
    old = branch[key]
    if isinstance(old, np.ndarray) and old.size and rng.random() < 0.8:
        noise = np.frombuffer(rng.bytes(old.nbytes), old.dtype).reshape(old.shape)
        branch[key] = np.where(rng.random(old.shape) < rng.choice([0.02, 1]), noise, old)
    elif isinstance(old, np.ndarray | list) and rng.random() < 0.5:
        branch[key] = old[1:]
    else:
        odd = [None, -1, 0, 1, 7, 2**40, 2**63, 1e308, -1e308, "text", [], [[1]], {}, True]
        branch[key] = odd[rng.integers(len(odd))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_crafted_contents_are_refused_or_give_a_model_that_runs(kind, tries=300):
    rng, data, refused = np.random.default_rng(0), pack(model_to_tree(trained(kind))), 0
    for _ in range(tries):
        spoil_a_leaf(tree := unpack(data), rng)
        try:
            model = model_from_tree(unpack(pack(tree)))
        except ArchiveError:
            refused += 1
        else:
            assert len(model.test_then_train(*stream(0, 30))) == 30
    assert 0 < refused < tries
