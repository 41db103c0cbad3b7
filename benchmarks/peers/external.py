"""Make the peers' environment on first use, and run `worker.py` in it."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

NAMES = ("moa_forest", "moa_patches", "moa_sam_knn", "vowpal_wabbit")

_HERE = Path(__file__).resolve().parent
_REQUIREMENTS = _HERE / "requirements.txt"


def interpreter() -> Path:
    """The environment's Python. Other pins, or another Python, get another environment."""
    stamp = hashlib.sha256(_REQUIREMENTS.read_bytes() + sys.version.encode()).hexdigest()[:12]
    folder = user_cache_path("stream-ecos") / f"peers-{stamp}"
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing the external peers in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--requirement", _REQUIREMENTS]
        subprocess.run(install, check=True, stdout=sys.stderr)
        ready.touch()
    return python


def run_external(
    csv_path: str | os.PathLike[str], prefix: int | None, names: Sequence[str] = NAMES
) -> dict[str, tuple[float, float]]:
    """Each peer's test-then-train accuracy (0 to 1) and rows a second, on the first `prefix` rows.

    The CSV, which may be gzipped, has a `label` column. Its numeric columns are the features. None takes all
    rows. Each peer has a process to itself; starting it and reading the CSV are not timed.
    """
    results = {}
    for name in names:
        job = json.dumps({"name": name, "path": str(Path(csv_path).resolve()), "prefix": prefix})
        with tempfile.TemporaryDirectory() as folder:
            command = [str(interpreter()), "-I", str(_HERE / "worker.py"), job]
            subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
            accuracy, rate = json.loads(Path(folder, "result.json").read_text())
        results[name] = accuracy, rate
    return results
