import os
import subprocess
import sys
from pathlib import Path

import pytest

import stream_ecos
from stream_ecos.machine import usable_cores

V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "100000 100000\n"}, 1),
        ("0::/", {"cpu.max": "20000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/a.slice/b", {"a.slice/cpu.max": "250000 100000", "a.slice/b/cpu.max": "max 100000"}, 3),
        ("4:memory:/x\n2:cpu,cpuacct:/docker/1", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "200000\n"}, 2),
        ("2:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert usable_cores(tmp_path) == cores


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    """A file stands where each folder would be, which stops root too."""
    (blocked := tmp_path / "__pycache__").touch()
    program = "from stream_ecos.machine import cached_kernel\nprint(cached_kernel(lambda x: x + 1)(1))"
    (tmp_path / "program.py").write_text(program)
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert (
        subprocess.check_output([sys.executable, tmp_path / "program.py"], env=os.environ | folders) == b"2\n"
    )


def test_no_kernel_asks_numba_for_a_cache_itself():
    sources = Path(stream_ecos.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text()] == ["machine.py"]
