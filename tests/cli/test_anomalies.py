"""The commands with a detector."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.anomalies import streams


@pytest.fixture
def odd(cli):
    """The rows of plain.csv that are anomalies. labelled.csv says so in a column."""
    frame, odd = streams.numbers(np.random.default_rng(1), 4400, 3), [700, 2000, 3100]
    frame.loc[odd, "x1"] += 80
    frame.to_csv("plain.csv", index=False)
    frame.assign(label=frame.index.isin(odd).astype(int)).to_csv("labelled.csv", index=False)
    return odd


def test_a_file_without_labels_is_learned_and_then_answered(cli, odd):
    report = cli("evaluate plain.csv --anomalies --save m --json").json
    assert (report["judged"], 3 <= report["anomalies"] <= 15, "auc" in report) == (4300, True, False)
    assert "rows after the warm-up are anomalies" in cli("evaluate plain.csv --model m").out
    assert cli("predict m labelled.csv --out out.csv").code == 0
    answers = pd.read_csv("out.csv")
    assert list(answers) == ["id", "prediction", "score", "anomaly"]
    assert sorted(answers["score"].nlargest(3).index) == odd
    assert answers["anomaly"][odd].all()


def test_labels_score_it_beside_rivers_detector(cli, odd):
    report = cli("evaluate labelled.csv --anomalies --compare --rows 800 --json").json
    assert (report["auc"], report["recall"]) == (1, 1)
    assert [(peer["model"], "auc" in peer) for peer in report["compared"]] == [("river HalfSpaceTrees", True)]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate plain.csv --anomalies --delay 5", "leave out --delay"),
        ("evaluate plain.csv --anomalies --regression", "choose one"),
        ("evaluate data.csv --anomalies", "true or 1 for an anomaly"),
    ],
)
def test_what_does_not_suit_a_detector_is_refused(cli, odd, command, cause):
    outcome = cli(command)
    assert outcome.code
    assert cause in outcome.err


@pytest.mark.parametrize("table", ["", "plain.csv"])
def test_the_scenario_of_anomalies_is_found(cli, odd, table):
    phases = cli(f"simulate anomalies {table} --json").json["phases"]
    assert [phase["phase"] for phase in phases] == ["calm", "spikes", "fault", "calm-again"]
    assert min(phase["accuracy"] for phase in phases) > 0.98
