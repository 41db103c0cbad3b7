"""Whatever arrives, nothing crashes and every record lands in one outcome. FUZZ_EXAMPLES sets the effort."""

import contextlib
import json
import os
import tempfile

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_ecos.service.checkpoints.manifest import Manifest
from stream_ecos.service.checkpoints.store import StateError
from stream_ecos.service.models.live import LiveModel
from stream_ecos.storage.archive import pack, unpack
from tests.service.samples import Bench, labelled, with_late_labels

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=3)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
)
rows = st.lists(st.floats() | scalars, min_size=2, max_size=3) | st.dictionaries(
    st.sampled_from("ab"), scalars
)
ids, labels = st.integers(0, 3) | scalars, st.sampled_from(["a", "b", 1, 2.5]) | scalars
documents = (
    st.fixed_dictionaries({}, optional={"id": ids, "features": rows, "label": labels})
    | st.fixed_dictionaries(
        {"labels": st.lists(labels, min_size=2, max_size=2), "ids": st.lists(ids, min_size=2, max_size=2)},
        optional={"features": st.lists(rows, min_size=2, max_size=2)},
    )
    | st.dictionaries(st.sampled_from(["id", "ids", "features", "label", "labels", "width"]), anything)
)
packed = st.fixed_dictionaries({"features": st.binary(max_size=16)}, optional={"width": ids, "label": labels})


@st.composite
def damaged(draw, encoded):
    data = draw(encoded)
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=2)) + data[at + draw(st.integers(0, 2)) :]


@pytest.mark.parametrize(
    "given_settings",
    [
        {},
        {"records__format": "msgpack", "model__per": "key"},
        {"records__layout": "flat"},
        {"model__learner": "secos-regressor"},
        {"model__learner": "ga-rbf"},
    ],
    ids=str,
)
@fuzz
@given(data=st.data())
def test_outcomes_add_up_and_the_checkpoint_opens(given_settings, data):
    if "records__format" in given_settings:
        encoded = (documents | packed).map(msgspec.msgpack.encode)
    else:
        encoded = documents.map(lambda document: json.dumps(document).encode())
    values = data.draw(st.lists(encoded | damaged(encoded) | st.none(), min_size=5, max_size=25))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, **given_settings).feed(values, [b"%d" % (i % 2) for i in range(len(values))])
        bench.shard.idle(to_the_end=True)
        assert sum(bench.outcomes.values()) == len(values)
        labels = (
            bench.account.dead_letters.total()
        )  # these have a letter each, whatever their record's outcome
        assert (
            len(bench.dead_letters) - labels
            <= bench.outcomes.get("dead_letter", 0)
            <= len(bench.dead_letters)
        )
        bench.checkpoint()
        restored = Bench(folder, **given_settings)
        assert all(
            restored.model(key).n_learned == bench.model(key).n_learned for key in bench.shard.models.keys
        )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    bench = Bench(folder).feed(with_late_labels(labelled(60), 5)[:-3]).checkpoint()
    return (
        bench.settings,
        bench.shard.models.get(None).encode(),
        next(folder.glob("all/*.manifest")).read_bytes(),
    )


def crafted(data, original):
    """An archive with a true checksum, but one value changed or removed."""
    tree = branch = unpack(original)
    key = data.draw(st.sampled_from(sorted(branch)))
    while isinstance(branch[key], dict) and branch[key] and data.draw(st.integers(0, 9)) < 9:
        branch = branch[key]
        key = data.draw(st.sampled_from(sorted(branch)))
    value = branch.pop(key)
    if isinstance(value, np.ndarray) and value.size and data.draw(st.booleans()):
        wild = np.array(data.draw(st.sampled_from([-1, 0, 99, 2**31 - 1, -(2**31)]))).astype(value.dtype)
        value.flat[data.draw(st.integers(0, value.size - 1))] = wild
        branch[key] = data.draw(st.sampled_from([value, value[1:], value.ravel(), value.astype("<i8")]))
    elif data.draw(st.integers(0, 9)) < 9:
        branch[key] = data.draw(anything)
    return pack(tree)


@fuzz
@given(data=st.data())
def test_a_crafted_checkpoint_is_refused_or_works(saved, data):
    given_settings, model, manifest = saved
    with contextlib.suppress(StateError):
        assert Manifest.decode(crafted(data, manifest)).encode()
    try:
        live = LiveModel.decode(crafted(data, model), given_settings.optimiser)
    except StateError:
        return
    assert len(live.steered.serve(np.eye(4), ["a", "b", None, "new"]).predictions) == 4
