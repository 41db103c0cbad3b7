"""The examples in README.md and docs/ work.

Each page runs from top to bottom in a fresh folder that holds `data.csv`.

- `python` blocks share a namespace. One with `>>>` is a doctest.
- In `console` blocks, each `$` command must succeed. `localhost:9092` stands for the tests' broker.
- `sh` blocks are not run, but their `stream-ecos` commands and flags must exist.
- `toml` and `json` blocks must parse. `<!-- file: NAME -->` above a block writes it to that file.
"""

import doctest
import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
import typer

from stream_ecos.cli.app import app
from tests.cli.sample import write_sample
from tests.rig import free_port

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(?: *<!-- file: (\S+) -->\s*\n)? *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMANDS = typer.main.get_command(app).commands

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def flags_of(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def run_python(code, namespace, page):
    if ">>>" not in code:
        return exec(compile(code, f"<{page.name}>", "exec"), namespace)
    test = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(test, clear_globs=False).failed
    namespace.update(test.globs)


def run_console(code, request):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "STREAM_ECOS_HTTP__LISTEN": f"127.0.0.1:{free_port()}",
    }
    for command in re.findall(r"(?m)^\$ (.*)", code.replace("\\\n", " ")):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", with_broker(command, request)],
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


def with_broker(text, request):
    return re.sub("localhost:9092", lambda _: request.getfixturevalue("kafka").address, text)


def check_flags(code):
    for line in re.findall(r"(?m)(?:^|bin/|[&;] |=\S+ )stream-ecos +([^|&;#\n]*)", code.replace("\\\n", " ")):
        name, *words = shlex.split(line)
        if not name.startswith("-"):
            assert name in COMMANDS, line
            used = {word.partition("=")[0] for word in words if word.startswith("--")}
            assert used <= flags_of(COMMANDS[name]) | {"--help"}, line


def check_json(code):
    while code := code.strip():
        code = code[json.JSONDecoder().raw_decode(code)[1] :]


@each_page
def test_its_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sample(tmp_path / "data.csv")
    namespace = {"__name__": "example"}
    for file, language, code in BLOCK.findall(page.read_text("utf-8")):
        code = textwrap.dedent(code)
        if file:
            Path(file).write_text(with_broker(code, request), "utf-8")
        match language:
            case "python":
                run_python(code, namespace, page)
            case "console":
                run_console(code, request)
            case "sh":
                check_flags(code)
            case "toml":
                tomllib.loads(code)
            case "json":
                check_json(code)


@each_page
def test_its_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text("utf-8"))
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_documented(name):
    text = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    assert f"`{name}" in text
    assert flags_of(COMMANDS[name]) <= set(re.findall(r"--[a-z-]+", text))
