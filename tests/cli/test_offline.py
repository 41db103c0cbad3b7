from pathlib import Path

import numpy as np
import pytest
import soundfile

from stream_ecos import SECoSClassifier, load
from tests.cli.sample import sample_rows


def test_evaluate_scores_what_the_row_loop_scores(cli):
    model, hits = SECoSClassifier(), 0
    for row, label in sample_rows():
        hits += model.predict_one(row) == label
        model.learn_one(row, label)
    report = cli("evaluate data.csv --json --save model").json
    assert (report["rows"], report["accuracy"], report["nodes"]) == (600, hits / 600, model.n_nodes)
    assert load("model").predict_proba_one(row) == model.predict_proba_one(row)


def test_unlabelled_rows_are_not_scored_and_baselines_are_exact(cli):
    Path("d.csv").write_text("a,label\n1,x\n1,\n1,x\n9,y\n9,y\n")
    report = cli("evaluate d.csv --json").json
    assert (report["rows"], report["accuracy"]) == (5, 0.5)
    assert [run["accuracy"] for run in report["compared"]] == [0.25, 0.5]


@pytest.mark.parametrize(("flags", "score"), [("", "accuracy"), ("--regression --label a", "mae")])
def test_compare_runs_river_on_the_same_rows_and_plot_draws_them(cli, flags, score):
    report = cli(f"evaluate data.csv {flags} --rows 200 --compare --plot p.svg --json").json
    peers = [run for run in report["compared"] if run["model"].startswith("river")]
    assert report["rows"] == 200 and len(peers) == 4
    for run in peers:
        assert run[score] > 0.6 if score == "accuracy" else run[score] < 0.35
        assert run["model"] in Path("p.svg").read_text()


def test_evaluate_goes_on_from_a_saved_model(cli):
    fresh = cli("evaluate data.csv --json --max-nodes 50 --save model").json
    again = cli("evaluate data.csv --json --model model --optimise").json
    assert again["accuracy"] > fresh["accuracy"]
    assert (again["model"], fresh["nodes"]) == ("SelfOptimisingClassifier", 50)


def test_optimise_repeats_and_its_model_has_learned_each_row_once(cli):
    command = "optimise data.csv --window 400 --population 6 --generations 3 --json --save model"
    first, second = (cli(f"{command} --threads {threads}").json for threads in (1, 2))
    assert first | {"seconds": 0} == second | {"seconds": 0}
    assert first["held_out"] == 100 and first["optimised"]["accuracy"] > 0.8
    assert first["untuned"]["nodes"] == cli("evaluate data.csv --json").json["nodes"]
    assert (load("model").n_learned, load("model").n_nodes) == (600, first["optimised"]["nodes"])


@pytest.mark.parametrize(
    "command", ["evaluate data.csv", "optimise data.csv --generations 2", "simulate corrupt"]
)
def test_reports_are_readable_without_json(cli, command):
    outcome = cli(command)
    assert outcome.code == 0 and "accuracy" in outcome.out and "%" in outcome.out


def test_learning_set_b_helps_on_set_c(cli):
    phases = {phase["phase"]: phase for phase in cli("simulate abc --json").json["phases"]}
    assert phases["C-after"]["accuracy"] > phases["C-before"]["accuracy"] + 0.1
    assert phases["C-after"]["nodes"] == phases["B"]["nodes"]


def test_prepared_frames_can_be_evaluated(cli):
    Path("corpus").mkdir()
    soundfile.write("corpus/one.wav", np.sin(np.arange(16_000) * np.repeat([0.2, 1.5], 8000)) / 2, 16_000)
    Path("corpus/one.phn").write_text("0 8000 low\n8000 16000 high\n")
    assert "wrote 32 rows" in cli("prepare corpus frames.csv.gz").out
    assert cli("evaluate frames.csv.gz --drop speaker --drop utterance --json").json["accuracy"] > 0.85


@pytest.mark.parametrize("scenario", ["bursts", "corrupt", "label-noise", "late-labels"])
def test_scenarios_of_faults_play_on_a_table_without_speakers(cli, scenario):
    assert sum(phase["rows"] for phase in cli(f"simulate {scenario} data.csv --json").json["phases"]) > 540


def test_a_column_of_ids_changes_nothing_for_rivers_models(cli):
    lines = Path("data.csv").read_text().splitlines()[:201]
    Path("ids.csv").write_text("".join(f"ref{number},{line}\n" for number, line in enumerate(lines)))
    kept, dropped = (cli(f"evaluate ids.csv --compare --json {flags}") for flags in ("", "--drop ref0"))
    assert "do not get 'ref0'" in kept.err
    scores = [[run["accuracy"] for run in outcome.json["compared"]] for outcome in (kept, dropped)]
    assert scores[0] == scores[1]
