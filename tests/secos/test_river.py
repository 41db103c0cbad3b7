"""The estimators as river expects them."""

import subprocess
import sys

import pytest
from river import (
    checks,
    compose,
    datasets,
    ensemble,
    evaluate,
    metrics,
    model_selection,
    multiclass,
    multioutput,
    preprocessing,
)

from stream_ecos import SECoSClassifier, SECoSRegressor, SelfOptimisingClassifier, SelfOptimisingRegressor


@pytest.mark.parametrize(
    "model",
    [
        SECoSClassifier(),
        SECoSRegressor(),
        SECoSClassifier.paper(),
        SelfOptimisingClassifier(),
        SelfOptimisingRegressor(),
    ],
    ids=repr,
)
def test_rivers_checks_pass_with_no_skips(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize(
    "model",
    [
        preprocessing.MinMaxScaler() | SECoSClassifier.paper(),
        compose.Discard("ip_in_url") | SelfOptimisingClassifier(),
        ensemble.ADWINBaggingClassifier(SECoSClassifier(), n_models=3, seed=0),
        ensemble.SRPClassifier(SECoSClassifier(), n_models=3, seed=0),
        ensemble.VotingClassifier([SECoSClassifier(), SECoSClassifier(active_nodes=4)]),
        multiclass.OneVsRestClassifier(SECoSClassifier()),
        model_selection.SuccessiveHalvingClassifier(
            [SECoSClassifier().clone({"max_nodes": n}) for n in (2, 500)], metrics.Accuracy(), budget=500
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_learns_inside_rivers_tools_with_late_labels(model):
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy(), delay=20).get() > 0.82
    )


def test_a_chain_of_regressors_learns_several_targets():
    chain = multioutput.RegressorChain(SECoSRegressor())
    for i in range(500):
        chain.learn_one({"x": i % 10}, {"double": 2 * (i % 10), "square": (i % 10) ** 2})
    assert chain.predict_one({"x": 7}) == pytest.approx({"double": 14, "square": 49}, rel=0.02)


def test_learning_imports_no_kafka_or_http_code():
    code = """
import sys, stream_ecos
stream_ecos.SelfOptimisingClassifier, stream_ecos.save
print(*{"kafka", "confluent_kafka", "prometheus_client", "falcon", "waitress"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
