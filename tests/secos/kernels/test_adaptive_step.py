"""One step of the adaptive rules, against the manual's formulas in NumPy, with gradients taken numerically."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

from stream_ecos import SECoSClassifier
from stream_ecos.secos.kernels import layout as L

FEATURES, CLASSES, ROWS = 7, 5, 900


def weights_of(model):
    """Copies, in float64, of all that the network has learned."""
    net, n = model.network.net, model.n_nodes
    inputs = slice(net.state["n_inputs"])
    arrays = {
        "table": net.input_table[:, inputs],
        "incoming": net.incoming[:n, inputs],
        "outgoing": net.outgoing[:n, :CLASSES],
        "mass": net.nodes["mass"][:n],
        "directions": net.directions[: FEATURES + 1, : CLASSES - 1],
        "lines": net.lines[: FEATURES + 1, :, :CLASSES],
        "curves": net.curves[: 16 * FEATURES, :, :CLASSES],
        "hidden": net.hidden[L.MEAN, : 16 * FEATURES],
        "readout": net.readout[L.MEAN, :CLASSES],
        "mixer": net.mixer[:, : L.MIX],
        "counts": net.classes["weight"][:CLASSES],
        "origin": net.inputs["origin"][:FEATURES],
        "factor": net.inputs["factor"][:FEATURES],
        "sharpness": net.state["sharpness"],
    }
    return SimpleNamespace(**{name: np.array(array, float) for name, array in arrays.items()})


def recall(w, x, active=None, floor=None):
    held = (x - w.origin) * w.factor
    held = np.append(held, w.directions[0] + held @ w.directions[1:])
    distances = np.abs(w.incoming - held) @ (w.table[L.RELEVANCE] * w.table[L.INVERSE])
    active = np.argsort(distances, kind="stable")[:16] if active is None else active
    floor = floor or 0.02 * distances[active[-1]]
    shares = w.mass[active] * (distances[active] + floor) ** -w.sharpness
    shares /= shares.sum()
    vote = shares @ w.outgoing[active]

    standard = np.clip((held - w.table[L.CENTRE]) * w.table[L.INVERSE], -5, 5)[:FEATURES]
    hats = np.maximum(1 - np.abs((standard[:, None] + 5) * 1.3 - np.arange(16)), 0)
    line = np.append(1, standard)
    wide = line @ w.lines[:, L.WEIGHT] + hats.ravel() @ w.curves[:, L.WEIGHT]
    hidden = w.readout @ np.maximum(np.column_stack([hats[:, :15], standard]).ravel() @ w.hidden, 0)
    prior = np.log(w.counts / w.counts.sum() + 0.5 / (w.counts.sum() + 1))
    parts = np.zeros((L.MIX, CLASSES))
    parts[[L.BY_NODES, L.BY_PRIOR, L.BY_NUMBERS, L.BY_HIDDEN]] = np.log(vote + 0.02), prior, wide, hidden
    chances = softmax(w.mixer[-1] @ parts)
    return SimpleNamespace(**locals())


@pytest.fixture(params=range(3))
def step(request):
    """The weights before and after a row that is answered badly, and its recall before."""
    rng = np.random.default_rng(request.param)
    y = np.append(np.arange(CLASSES), rng.integers(CLASSES, size=ROWS))
    X = (rng.normal(size=(CLASSES, FEATURES))[y] + rng.normal(0, 1.5, (len(y), FEATURES))) * 50 + 1000
    model = SECoSClassifier()
    model.learn_many(X[:-50], y[:-50])
    before = weights_of(model)
    x, label = next(
        (x, k) for x, k in zip(X[-50:], y[-50:], strict=True) if 0.1 < recall(before, x).vote[k] < 0.4
    )
    served = model.predict_proba_many(x[None])[0]
    model.learn_many(x[None], [label])
    return SimpleNamespace(
        model=model,
        x=x,
        label=label,
        served=served,
        before=before,
        after=weights_of(model),
        was=recall(before, x),
    )


def slope(step, name, index):
    """Of ln(vote for the label + 0.1), against the logarithm of one weight."""
    array, values = getattr(step.before, name), []
    for factor in (np.exp(1e-5), np.exp(-1e-5)):
        changed = SimpleNamespace(**vars(step.before) | {name: array.copy()})
        getattr(changed, name)[index] *= factor
        values.append(np.log(recall(changed, step.x, step.was.active, step.was.floor).vote[step.label] + 0.1))
    return (values[0] - values[1]) / 2e-5


def test_the_answer_is_the_weighted_sum_of_its_parts(step):
    np.testing.assert_allclose(step.served, step.was.chances, atol=1e-3)


def test_the_row_becomes_a_node_and_the_voters_move_toward_its_label(step):
    wanted, old = np.eye(CLASSES)[step.label], step.before.outgoing[step.was.active]
    np.testing.assert_allclose(step.after.incoming[-1], step.was.held, atol=1e-3)
    np.testing.assert_array_equal(step.after.outgoing[-1], wanted)
    expected = old + 0.3 * step.was.shares[:, None] * (wanted - old)
    np.testing.assert_allclose(step.after.outgoing[step.was.active], expected, atol=1e-4)


def test_masses_relevances_and_sharpness_climb_the_log_of_the_vote(step):
    before, after, active = step.before, step.after, step.was.active
    slopes = [slope(step, "mass", node) for node in active]
    np.testing.assert_allclose(np.log(after.mass[active] / before.mass[active]), slopes, atol=3e-3)
    slopes = np.array([slope(step, "table", (L.RELEVANCE, i)) for i in range(before.table.shape[1])])
    steps = np.log(after.table[L.RELEVANCE] / before.table[L.RELEVANCE])
    np.testing.assert_allclose(steps, 0.015 * slopes / np.sqrt(after.table[L.RELEVANCE_POWER]), atol=3e-4)
    expected = 0.015 * slope(step, "sharpness", ()) / np.sqrt(step.model.network.net.state["sharpness_power"])
    assert np.log(after.sharpness / before.sharpness) == pytest.approx(expected, abs=3e-4)


def test_the_wide_model_takes_a_kalman_step(step):
    was, before, after = step.was, step.before, step.after
    amounts = np.append(was.line, was.hats)[:, None]
    first = np.array([1.0] + [0.015] * FEATURES + [0.03] * was.hats.size)[:, None]
    old, new = (np.concatenate([w.lines, w.curves]) for w in (before, after))
    variances, chances = first * (1 - old[:, L.SURENESS]), softmax(was.wide)
    error = np.eye(CLASSES)[step.label] - chances
    curvature = 0.95 * chances * (1 - chances) + 0.05 * error**2
    gain = variances * amounts / (1 + curvature * (variances * amounts**2).sum(axis=0))
    np.testing.assert_allclose(new[:, L.WEIGHT] - old[:, L.WEIGHT], gain * error, atol=1e-5)
    expected = 1 / (1 / variances + curvature * amounts**2)
    np.testing.assert_allclose(first * (1 - new[:, L.SURENESS]), expected, atol=5e-5)


def test_the_mixing_weights_take_a_newton_step(step):
    covariance = step.before.mixer[:-1]
    gradient = step.was.parts @ (np.eye(CLASSES)[step.label] - step.was.chances)
    change = covariance @ gradient / (1 + gradient @ covariance @ gradient)
    expected = step.before.mixer[-1] + change
    expected[np.arange(L.MIX) != L.BY_PRIOR] = expected[np.arange(L.MIX) != L.BY_PRIOR].clip(0)
    np.testing.assert_allclose(step.after.mixer[-1], expected, atol=1e-4)
