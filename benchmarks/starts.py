"""Install the project afresh, from a wheel or from its git URL, and time the demo's first and later starts.

python -m benchmarks.starts {wheel,git}
"""

import argparse
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from tests.rig import free_port, wait_for

ROOT = Path(__file__).parents[1]


def install(source: str, folder: Path) -> Path:
    """Install what is committed into a new environment, and return its `stream-ecos`."""
    venv.create(folder / "venv", with_pip=True)
    pip = [folder / "venv" / "bin" / "pip", "--quiet", "--disable-pip-version-check"]
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, target], check=True)
        target = str(next(folder.glob("*.whl")))
    subprocess.run([*pip, "install", target], check=True)
    return folder / "venv" / "bin" / "stream-ecos"


def readiness(address: str) -> str:
    try:
        with closing(HTTPConnection(address)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().read().decode().strip()
    except OSError:
        return "starting"


def time_start(command: Path, seconds: int) -> str:
    """From launch until the daemon turns to the broker, and until it has joined its group and is ready."""
    address, began = f"127.0.0.1:{free_port()}", time.perf_counter()
    arguments = [command, "demo", "--seconds", str(seconds), "--listen", address]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, cwd=command.parent) as demo:
        wait_for(lambda: demo.poll() or readiness(address) != "starting")
        loaded = time.perf_counter() - began
        wait_for(lambda: demo.poll() or readiness(address) == "ok")
        ready = time.perf_counter() - began
    if demo.returncode:
        sys.exit(f"the demo exited with {demo.returncode}")
    return f"ready after {ready:.1f} s, of which the join took {ready - loaded:.1f} s"


def report(command: Path) -> None:
    print("first start:", time_start(command, 20))
    for _ in range(3):
        print("later start:", time_start(command, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=("wheel", "git"))
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as scratch:
        report(install(source, Path(scratch)))
