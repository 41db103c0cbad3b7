"""The rounded search, against true distances."""

import numpy as np
import pytest

from stream_ecos import SECoSClassifier
from stream_ecos.secos.kernels import layout


@pytest.mark.parametrize("kind", ["heavy tails", "drift", "shrinking", "ties", "gaps and categories"])
def test_the_rounded_search_finds_the_nearest_node(kind):
    rng, time = np.random.default_rng(0), np.arange(30_000)[:, None]
    X = {
        "heavy tails": rng.standard_t(1.5, (len(time), 5)),
        "drift": rng.normal(size=(len(time), 5)) + time * [0, 0.01, 1, -1e3, 0],
        "shrinking": rng.normal(size=(len(time), 5)) * np.where(time < 100, 1e3, 1),
        "ties": rng.integers(3, size=(len(time), 5)) * 1.0,
        "gaps and categories": np.where(
            rng.random((len(time), 5)) < 0.1, np.nan, rng.normal(size=(len(time), 5))
        ),
    }[kind]
    rows = [dict(enumerate(row)) for row in X.tolist()]
    if kind == "gaps and categories":
        rows = [
            row | {"shop": f"shop{shop}"}
            for row, shop in zip(rows, rng.integers(30, size=len(X)), strict=True)
        ]
    model = SECoSClassifier()
    model.learn_many(rows[:-200], rng.integers(3, size=len(X) - 200))
    net, inputs = model.network.net, slice(model.network.net.state["n_inputs"])
    for row in rows[-200:]:
        work, _ = model.network.working(model.reading.one(row, False).cells)
        value, scale, absent = work.per_input[[layout.VALUE, layout.SCALE, layout.ABSENT], inputs]
        gaps = np.minimum(
            np.abs(net.incoming[: model.n_nodes, inputs] - value), net.input_table[layout.CAP, inputs]
        )
        distances = np.sort(np.where(np.isnan(gaps), absent, gaps) @ scale)
        found = work.per_active[layout.DISTANCE, :16]
        assert found[0] == pytest.approx(distances[0], rel=1e-4)
        assert found.mean() == pytest.approx(distances[:16].mean(), rel=0.03)
