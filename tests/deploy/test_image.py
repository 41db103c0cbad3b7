"""The Dockerfile's own commands, run in a folder of their own with an empty environment."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD, FINAL = (ROOT / "deploy" / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1:]
# With IMAGE_TEST_ISOLATED=1 pip fetches every dependency, as in the image. Else it finds this environment's.
ISOLATED = bool(os.environ.get("IMAGE_TEST_ISOLATED"))


def instructions(stage, kind, folder=""):
    """The stage's instructions of one kind, with the image's own paths moved into `folder`."""
    moved = re.sub(r"/(opt|var)/", rf"{folder}/\1/", stage)
    return re.findall(rf"^{kind} (.*)", moved, re.MULTILINE)


def environment(stage, folder):
    path = f"{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin"
    pairs = (pair.split("=", 1) for line in instructions(stage, "ENV", folder) for pair in shlex.split(line))
    return {"PATH": path, "HOME": str(folder)} | {name: value.replace("$PATH", path) for name, value in pairs}


def build(folder):
    source = folder / "src"
    source.mkdir()
    for line in instructions(BUILD, "COPY"):
        *names, target = line.split()
        for name in names:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, source / target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, source / target)
    # pip must still find the index that this machine uses.
    index = {k: v for k, v in os.environ.items() if re.match(r"PIP_|HOME$|.*_(PROXY|CERT_FILE)$", k.upper())}
    for command in instructions(BUILD, "RUN", folder):
        command = re.sub(r"^python ", f"{sys.executable} ", command)
        subprocess.run(command, shell=True, check=True, cwd=source, env=environment(BUILD, folder) | index)
        if not ISOLATED:
            (packages,) = folder.glob("opt/*/lib/*/site-packages")
            (packages / "shared.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)


def test_the_build_context_holds_all_that_is_copied():
    ignore = (ROOT / "deploy" / "Dockerfile.dockerignore").read_text().split()
    for line in instructions(BUILD, "COPY"):
        for name in line.split()[:-1]:
            assert any(fnmatch(name, pattern[1:]) for pattern in ignore if pattern.startswith("!"))


def test_the_images_commands_build_a_daemon_that_runs_without_compiling(kafka, tmp_path):
    build(tmp_path)
    cache = tmp_path / "var" / "cache"
    compiled = set(cache.rglob("*.nbc"))
    topic = kafka.create_topic()
    kafka.produce(topic, [{"features": [i % 2, 1], "label": i % 2} for i in range(100)])
    env = environment(FINAL, tmp_path) | {
        "STREAM_ECOS_KAFKA__BROKERS": kafka.address,
        "STREAM_ECOS_KAFKA__TOPIC": topic,
    }
    entry, command = (json.loads(*instructions(FINAL, kind)) for kind in ("ENTRYPOINT", "CMD"))
    subprocess.run([*entry, *command, "--until-end", "--listen", "127.0.0.1:0"], check=True, cwd="/", env=env)
    state = env["STREAM_ECOS_CHECKPOINT__STATE"]
    inspected = subprocess.check_output([*entry, "inspect", state, "--json"], cwd="/", env=env)
    assert json.loads(inspected)["models"][0]["learned"] == 100
    assert compiled and set(cache.rglob("*.nbc")) == compiled
    assert instructions(FINAL, "USER") == ["10001:10001"]
