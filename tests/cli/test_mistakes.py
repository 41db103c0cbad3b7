import socket
import subprocess
import sys
from pathlib import Path

import pytest

from stream_ecos.cli.output import say
from stream_ecos_sim.scenario import bundled_scenarios

MISTAKES = {
    "evalute data.csv": (2, "Did you mean 'evaluate'"),
    "evaluate": (2, "Missing argument"),
    "evaluate data.csv --lable x": (2, "--label"),
    "evaluate data.csv --rows many": (2, "--rows"),
    "evaluate data.csv --save nowhere/m": (2, "folder nowhere does not exist"),
    "evaluate data.csv --save data.csv": (2, "would overwrite the data"),
    "evaluate absent.csv": (1, "absent.csv: No such file"),
    "evaluate .": (1, "folder without Parquet files"),
    "evaluate data.csv --threshold 0.3": (2, "needs --positive"),
    "evaluate data.csv --positive hihg": (1, "no row has the label 'hihg'"),
    "evaluate data.csv --coverage 0.9": (2, "--coverage"),
    "evaluate data.csv --label color": (1, "did you mean 'colour'"),
    "evaluate data.csv --label a": (1, "--regression"),
    "evaluate data.csv --regression": (1, "needs numbers as labels"),
    "evaluate data.csv --model data.csv": (1, "cannot load data.csv"),
    "evaluate data.csv --model absent": (1, "absent: No such file"),
    "evaluate data.csv --plot p.txt": (1, ".png"),
    "simulate abd": (1, "neither a file nor a bundled scenario"),
    "simulate abc data.csv": (1, "no column called speaker"),
    "prepare absent out.csv": (1, "not a folder"),
    "prepare . out.txt": (1, "must end in"),
    "replay data.csv --brokers BROKER --topic t --rate 0": (2, "above 0"),
    "replay data.csv --brokers BROKER": (1, "topic"),
    "run --brokers BROKER --topic t --accept all": (2, "lost-offsets"),
    "run --brokers BROKER --topic t --set optimiser.enable=false": (1, "enabled"),
    "run --config absent.toml": (1, "absent.toml"),
    "inspect absent": (1, "absent"),
    "export absent m": (1, "absent"),
    "rollback absent": (1, "absent"),
    "demo --seconds -1": (2, "above 0"),
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_gets_one_line_that_names_it(cli, command):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = cli(command.replace("BROKER", f"127.0.0.1:{deaf.getsockname()[1]}"))
    (line,) = [line for line in outcome.err.splitlines() if not line.startswith("note: ")]
    code, cause = MISTAKES[command]
    assert (outcome.code, outcome.out) == (code, "")
    assert line.startswith("error: ") and cause in line and "internal" not in line


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "stream_ecos", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "kafka", "pyarrow", "pydantic", "rich", "river"}


def test_help_names_every_bundled_scenario(cli):
    text = "".join(cli("simulate --help").out.split())
    assert all(name in text for name in bundled_scenarios())


def test_users_text_cannot_command_the_terminal(capsys):
    say("é\x1b[2J\nx")
    assert capsys.readouterr().out == "é\\x1b[2J\\nx\n"


def test_an_ascii_terminal_still_gets_its_message(tmp_path):
    (tmp_path / "d.csv").write_text("größe,art\n1,x\n", "utf-8")
    command = [Path(sys.executable).with_name("stream-ecos"), "evaluate", tmp_path / "d.csv"]
    done = subprocess.run(command, capture_output=True, env={"PYTHONIOENCODING": "ascii"})
    assert done.stderr.endswith(b"one of 'gr\\xf6\\xdfe', 'art'\n")
