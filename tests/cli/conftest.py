import json
from dataclasses import dataclass

import pytest

from stream_ecos.cli import main
from tests.cli.sample import write_sample


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in a folder that holds data.csv."""
    monkeypatch.chdir(tmp_path)
    write_sample(tmp_path / "data.csv")

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
