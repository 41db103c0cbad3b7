"""The picture that `evaluate --plot` draws."""

from pathlib import Path
from typing import TYPE_CHECKING

from stream_ecos.errors import StreamEcosError

if TYPE_CHECKING:
    from stream_ecos.cli.scoring import Trial

_FORMATS = (".png", ".svg", ".pdf")


def check_plot(path: Path) -> None:
    from importlib.util import find_spec

    if path.suffix.lower() not in _FORMATS:
        raise StreamEcosError(f"cannot draw {path}: the name must end in one of {', '.join(_FORMATS)}")
    if not find_spec("matplotlib"):
        raise StreamEcosError("--plot needs matplotlib: pip install matplotlib")


def draw(path: Path, title: str, trial: "Trial") -> None:
    """Each run's rolling score, above the size of the first run's network."""
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure((9, 5.5), dpi=120, layout="constrained")
    top, bottom = figure.subplots(2, height_ratios=(3, 1))
    runs, regression = trial.runs, "mae" in trial.task.score_names
    count = sum(map(len, runs[0].errors))
    window = max(min(count, 20), count // 50)
    ends = np.unique(np.linspace(window, count, 1000).astype(int))
    for run in runs:
        totals = np.concatenate([[0], np.nancumsum(np.concatenate(run.errors))])
        means = (totals[ends] - totals[ends - window]) / window
        width, line = (2, "-") if run is runs[0] else (1, ":" if run.seconds is None else "-")
        top.plot(ends, means if regression else 100 * (1 - means), line, linewidth=width, label=run.name)
    top.set_title(title, parse_math=False)
    top.set(xlim=(0, count), xlabel="labelled rows")
    top.set_ylabel(f"{'absolute error' if regression else 'accuracy (%)'}, last {window:,} rows")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    bottom.plot(*zip(*trial.sizes, strict=True))
    bottom.set(xlim=(0, trial.sizes[-1][0]), ylim=(0, None), xlabel="rows", ylabel="nodes")
    for axes in (top, bottom):
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
