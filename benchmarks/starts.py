"""Install the project afresh, from a wheel or from its git URL, and time the demo's first and later starts.

python -m benchmarks.starts {wheel,git}
"""

import argparse
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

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


def seconds_to_stream(command: Path, seconds: int) -> float:
    """From launch until the demo prints its addresses, which it does when the daemon is ready."""
    began = time.perf_counter()
    arguments = [command, "demo", "--seconds", str(seconds)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=command.parent) as demo:
        assert demo.stdout
        moments = [time.perf_counter() for line in demo.stdout if line.startswith("Live page")]
    if demo.returncode:
        sys.exit(f"the demo exited with {demo.returncode}")
    return moments[0] - began


def report(command: Path) -> None:
    print(f"first start: {seconds_to_stream(command, 20):.1f} s")
    print("later starts:", ", ".join(f"{seconds_to_stream(command, 1):.1f} s" for _ in range(3)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=("wheel", "git"))
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as scratch:
        report(install(source, Path(scratch)))
