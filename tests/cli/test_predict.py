import csv
import json
from pathlib import Path

import pandas as pd
import pytest

from stream_ecos import SECoSClassifier, load, save
from tests.cli.sample import sample_rows

READERS = {
    "out.csv": pd.read_csv,
    "out.csv.gz": pd.read_csv,
    "out.parquet": pd.read_parquet,
    "out.jsonl": lambda name: pd.read_json(name, lines=True),
}


@pytest.mark.parametrize("name", READERS)
def test_each_row_gets_the_models_answer(cli, name):
    cli("evaluate data.csv --save m")
    assert "wrote 600 answers" in cli(f"predict m data.csv --out {name} --positive high --threshold 0.2").out
    answers, model = READERS[name](name), load("m")
    high = [model.predict_proba_one(row)["high"] for row, _ in sample_rows()]
    assert list(answers) == ["id", "prediction", "confidence", "probability"]
    assert answers["id"].tolist() == list(range(600))
    assert answers["probability"].tolist() == pytest.approx(high)
    assert answers["prediction"].tolist() == ["high" if share >= 0.2 else "low" for share in high]


def test_text_that_starts_like_a_formula_stays_text(cli):
    model = SECoSClassifier()
    model.learn_many([{"a": 1.0}, {"a": 90.0}] * 20, ["=cmd()", "other"] * 20)
    save(model, "m")
    Path("d.csv").write_text("ref,a,note\n@one,1,-5\n007,2,+x\n")
    cli("predict m d.csv --out out.csv --id ref --keep note --probabilities 1")
    with open("out.csv", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["id"], first["prediction"], first["note"]) == ("'@one", "'=cmd()", "-5")
    assert (second["id"], second["note"], list(json.loads(second["probabilities"]))) == (
        "007",
        "'+x",
        ["=cmd()"],
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("other.csv --out out.csv", "'Colour' meant to be 'colour'"),
        ("torn.csv --out out.csv", "line 3"),
        ("data.csv --out out.txt", "must end in"),
        ("data.csv --out data.csv", "overwrite"),
        ("data.csv --out out.csv --positive hihg", "no class 'hihg'"),
        ("data.csv --out out.csv --keep absent", "--keep absent"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(cli, arguments, cause):
    cli("evaluate data.csv --save m")
    Path("other.csv").write_text("Colour,size\nred,1\n")
    Path("torn.csv").write_text("a,b,c\n1,2,3\n1,2\n1,2,3\n")
    before = sorted(Path().iterdir())
    outcome = cli(f"predict m {arguments}")
    assert outcome.code and cause in outcome.err and sorted(Path().iterdir()) == before
